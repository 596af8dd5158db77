"""The one gate: an action gets a ruling and any consent, and is journalled and run.

`accounting.py` then sees what it did, and records its end.
"""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from mdos.core.accounting import Accounting
from mdos.core.consent import Consent
from mdos.core.journal import (
    BACKGROUND,
    OPERATION,
    OUTSIDE,
    RESTORE,
    Action,
    Approval,
    Journal,
    NotAchieved,
    Outcome,
    Waiting,
)
from mdos.core.journal import events as ev
from mdos.core.large_files import LargeFiles
from mdos.core.losses import Losses
from mdos.guards import Ruling, Untrusted
from mdos.guards.effects import Project
from mdos.guards.effects.shared_repository import spares_for
from mdos.system.common import MdosError
from mdos.system.common.phrases import one_line
from mdos.system.sandbox import Finished
from mdos.system.tools.registry import Refused, Registry, Tool, finished
from mdos.system.tools.shell import Shell


@runtime_checkable
class Compound(Protocol):
    """A tool whose call is several actions, each of which comes to the gate by itself."""

    def perform(self, action: Action) -> Outcome: ...


@dataclass
class Gate:
    journal: Journal
    shell: Shell
    project: Project
    consent: Consent
    losses: Losses
    large_files: LargeFiles
    untrusted: Untrusted
    accounting: Accounting
    registry: Registry = field(init=False)  # Set once the run exists, since tools need that.

    def perform(self, action: Action, tool: Tool | None = None) -> Outcome:
        """Do the action, unless it is already done. Raises Waiting when a person must agree.

        `tool` is for one that no model is offered.
        """
        self.losses.settle()
        outcome = self.journal.state.this_try.outcomes.get(action.key)
        while outcome is None:
            too_large = self.large_files.known(action)
            outcome = self._do(action, tool)
            self.losses.settle()
            if self.large_files.known(action) != too_large:
                outcome = None  # It runs again, if a person agrees.
        return self.losses.as_it_stands(action, outcome)

    def perform_within(self, action: Action) -> Outcome:
        """Run a command for the tool whose action is open. What would have to ask is refused."""
        ruling = self.shell.rule(action)
        if ruling.decision != "allow":
            raise Refused(ruling.reason, "rule")
        result = self.shell.run(action, ruling.grants)
        output = self.journal.scrub(result.output.decode(errors="replace"))
        return Outcome(result.exit, output, blocked=result.blocked)

    def recover(self) -> None:
        """Snapshot a new run's project, or settle the action that an old one left open."""
        seen, action = self.project.take_up(), self.journal.state.footprint.open_action
        if action and action.actor == OUTSIDE:
            self.accounting.accept_outside(action, seen)
        elif action and action.tool in (RESTORE, OPERATION):
            outcome = Outcome(None, changes=tuple(seen.changes), uncertain=seen.uncertain)
            self.journal.emit(ev.ActionFinished(outcome, void=action.tool == RESTORE, cut=True))
        elif action:
            self.accounting.account_for(action, Ruling(), None, time.monotonic(), seen)
        elif self.project.has_unclaimed:
            self._last_catch_up(["a command"])
        self.losses.put_back()

    def record(self, action: Action, outcome: Outcome) -> Outcome:
        """Journal an action that touched nothing."""
        self.journal.emit(ev.ActionStarted(action), ev.ActionFinished(outcome))
        return outcome

    def preview(self, action: Action) -> tuple[Ruling, Approval | None]:
        """The ruling on an action, and what it would ask, without running it."""
        ruling = self.registry[action.tool].rule(action)
        return ruling, self.consent.question(action, ruling)

    def end_background(self) -> None:
        """End the background commands, and see what they last did."""
        sandbox = self.shell.sandbox
        if commands := list(sandbox.jobs):
            for command in commands:
                sandbox.stop(command)
            self._last_catch_up(commands)

    def _last_catch_up(self, commands: Sequence[str]) -> None:
        if not (self.journal.state.footprint.loss or self.journal.state.footprint.open_action):
            with suppress(NotAchieved):  # It is noted, and the run has its ending already.
                self._catch_up(commands, ask=False)
            self.losses.put_back()

    def _catch_up(self, commands: Sequence[str], *, ask: bool) -> None:
        """While commands run in the background, the time between actions is an action too."""
        if seen := self.project.after_action(Ruling(), idle=True):
            named = {"path": " and ".join(one_line(command, 60) for command in commands)}
            action = Action(f"{BACKGROUND}{len(self.journal.events)}", "model", BACKGROUND, named)
            self.journal.emit(ev.ActionStarted(action), sync=True)
            self.accounting.account_for(
                action, Ruling(), Finished(0), time.monotonic(), seen, ask=ask
            )

    def _do(self, action: Action, tool: Tool | None) -> Outcome:
        if commands := list(self.shell.sandbox.jobs):
            self._catch_up(commands, ask=True)
            self.losses.settle()
        self.project.notice_drift()
        tool = tool or self.registry[action.tool]
        if isinstance(tool, Compound):
            return tool.perform(action)
        try:
            ruling = self.consent.obtain(action, tool.rule(action))
            self.large_files.require_consent(action)
        except (Refused, OSError) as refusal:
            why, kind = _why(refusal), refusal.kind if isinstance(refusal, Refused) else "invalid"
            return self.record(action, Outcome(None, f"Refused: {why}", blocked=why, refusal=kind))
        self.journal.emit(ev.ActionStarted(action), sync=True)
        began = time.monotonic()
        try:
            result = self._run(tool, action, ruling)
        except Waiting:  # a tool may ask midway, if it has changed nothing yet
            self.journal.emit(ev.ActionFinished(Outcome(None), void=True))
            raise
        except (KeyboardInterrupt, MdosError):
            self.accounting.account_for(action, ruling, None, began)
            self.losses.put_back()
            raise
        return self.accounting.account_for(action, ruling, result, began)

    def _run(self, tool: Tool, action: Action, ruling: Ruling) -> Finished:
        grants = replace(ruling.grants, look_only=True) if action.read_only else ruling.grants
        writes = self.project.writes
        try:
            spares = spares_for(self.project, self.shell.sandbox, action, ruling)
            if ruling.writes:
                writes.claim_file(ruling.writes)
            unseen = writes.unrecorded() if ruling.unrecorded else nullcontext()
            with unseen, self.untrusted.watching(action, grants):
                result = tool.run(action, grants)
            if spares and spares.mend():
                why = "it deleted part of the shared git repository, which was put back"
                self.journal.emit(ev.Noted("rollback", f"`{one_line(action.label, 100)}`: {why}."))
                return replace(result, exit=result.exit or 1, blocked=why)
            return result
        except (Refused, OSError, UnicodeError) as failure:
            return finished(f"Failed: {_why(failure)}", ok=False)


def _why(error: Exception) -> str:
    return (
        f"{error.strerror}: {error.filename}"
        if isinstance(error, OSError) and error.filename
        else str(error)
    )
