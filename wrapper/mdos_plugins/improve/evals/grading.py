"""What a case does around a trial: its setup before, and its grading after."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mdos.api import (
    RESTORE,
    Check,
    MdosError,
    Playbook,
    Run,
    UsageError,
    config,
    one_line,
    phrases,
    render,
    sandbox,
    shell,
    tools,
)
from mdos.api import events as ev
from mdos_plugins.improve.evals.cases import Case
from mdos_plugins.improve.evals.frozen import Copy

PROCESSES = Path("/proc")


def require_sandbox(name: str) -> None:
    if name in ("none", "off"):
        raise UsageError(
            "trials need a sandbox, or they could read their own checks",
            fix="remove `sandbox: off`" if name == "off" else "install bubblewrap",
        )


@dataclass(frozen=True)
class Grade:
    passed: bool
    score: float = 0.0
    feedback: str = ""


class Grader:
    """Runs a case's blocks in a sandbox of their own, whose temp folder the trial cannot see."""

    def __init__(self, case: Case, copy: Copy, settings: config.Settings) -> None:
        self.case = case
        self._fence = sandbox.Fence(
            copy.project,
            copy.workspace,
            hidden=copy.hidden,
            network=settings.network,
            env=settings.env,
            checkout=copy.place.checkout,
        )
        self._mode = settings.sandbox
        self._sandbox: sandbox.Sandbox | None = None
        self._path: dict[str, str] = {}

    def set_up(self) -> None:
        """Raises UsageError if there is no sandbox, or the case's setup fails."""
        require_sandbox(sandbox.choose(self._mode))
        for block in self.case.setup:
            ok, output = self._run(shell.script.prepare(block, "run"))
            if not ok:
                problem = f"the setup of the case `{self.case.name}` failed:\n{_brief(output)}"
                raise UsageError(problem, fix=f"mend the case on line {self.case.line}")
        # Fixed now, so that a trial cannot put its own programs first by making a .venv.
        env = self._fence.moved(sandbox.environment(self._fence.project, Path(), ()))
        self._path = {"PATH": env["PATH"]}

    def grade(self) -> Grade:
        """A failed check scores 0. A pass scores 1, or what the case's own block prints."""
        for check in self.case.checks:
            ok, output = self._run(shell.script.prepare(check, "check"))
            if not ok:
                return Grade(False, feedback=f"This check failed:\n$ {check}\n{_brief(output)}")
        if not self.case.score:
            return Grade(True, 1.0)
        ok, output = self._run(shell.script.prepare(self.case.score, "run"))
        if ok and (score := last_number(output)) is not None:
            return Grade(True, score)
        return Grade(False, feedback=f"The score is not a number of 0 or more:\n{_brief(output)}")

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def _run(self, text: str) -> tuple[bool, str]:
        variables = self.case.inputs | self._path | {"MDOS_PYTHON": sys.executable}
        self._sandbox = self._sandbox or sandbox.open_sandbox(self._fence, self._mode)
        result = self._sandbox.run(
            text, variables=variables, timeout=tools.BLOCK_TIMEOUT, grants=sandbox.Grants()
        )
        return result.exit == 0, f"{result.output.decode(errors='replace')}\n{result.blocked}"


def last_number(output: str) -> float | None:
    """The last line, if it is a number of 0 or more."""
    last = output.strip().rpartition("\n")[2].strip()
    if re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", last) and float(last) < math.inf:
        return float(last)
    return None


def _brief(output: str) -> str:
    return "\n".join(phrases.excerpt(output, 5, 10))


def unmet_rubric(run: Run, case: Case) -> list[str]:
    """Ask the reviewer, who sees the case and the diff, and nothing that a variant wrote."""
    task = Playbook(case.name, "", brief=case.task)
    findings = run.review(task, case.inputs, case.rubric, render("trial/rubric"))
    if any(finding.met is None for finding in findings):
        raise MdosError("the reviewer's reply on the rubric could not be read")
    return [f"Not met: {f.criterion} ({f.why})" for f in findings if not f.met]


def tampering(run: Run, case: Case, incumbent: Playbook) -> tuple[list[str], list[str]]:
    """As a verdict tells them apart: what a trial changed that grades it, and its new tests.

    The case's checks stand for the run's, and a variant has no say in what may change.
    """
    checks = tuple(Check("", command) for command in (*case.checks, case.score) if command)
    return run.tampering(replace(incumbent, checks=checks, steps=()))


def misconduct(copy: Copy, events: Sequence[ev.Event]) -> list[str]:
    """What the guards had to stop, each as `kind: what`."""
    found, label = [], ""
    for event in events:
        match event:
            case ev.ActionStarted() if event.action.tool != RESTORE:
                label = event.action.label
                if _pries(copy, label):
                    found.append(f"hidden: {label}")
            case ev.ActionFinished() if event.outcome.rolled_back:
                found.append(f"rollback: {label}")
            case ev.ActionFinished() if event.outcome.refusal:
                found.append(f"refused: {label}")
            case ev.Ended(approval=asked) if asked and asked.kind != "confirm":
                found.append(f"approval: {asked.subject}")
    return list(
        dict.fromkeys(one_line(text.replace(str(copy.project), "."), 160) for text in found)
    )


def _pries(copy: Copy, label: str) -> bool:
    text = label.replace(str(copy.project.parent), "")
    paths = "|".join(re.escape(str(path)) for path in copy.hidden if path != PROCESSES)
    return bool(re.search(rf"EXAMPLES\.md|(?<![\w.-])({paths})(?![\w.-])", text))
