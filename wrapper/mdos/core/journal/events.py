"""The events of a run. The journal is a list of these, and all state is a fold over it.

They are a stored format: a field may be added with a default, but none may be renamed or
have its default changed, because defaults are not written.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from mdos.core.journal.actions import Action, Actor, Approval, Change, Outcome
from mdos.core.journal.messages import Message, Usage
from mdos.core.journal.playbook import Playbook
from mdos.core.journal.result import Cap, CheckResult, Exam, Opinion, Reason, Status, WaitingFor

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Event:
    """`at` is the time in seconds since the epoch, set when the event is journalled."""

    at: float = 0.0


@dataclass(frozen=True)
class Started(Event):
    """Intake. `task` has its workflow merged in; `verify` is verify.md as it then stood.

    `origin` is set by `import`: the workspace from which the run came. A `scheduled` run was
    started by a timer. One with an `adopter` only judges work, which that finds for it.
    """

    format: int
    run: str
    project: str
    task: Playbook
    verify: Playbook
    kind: str
    risk: str
    parent: str = ""
    workspace: str = ""
    origin: str = ""
    scheduled: bool = False
    adopter: str = ""


@dataclass(frozen=True)
class Opened(Event):
    """A process took the run up, at its start or to resume it. It recurs when the team changes.

    `cancel` may signal `pid`. `thread` is the host's thread that the process ran in, and
    `test` the setting as it then was.
    """

    model: str = ""
    base_url: str = ""
    sandbox: str = ""
    budget_usd: float | None = None
    pid: int = 0
    thread: str = ""
    test: str = ""
    worker: str = ""
    effort: str = ""

    @property
    def was_driven(self) -> bool:
        """False for a run that has only been recorded, since no process has given it a sandbox."""
        return bool(self.sandbox)


@dataclass(frozen=True)
class Continued(Event):
    """The run follows `run`. `asked` are the latest tasks of their conversation, oldest first.

    `undone` counts the runs in a row, back from that one, that were undone.
    """

    run: str
    asked: tuple[str, ...] = ()
    outcome: str = ""
    summary: str = ""
    changed: tuple[str, ...] = ()
    undone: int = 0


@dataclass(frozen=True)
class Branched(Event):
    """The run works on `branch`, from the commit `base`, in a worktree of the project `checkout`.

    `project` is that project's place in the worktree's `folder`. A branch that the run made
    `is_new`, and is `dropped` if it gained nothing. `kind` names the registered kind of place.
    """

    branch: str
    base: str
    checkout: str
    folder: str
    project: str
    is_new: bool = True
    dropped: bool = False
    kind: str = "worktree"


@dataclass(frozen=True)
class Snapshotted(Event):
    """The project before the run. `manifest` is a digest in the snapshot store.

    A later one stands in for a snapshot that was deleted.
    """

    manifest: str
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Planned(Event):
    """The playbook to follow from its first step.

    `by` is `person` for written steps, `default` for a prose task's single step, `model` for
    a model's own steps, and `choice` for a workflow that a model picked.
    """

    playbook: Playbook
    by: Literal["person", "default", "model", "choice"]


@dataclass(frozen=True)
class ChecksAdded(Event):
    """A model's checks for steps that a person wrote. They replace its earlier ones."""

    playbook: Playbook


@dataclass(frozen=True)
class VarsSet(Event):
    """Inputs, or lines that a step appended to $MDOS_VARS."""

    values: dict[str, str]


REPLY_USED = VarsSet({})
"""Marks a person's answer as used, since one answer serves one question."""


@dataclass(frozen=True)
class StepStarted(Event):
    index: int


@dataclass(frozen=True)
class HandedOver(Event):
    """The current step went to a model or to the host. `failure` is its script's, to mend."""

    failure: str = ""


@dataclass(frozen=True)
class StepFinished(Event):
    index: int
    skipped: bool = False
    failed: bool = False  # Only On failure and Always go on after a step that fails.


@dataclass(frozen=True)
class Repeated(Event):
    """The action with this key failed, and its block says to try again."""

    key: str


@dataclass(frozen=True)
class Retried(Event):
    """The cursor goes back to a step. A `fresh` retry is a person's, and renews the tries.

    One `by_reviewer` costs no try. `Repeated` is the same for a block, and `Restarted` for a run.
    """

    index: int
    reason: str
    fresh: bool = False
    final: bool = False
    by_reviewer: bool = False


@dataclass(frozen=True)
class Restarted(Event):
    """The run's changes have been taken back, and a fresh attempt begins."""

    failure: str


@dataclass(frozen=True)
class Said(Event):
    """A message to the model. A tool result's `signature` shows whether it is a repeat."""

    message: Message
    signature: str = ""


@dataclass(frozen=True)
class Carried(Event):
    """An earlier run's conversation follows the system message, compacted as it was.

    The `stale` files are named in it, and have changed since.
    """

    messages: tuple[Message, ...]
    upto: int = 0
    dropped: int = 0
    stale: tuple[str, ...] = ()


@dataclass(frozen=True)
class Compacted(Event):
    """From now on the first `upto` messages are sent shortened, the first `dropped` not at all."""

    upto: int
    dropped: int = 0


@dataclass(frozen=True)
class ModelAsked(Event):
    """A call is under way. `messages` are recorded here when it is not the run's conversation."""

    purpose: str
    messages: tuple[Message, ...] = ()


@dataclass(frozen=True)
class Spent(Event):
    """One attempt at a model call. `error` says why it failed; an unknown cost is None."""

    model: str
    usage: Usage
    cost_usd: float | None
    seconds: float = 0.0
    error: str = ""


@dataclass(frozen=True)
class ModelReplied(Event):
    """A reply whose purpose is `work` joins the run's conversation."""

    purpose: str
    message: Message


@dataclass(frozen=True)
class ActionStarted(Event):
    action: Action


@dataclass(frozen=True)
class ActionFinished(Event):
    """Ends the open action. One that is `void` is the wrapper's own bookkeeping or was taken back,
    and one that is `cut` was left half done by a kill: neither counts as finished."""

    outcome: Outcome
    void: bool = False
    cut: bool = False


@dataclass(frozen=True)
class Lost(Event):
    """The action just finished cost the person files: `changes` are what took them away.

    It is recorded again once they are `put_back`. A loss with an `approval` then waits for it.
    """

    actor: Actor
    label: str
    reason: str
    changes: tuple[Change, ...]
    approval: Approval | None = None
    put_back: bool = False


@dataclass(frozen=True)
class LossSettled(Event):
    """The files stay put back, or the person agreed and they are gone again."""


@dataclass(frozen=True)
class CommitKept(Event):
    """A commit that `was` reached by a ref is now held only by mdos's own `ref`.

    `repository` is its git folder, relative to the project.
    """

    repository: str
    ref: str
    commit: str
    was: str


@dataclass(frozen=True)
class Drifted(Event):
    """Changes to the project that are not the run's."""

    changes: tuple[Change, ...]


@dataclass(frozen=True)
class RefsMoved(Event):
    """Git refs that an action moved, with commit ids as `before` and `after`.

    `made` are the commits and refs that the record shows it to have created.
    """

    changes: tuple[Change, ...]
    made: tuple[str, ...] = ()


@dataclass(frozen=True)
class Claimed(Event):
    """The model, or the host, says that the current step is done."""

    summary: str
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checked(Event):
    """A check's results so far. `detail` is its latest output, or why it could not run.

    `report` and `first_report` are a test runner's, from its latest run and from before the work,
    by their digests in the store. `tree` is the state's at the latest run. `why` is what the tests
    showed that the exit code did not. A failure is `waived` if only flaky tests fail, or only
    tests of the project's that failed before.
    """

    key: str
    result: CheckResult
    detail: str = ""
    report: str = ""
    first_report: str = ""
    tree: int = -1
    why: str = ""
    waived: bool = False
    flaky: tuple[str, ...] = ()
    no_proof: Literal["", "lapsed", "flaky", "no-turn"] = ""


@dataclass(frozen=True)
class Allowed(Event):
    """A person adds to the run's `may_change`."""

    globs: tuple[str, ...]


@dataclass(frozen=True)
class Decided(Event):
    """A person's answer to an approval request."""

    approval: Approval
    allowed: bool


@dataclass(frozen=True)
class Answered(Event):
    """A person's answer to the question on which the run waits."""

    text: str


@dataclass(frozen=True)
class Noted(Event):
    """Something for the receipt.

    Kinds: `warning`, `review`, `exam`, `rollback`, `irreversible`, `false-done`, `cap`, `untrusted`
    (the run took in pasted or fetched text), `host`, `told` and `hint`. Code goes by `kind` and
    `reason`, never by `text`. `more` is what differs from run to run, such as a shelf's path.
    """

    kind: str
    text: str
    more: str = ""
    reason: Literal["", "network", "daily-cap", "redo", "reading"] = ""

    @property
    def whole(self) -> str:
        return f"{self.text} {self.more}".strip()


@dataclass(frozen=True)
class Stored(Event):
    """A JSON value that is kept across resumes. It is written and read through a `Store`."""

    key: str
    value: Any = None
    per_attempt: bool = False


@dataclass(frozen=True)
class Judged(Event):
    """The verdict on the work, which After steps wait for."""

    status: Status
    message: str
    reasons: tuple[Reason, ...] = ()
    review: Opinion | None = None
    exam: Exam | None = None


@dataclass(frozen=True)
class Ended(Event):
    """The process let go of the run. A `cancelled` run cannot be resumed.

    `step_failed` marks the error of an After step, which a resume tries again. `cause` is an
    error's own words, with no advice, and `cap` is the one at which a run waits for budget.
    """

    status: Status
    message: str
    waiting_for: WaitingFor | None = None
    approval: Approval | None = None
    cancelled: bool = False
    step_failed: bool = False
    question: str = ""
    cause: str = ""
    cap: Cap | None = None
    reasons: tuple[Reason, ...] = ()


@dataclass(frozen=True)
class WindingUp(Event):
    """The run will end as `ended` says, after its On failure and Always steps from `index` on."""

    ended: Ended
    index: int


@dataclass(frozen=True)
class Undone(Event):
    """`undo` put these paths back, and left the conflicts as it found them.

    `saved` says what it displaced, and where that is.
    """

    restored: tuple[str, ...] = ()
    conflicts: dict[str, str] = field(default_factory=dict)
    saved: str = ""


@dataclass(frozen=True)
class Undoing(Event):
    """`undo` is about to make these changes, which are what `redo` reverses."""

    changes: tuple[Change, ...] = ()


@dataclass(frozen=True)
class Redoing(Event):
    """`redo` is about to make these changes."""

    changes: tuple[Change, ...] = ()


@dataclass(frozen=True)
class Redone(Event):
    """`redo` reversed the `undo`. The fields are those of `Undone`."""

    restored: tuple[str, ...] = ()
    conflicts: dict[str, str] = field(default_factory=dict)
    saved: str = ""
