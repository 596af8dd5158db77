"""The one gate: validate, policy, sandbox, run, diff, journal."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdos.guards import git
from mdos.guards.effects import Effects, Harm
from mdos.guards.ruling import Ruling
from mdos.guards.sandbox import Finished
from mdos.guards.snapshots.project import Project
from mdos.guards.untrusted import Untrusted
from mdos.record import events as ev
from mdos.record.actions import Action, Approval, Change, Outcome
from mdos.record.entries import LEFT_OUT, accumulate, in_git, is_file, is_folder
from mdos.record.errors import MdosError, NotAchieved, Waiting
from mdos.record.journal import Journal
from mdos.record.wording import first, one_line
from mdos.tools.consent import Consent, key_for, waiting
from mdos.tools.output import Outputs
from mdos.tools.registry import Refused, Registry, finished
from mdos.tools.shell import Shell

_MODELS_CHECK = ("check", "model")
_ONLY_TESTS = "a model's check may only test"


@dataclass
class Gate:
    journal: Journal
    registry: Registry
    shell: Shell
    project: Project
    effects: Effects
    consent: Consent
    outputs: Outputs
    untrusted: Untrusted

    def perform(self, action: Action) -> Outcome:
        """Do the action, unless it is already done. Raises Waiting when a person must agree."""
        if done := self.journal.state.attempt.outcomes.get(action.key):
            return done
        self.project.notice_drift()
        try:
            ruling = self.consent.obtain(action, self.registry.tools[action.tool].rule(action))
        except (Refused, OSError) as refusal:
            return self.record(
                action, Outcome(None, f"Refused: {_why(refusal)}", blocked=_why(refusal))
            )
        self.journal.emit(ev.ActionStarted(action), sync=True)
        began = time.monotonic()
        try:
            result = self._run(action, ruling)
        except Waiting:  # a tool may ask midway, if it has changed nothing yet
            self.journal.emit(ev.ActionFinished(Outcome(None), void=True))
            raise
        except (KeyboardInterrupt, MdosError):
            self._settle(action, ruling, None, began)
            raise
        return self._settle(action, ruling, result, began)

    def recover(self) -> None:
        """Snapshot a new run's project, or settle the action that an old one left open."""
        changes, action = self.project.take_up(), self.journal.state.open_action
        if action and action.actor == "host":
            refs = (action.arguments["refs"], self.project.refs)
            events = _consequences(action, Ruling(), changes, git.moved_refs(*refs))
            if harm := self.effects.harm(changes, refs):
                files = ", ".join(first(harm.files, 8))
                events.append(
                    ev.Noted("warning", f"The host's step stands, but {harm.reason}: {files}")
                )
            outcome = Outcome(0, changes=tuple(changes), touched=self.project.rewritten())
            self.journal.emit(*events, ev.ActionFinished(outcome))
        elif action:
            if action.actor in ("check", "probe"):  # it will run again, and be judged then
                lost = {change.path: change.before for change in changes if change.after is None}
                self.project.put_back(lost)
                changes = [change for change in changes if change.path not in lost]
            self.journal.emit(ev.ActionFinished(Outcome(None, changes=tuple(changes)), cut=True))

    def record(self, action: Action, outcome: Outcome) -> Outcome:
        """Journal an action that touched nothing."""
        self.journal.emit(ev.ActionStarted(action), ev.ActionFinished(outcome))
        return outcome

    def preview(self, action: Action) -> tuple[Ruling, Approval | None]:
        """The ruling on an action, and what it would ask, without running it."""
        ruling = self.registry.tools[action.tool].rule(action)
        return ruling, self.consent.question(action, ruling)

    def take_back(self, action: Action, changes: Sequence[Change]) -> None:
        """Roll back what a half-done action changed, so that it counts as never tried."""
        self.project.notice_drift()
        self.journal.emit(ev.ActionStarted(action))
        made, restored, note = self._roll_back(action, changes, "it was cut short")
        outcome = Outcome(None, changes=tuple(made), rolled_back=restored)
        self.journal.emit(note, ev.ActionFinished(outcome, void=True))

    def _run(self, action: Action, ruling: Ruling) -> Finished:
        try:
            with self.untrusted.watching(action, ruling.grants):
                return self.registry.tools[action.tool].run(action, ruling.grants)
        except (Refused, OSError, UnicodeError) as failure:
            return finished(f"Failed: {_why(failure)}", ok=False)

    def _settle(
        self, action: Action, ruling: Ruling, result: Finished | None, began: float
    ) -> Outcome:
        """Judge what the action did, take back what may not stand, and journal the rest."""
        changes, forbidden = self.project.after_action(ruling.edits, ruling.unfenced)
        touched = tuple(path for path in self.project.tracker.touched if not in_git(path))
        refs = self.project.moved_refs(changes)
        harm = None if ruling.may_delete else self.effects.harm(changes, refs)
        if harm and self.consent.accepts(action, harm):
            harm = None
        outcome = Outcome(None, seconds=round(time.monotonic() - began, 4))
        events: list[ev.Event] = []
        if result:
            output, log = self.outputs.keep(result.output)
            outcome = replace(
                outcome, exit=result.exit, output=output, log=log, blocked=result.blocked
            )
            events += self.untrusted(action, output)
        why, undo = _what_may_not_stand(action, changes, forbidden, refs, harm)
        beyond_repair = bool(harm) and not self.project.put_refs_back(refs)
        if undo:
            made, restored, note = self._roll_back(action, undo, why)
            net: dict[str, Change] = {}
            accumulate(net, [*changes, *forbidden, *made])
            changes = [change for change in net.values() if change.before != change.after]
            said = f"{outcome.output}\n[{note.text}]".lstrip()
            code = outcome.exit if why == _ONLY_TESTS else outcome.exit or 1
            outcome = replace(outcome, exit=code, output=said, rolled_back=restored)
            events.append(note)
        outcome = replace(outcome, changes=tuple(changes), touched=() if undo else touched)
        if action.actor == "script" and outcome.ok:
            outcome = self._pass_on_variables(outcome, events)
        events += _consequences(action, ruling, changes, git.moved_refs(refs[0], self.project.refs))
        if beyond_repair:
            damage = f"`{one_line(action.label, 100)}` destroyed git history that had no snapshot."
            self.journal.emit(*events, ev.Noted("irreversible", damage), ev.ActionFinished(outcome))
            raise NotAchieved(damage)
        asks = bool(harm and result and not action.read_only)
        self.journal.emit(*events, ev.ActionFinished(outcome, void=asks, cut=result is None))
        if harm and asks:
            key, reason = key_for(action, "effects"), f"{harm.reason}, so it was rolled back"
            raise waiting(
                Approval(key, "effects", action.label, reason, harm.files, "", ruling.rules)
            )
        return outcome

    def _roll_back(
        self, action: Action, changes: Sequence[Change], why: str
    ) -> tuple[list[Change], tuple[str, ...], ev.Noted]:
        report, made, saved = self.project.put_back({c.path: c.before for c in changes})
        files = {c.path for c in changes if is_file(c.before) or is_file(c.after)}
        shown = [p for p in report.paths if not in_git(p) and p in files] or report.paths
        text = (
            f"Rolled back `{one_line(action.label, 100)}`, as {why}: {', '.join(first(shown, 8))}."
        )
        if saved:
            text += f" Displaced {saved}."
        if report.failed:
            failures = [f"{path} ({reason})" for path, reason in report.failed.items()]
            text += f" Could not restore {', '.join(first(failures, 8))}."
        return made, tuple(shown), ev.Noted("rollback", text)

    def _pass_on_variables(self, outcome: Outcome, events: list[ev.Event]) -> Outcome:
        try:
            values = self.shell.appended_variables()
        except Refused as problem:
            return replace(outcome, exit=1, output=f"{outcome.output}\n{problem}".lstrip())
        events += [ev.VarsSet(values)] if values else []
        return outcome


def _what_may_not_stand(
    action: Action,
    changes: list[Change],
    forbidden: list[Change],
    refs: tuple[git.Refs, git.Refs],
    harm: Harm | None,
) -> tuple[str, list[Change]]:
    """The changes to roll back, and why."""
    real = [c for c in changes if not in_git(c.path) and LEFT_OUT not in (c.before, c.after)]
    if action.read_only and (real or harm or refs[0] != refs[1]):
        return "it may only look", changes + forbidden
    if harm:
        return harm.reason, changes + forbidden
    # Small models give the work itself as a check. Its result stands, and its changes do not.
    if real and not forbidden and (action.actor, action.arguments.get("author")) == _MODELS_CHECK:
        return _ONLY_TESTS, changes
    return "no action may change these", forbidden


def _consequences(
    action: Action, ruling: Ruling, changes: list[Change], moved: tuple[Change, ...]
) -> list[ev.Event]:
    """What the receipt must say of an action besides its files."""
    events: list[ev.Event] = [ev.RefsMoved(moved)] if moved else []
    if ruling.grants.network and action.tool == "shell":
        events.append(ev.Noted("irreversible", f"`{one_line(action.label, 100)}` had the network"))
    for change in changes:
        removed = change.before == LEFT_OUT and not is_folder(change.after)
        if removed and not change.path.endswith(("__pycache__", "_cache")):
            events.append(
                ev.Noted("irreversible", f"{change.path} was removed, and had no snapshot")
            )
    return events


def _why(error: Exception) -> str:
    return (
        f"{error.strerror}: {error.filename}"
        if isinstance(error, OSError) and error.filename
        else str(error)
    )
