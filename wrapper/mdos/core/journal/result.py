"""What a run reports: the same value from Python and, as JSON, from the command line."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Status = Literal[
    "achieved", "not-achieved", "unverified", "waiting", "error", "interrupted", "running"
]
WaitingFor = Literal["approval", "answer", "budget", "host"]
Cap = Literal["run", "allowance", "day", "effort"]
"""A run's dollars, a child's share of them, the day's, or a run's actions and minutes."""
Scope = Literal["task", "step", "workspace", "test"]
CheckStatus = Literal["pass", "fail", "error"]

ON_REVIEW = "held-and-reviewed"
"""The reason of a run that is achieved with no proof."""
VERDICTS = ("achieved", "not-achieved", "unverified")
EXIT_CODES: dict[Status, int] = {
    "achieved": 0,
    "not-achieved": 1,
    "unverified": 3,
    "waiting": 4,
    "running": 4,
    "error": 5,
    "interrupted": 130,
}


@dataclass(frozen=True)
class CheckResult:
    """A check, and how it came out before and after the work (None if it did not run).

    `scope` is `task` for Done when, `step` for a step's own, `workspace` for verify.md's, `test`
    for the project's tests. If the run changed tests, `old_tests` is how it came out with those as
    they were, and `old_code` with the code as it was.
    """

    claim: str
    command: str
    author: Literal["person", "model"]
    before: CheckStatus | None = None
    after: CheckStatus | None = None
    scope: Scope = "task"
    old_tests: CheckStatus | None = None
    old_code: CheckStatus | None = None


@dataclass(frozen=True)
class Reason:
    """One ground for a verdict, and the project-relative paths that it is about."""

    code: str
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Opinion:
    """What the reviewer made of the task."""

    finding: Literal["met", "not-met", "unsure"]
    why: str = ""


@dataclass(frozen=True)
class Unfair:
    """A failing test of the exam that the reviewer set aside."""

    test: str
    why: str


@dataclass(frozen=True)
class Exam:
    """How the work did on tests that were written blind. `failed` leaves out the `unfair`."""

    tests: int
    passed: int
    failed: tuple[str, ...] = ()
    unfair: tuple[Unfair, ...] = ()


@dataclass(frozen=True)
class Changed:
    """Project-relative paths of the files that the work changed."""

    added: list[str]
    modified: list[str]
    deleted: list[str]

    @property
    def paths(self) -> list[str]:
        return self.added + self.modified + self.deleted


@dataclass(frozen=True)
class Part:
    """A run that another starts: a step's child or, with a `row` number, a row of `--each`
    or an item of a mission, which may have a `commit`.

    `conflicts` says why each of a row's paths was not brought back. `kept` holds its versions.
    """

    name: str
    row: int = 0
    inputs: dict[str, str] = field(default_factory=dict)
    run: str | None = None
    status: Status | Literal["pending"] = "pending"
    waiting_for: WaitingFor | None = None
    message: str = ""
    model_calls: int = 0
    cost_usd: float | None = 0.0
    receipt: str | None = None
    conflicts: dict[str, str] = field(default_factory=dict)
    kept: str | None = None
    commit: str | None = None
    proven: bool = False


@dataclass(frozen=True)
class Result:
    """`receipt` is relative to the workspace. `cost_usd` is None when it is unknown.

    `summary` is the model's closing words for each step, and so the answer to a question.
    `branch` holds the work of a run that had a worktree. A run is `proven` if it is achieved,
    and not on the reviewer's word alone.
    """

    run: str
    status: Status
    waiting_for: WaitingFor | None
    message: str
    checks: list[CheckResult]
    changed: Changed
    model_calls: int
    cost_usd: float | None
    receipt: str
    rows: list[Part] = field(default_factory=list)
    review: Opinion | None = None
    reasons: list[Reason] = field(default_factory=list)
    summary: str = ""
    branch: str | None = None
    proven: bool = False
    exam: Exam | None = None

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_json(self) -> dict[str, Any]:
        data = {"format": 1, **vars(self), "checks": [dict(vars(check)) for check in self.checks]}
        data["changed"] = {kind: list(paths) for kind, paths in vars(self.changed).items()}
        data["review"] = self.review and asdict(self.review)
        data["reasons"] = [{"code": r.code, "paths": list(r.paths)} for r in self.reasons]
        if exam := self.exam:
            unfair = [asdict(test) for test in exam.unfair]
            data["exam"] = {**vars(exam), "failed": list(exam.failed), "unfair": unfair}
        del data["rows"]
        return data | ({"rows": [asdict(row) for row in self.rows]} if self.rows else {})
