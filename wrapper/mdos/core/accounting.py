"""Accounting for an action that has run: what it changed, what that cost, and its record."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdos.cli.views.wording import kept_commit
from mdos.core.journal import (
    LEFT_OUT,
    OUTSIDE,
    Action,
    Change,
    Journal,
    NotAchieved,
    Outcome,
    backwards,
    combined,
    encode,
    is_cache,
    is_folder,
)
from mdos.core.journal import events as ev
from mdos.core.large_files import LargeFiles
from mdos.core.losses import Losses
from mdos.guards import Ruling, Untrusted
from mdos.guards.effects import Effects, Project, Seen, history
from mdos.guards.effects.edits import discarded
from mdos.system.common.phrases import first, one_line
from mdos.system.sandbox import Finished
from mdos.system.snapshots import git
from mdos.system.tools.output import Outputs
from mdos.system.tools.registry import Refused
from mdos.system.tools.shell import Shell


@dataclass
class Accounting:
    journal: Journal
    shell: Shell
    project: Project
    effects: Effects
    losses: Losses
    large_files: LargeFiles
    outputs: Outputs
    untrusted: Untrusted

    def account_for(
        self,
        action: Action,
        ruling: Ruling,
        result: Finished | None,
        began: float,
        seen: Seen | None = None,
        *,
        ask: bool = True,
    ) -> Outcome:
        """See what the action did, and put back any protected file that it changed.

        With no `result` it was cut short. Unless it may `ask`, a loss is put back with no question.
        """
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
            why = self.large_files.why_refused(seen.refused)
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
            if result:
                outcome = replace(outcome, exit=outcome.exit or 1)
        if action.is_script and outcome.ok:
            outcome = self._pass_on_variables(action, outcome, events)
        return self._finish(action, ruling, outcome, seen, events, cut=result is None, ask=ask)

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
        agreed = self.large_files.known(action)
        to_ask = None if cut or outcome.ok else self.large_files.found(action, seen.refused)
        if to_ask:
            events.append(to_ask)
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
            if action.actor == "model":
                outcome = _saying(outcome, kept_commit(kept))
        outcome = replace(_with_changes(outcome, seen, secured.made), touched=seen.touched)
        events += [*secured.events, *self._consequences(action, ruling, seen)]
        if secured.ruined:
            damage = f"`{one_line(action.label, 100)}` destroyed git history that had no snapshot."
            events.append(ev.Noted("irreversible", damage))
        events.append(ev.ActionFinished(outcome, void=to_ask is not None, cut=cut))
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
        if values:
            events.append(ev.VarsSet(values))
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
