"""The one gate: validate, policy, sandbox, run, diff, journal."""

import errno
import json
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from mdos.cli.views.wording import kept_commit
from mdos.core.consent import Consent
from mdos.core.journal import (
    BACKGROUND,
    LEFT_OUT,
    OPERATION,
    OUTSIDE,
    RESTORE,
    Action,
    Approval,
    Change,
    Journal,
    NotAchieved,
    Outcome,
    Store,
    Waiting,
    backwards,
    combined,
    encode,
    is_cache,
    is_folder,
)
from mdos.core.journal import events as ev
from mdos.core.losses import Losses
from mdos.guards import Ruling, Untrusted
from mdos.guards.effects import Effects, Project, Seen, history
from mdos.guards.effects.edits import discarded
from mdos.system.common import MdosError
from mdos.system.common.phrases import first, one_line
from mdos.system.sandbox import Finished, Grants
from mdos.system.snapshots import git
from mdos.system.tools.output import Outputs
from mdos.system.tools.registry import Refused, Registry, Tool, finished
from mdos.system.tools.shell import Shell

if TYPE_CHECKING:
    from mdos.guards.effects.shared_repository import Spares

_TOO_LARGE = Store("too_large", list[str], per_attempt=True)
"""The files that an action was kept from writing, since they are over `snapshot_limit`."""


@runtime_checkable
class Compound(Protocol):
    """A tool whose call is several actions, each of which comes to the gate by itself."""

    def perform(self, action: Action) -> Outcome: ...


@dataclass
class Gate:
    journal: Journal
    shell: Shell
    project: Project
    effects: Effects
    consent: Consent
    losses: Losses
    outputs: Outputs
    untrusted: Untrusted
    registry: Registry = field(init=False)

    def perform(self, action: Action, tool: Tool | None = None) -> Outcome:
        """Do the action, unless it is already done. Raises Waiting when a person must agree.

        `tool` is for one that no model is offered.
        """
        self.losses.settle()
        outcome = self.journal.state.this_try.outcomes.get(action.key)
        while outcome is None:
            too_large = self._too_large(action)
            outcome = self._do(action, tool)
            self.losses.settle()
            if self._too_large(action) != too_large:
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
            self.accept_outside(action, seen)
        elif action and action.tool in (RESTORE, OPERATION):
            outcome = Outcome(None, changes=tuple(seen.changes), uncertain=seen.uncertain)
            self.journal.emit(ev.ActionFinished(outcome, void=action.tool == RESTORE, cut=True))
        elif action:
            self._account_for(action, Ruling(), None, time.monotonic(), seen)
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
            self._account_for(action, Ruling(), Finished(0), time.monotonic(), seen, ask=ask)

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
            self._ask_about_too_large(action)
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
            self._account_for(action, ruling, None, began)
            self.losses.put_back()
            raise
        return self._account_for(action, ruling, result, began)

    def _run(self, tool: Tool, action: Action, ruling: Ruling) -> Finished:
        grants = replace(ruling.grants, look_only=True) if action.read_only else ruling.grants
        writes = self.project.writes
        try:
            spares = self._spares(action, ruling)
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

    def _spares(self, action: Action, ruling: Ruling) -> "Spares | None":
        """A git folder outside the project has no snapshot, and only a record guards it."""
        folder = self.project.shared_repository
        if folder is None or not (action.tool == "shell" or ruling.unfenced):
            return None
        if not ruling.unrecorded and self.shell.sandbox.records(Grants()):
            return None
        from mdos.guards.effects.shared_repository import Spares

        return Spares(folder, self.project.writes.record.folder)

    def _too_large(self, action: Action) -> list[str]:
        return _TOO_LARGE.at(action.approval_key("large")).get(self.journal.state) or []

    def _ask_about_too_large(self, action: Action) -> None:
        if not (files := self._too_large(action)):
            return
        reason = (
            "it was kept from changing a file that is over `snapshot_limit`. A yes runs the "
            "command again, and `undo` will not bring the file back"
        )
        key = action.approval_key("large", *files)
        self.consent.require(Approval(key, "retry", action.label, reason, tuple(files)))
        self.project.let_go(files)
        text = f"{', '.join(first(files, 8))} could be changed with no copy"
        self.journal.emit(ev.Noted("irreversible", text))

    def _account_for(
        self,
        action: Action,
        ruling: Ruling,
        result: Finished | None,
        began: float,
        seen: Seen | None = None,
        *,
        ask: bool = True,
    ) -> Outcome:
        """See what the action did, and put back any protected file that it changed."""
        outcome = Outcome(None, seconds=round(time.monotonic() - began, 4))
        look_only = action.read_only and not self.shell.sandbox.jobs
        if seen is None:
            seen = self.project.after_action(ruling, look_only=look_only)
        events: list[ev.Event] = []
        if result:
            output, log = self.outputs.keep(result.output)
            outcome = replace(outcome, exit=result.exit, output=output, log=log)
            outcome = replace(outcome, blocked=result.blocked, wrote=result.wrote, hint=result.hint)
            if result.report:
                data = json.dumps(result.report, default=encode).encode()
                outcome = replace(outcome, report=self.project.store.put(data))
            if result.image:
                outcome = replace(outcome, image=self.project.store.put_away(result.image))
            events += self.untrusted(output)
        if seen.refused:
            why = self._why_refused(seen.refused)
            outcome = _saying(outcome, why)
            if not outcome.ok:  # One that only meant to read, as SQLite may, does without.
                outcome = replace(outcome, blocked=why)
        if seen.undecided:
            self.losses.leave_undecided(action, seen.undecided)
        if seen.forbidden:
            report, made = self.project.restore(backwards(combined(seen.forbidden)))
            seen.changes += combined(seen.forbidden, made)
            text = f"`{one_line(action.label, 100)}` changed what no action may. "
            note = ev.Noted("rollback", text + report.account("Put back"), report.saved)
            events.append(note)
            outcome = _saying(outcome, note.whole)
            outcome = replace(outcome, rolled_back=tuple(report.files or report.paths))
            outcome = replace(outcome, exit=outcome.exit or 1) if result else outcome
        if action.is_script and outcome.ok:
            outcome = self._pass_on_variables(action, outcome, events)
        return self._finish(action, ruling, outcome, seen, events, cut=result is None, ask=ask)

    def _why_refused(self, refused: dict[str, tuple[int, int]]) -> str:
        path, (size, error) = next(iter(refused.items()))
        why, fix = os.strerror(error), f"Make room in {self.project.store.vault}"
        if error == errno.EFBIG:
            why, fix = "it is over `snapshot_limit`", "Raise that in TOOLS.md"
        return (
            f"{path} was left as it is, because its {size:,} bytes could not be copied first: "
            f"{why}. {fix}, or name the file under `disposable`"
        )

    def _finish(
        self,
        action: Action,
        ruling: Ruling,
        outcome: Outcome,
        seen: Seen,
        events: list[ev.Event],
        *,
        cut: bool,
        ask: bool = True,
    ) -> Outcome:
        """Secure git history, and journal the action with whatever it cost the person."""
        changes, refs, harm = seen.changes, seen.refs, None
        agreed = self._too_large(action)
        refused = [p for p, (_, why) in seen.refused.items() if why == errno.EFBIG]
        can_ask = action.tool == "shell" and action.actor in ("script", "model") and not cut
        void = can_ask and not outcome.ok and not set(refused).issubset(agreed)
        if void:
            events.append(_TOO_LARGE.at(action.approval_key("large")).set([*agreed, *refused]))
        secured = history.secure(self.project, changes, refs)
        if not ruling.may_delete:
            # An `edit` names the very lines that it replaces.
            edits = [] if action.tool == "edit" else discarded(self.project, seen)
            edits = [change for change in edits if change.path not in agreed]
            guarded = [change for change in changes if change.path not in agreed]
            harm = self.effects.harm(guarded, refs, secured.wrecked, edits)
        # What a kill cut short is put back unasked, unless the person may have done it.
        unsure = harm is not None and not set(seen.uncertain).isdisjoint(harm.files)
        ask = (ask and not cut and action.actor != "probe") or (unsure and cut)
        lost = self.losses.found(action, harm, ruling.rules, ask=ask) if harm else []
        for kept in (event for event in secured.events if isinstance(event, ev.CommitKept)):
            outcome = _saying(outcome, kept_commit(kept)) if action.actor == "model" else outcome
        outcome = replace(_with_changes(outcome, seen, secured.made), touched=seen.touched)
        events += [*secured.events, *self._consequences(action, ruling, seen)]
        if secured.ruined:
            damage = f"`{one_line(action.label, 100)}` destroyed git history that had no snapshot."
            events.append(ev.Noted("irreversible", damage))
        events.append(ev.ActionFinished(outcome, void=void, cut=cut))
        self.journal.emit(*events, *lost, sync=bool(lost))
        self.project.mark()
        if secured.ruined:
            self.losses.put_back()
            raise NotAchieved(damage)
        return outcome

    def accept_outside(self, action: Action, seen: Seen) -> None:
        """What was done outside mdos stands: it has its own guards, and a person beside it."""
        changes, refs = seen.changes, seen.refs
        secured = history.secure(self.project, changes, refs)
        events = [*secured.events, *self._consequences(action, Ruling(), seen)]
        if harm := self.effects.harm(changes, refs, secured.wrecked):
            files = ", ".join(first(harm.files, 8))
            text = f"The {OUTSIDE}'s step stands, but {harm.reason}: {files}"
            events.append(ev.Noted("warning", text))
        outcome = _with_changes(Outcome(0, touched=self.project.rewritten()), seen, secured.made)
        self.journal.emit(*events, ev.ActionFinished(outcome))

    def _pass_on_variables(
        self, action: Action, outcome: Outcome, events: list[ev.Event]
    ) -> Outcome:
        try:
            values = self.shell.appended_variables()
        except Refused as problem:
            return replace(outcome, exit=1, output=f"{outcome.output}\n{problem}".lstrip())
        if action.aside:
            return replace(outcome, variables=values)
        events += [ev.VarsSet(values)] if values else []
        return outcome

    def _consequences(self, action: Action, ruling: Ruling, seen: Seen) -> list[ev.Event]:
        """What the receipt must say of an action besides its files."""
        moved = git.moved_here(self.project.root, git.moved_refs(*seen.refs))
        events: list[ev.Event] = [ev.RefsMoved(moved, seen.made)] if moved else []
        if ruling.grants.network and action.tool == "shell":
            text = f"`{one_line(action.label, 100)}` had the network"
            events.append(ev.Noted("irreversible", text, reason="network"))
        for change in seen.changes:
            removed = change.before == LEFT_OUT and not is_folder(change.after)
            if removed and not is_cache(change.path):
                text = f"{change.path} was removed, and had no snapshot"
                events.append(ev.Noted("irreversible", text))
        return events


def _with_changes(outcome: Outcome, seen: Seen, made: Sequence[Change]) -> Outcome:
    """`made` are git objects that were put back, which undoes their own changes."""
    mended = {change.path for change in made}
    changes = [change for change in seen.changes if change.path not in mended]
    changes += combined((c for c in seen.changes if c.path in mended), made)
    return replace(outcome, changes=tuple(changes), uncertain=seen.uncertain)


def _saying(outcome: Outcome, text: str) -> Outcome:
    return replace(outcome, output=f"{outcome.output}\n[{text}]".lstrip())


def _why(error: Exception) -> str:
    return (
        f"{error.strerror}: {error.filename}"
        if isinstance(error, OSError) and error.filename
        else str(error)
    )
