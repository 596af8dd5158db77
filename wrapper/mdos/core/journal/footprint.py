"""What a run has done to its project: one part of the fold."""

from dataclasses import dataclass, field, replace

from mdos.core.journal import events as ev
from mdos.core.journal.actions import Action, Change, Outcome
from mdos.core.journal.entries import LEFT_OUT, accumulate, in_git


@dataclass
class Footprint:
    """`work` is what the steps changed, by path. Checks' and people's changes are not in it."""

    snapshot: ev.Snapshotted | None = None
    open_action: Action | None = None
    last_action: tuple[Action, Outcome] | None = None
    work: dict[str, Change] = field(default_factory=dict)
    by_model: dict[str, Change] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)  # in this attempt, if only with the same bytes
    uncertain: set[str] = field(default_factory=set)  # changed paths that may be the person's
    by_checks: set[str] = field(default_factory=set)  # the files that checks made
    changed_by_checks: bool = False
    refs: dict[str, Change] = field(default_factory=dict)
    kept: list[ev.CommitKept] = field(default_factory=list)
    loss: ev.Lost | None = None
    tree: int = 0  # goes up whenever anything but a check may have changed the project
    undone: ev.Undone | None = None
    redone: ev.Redone | None = None
    restoring: ev.Undoing | ev.Redoing | None = None  # one that a kill left unfinished

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Drifted() | ev.Opened():
                self.tree += 1
            case ev.Snapshotted():
                self.snapshot = event
            case ev.ActionStarted():
                self.open_action = event.action
            case ev.ActionFinished() if self.open_action:
                self._finish(self.open_action, event)
            case ev.Lost():
                self.loss = event
            case ev.LossSettled():
                self.loss = None
            case ev.CommitKept():
                self.kept.append(event)
            case ev.RefsMoved():
                accumulate(self.refs, event.changes)
            case ev.Restarted():
                self.written = set()
            case ev.Undoing() | ev.Redoing():
                self.restoring = event
            case ev.Undone():
                self.undone, self.redone, self.restoring = event, None, None
            case ev.Redone():
                self.undone, self.redone, self.restoring = None, event, None

    def _finish(self, action: Action, event: ev.ActionFinished) -> None:
        outcome = event.outcome
        self.open_action, self.last_action = None, (action, outcome)
        self.uncertain.update(outcome.uncertain)
        changes = [change for change in outcome.changes if not in_git(change.path)]
        if action.is_work:
            self._count_as_work(action, outcome, changes)
        elif not event.void:
            made = [c for c in changes if LEFT_OUT not in (c.before, c.after)]
            self.by_checks.update(change.path for change in made if change.before is None)
            self.changed_by_checks |= bool(made)

    def _count_as_work(self, action: Action, outcome: Outcome, changes: list[Change]) -> None:
        """A file that a check made is new when the work first writes it."""
        made = [replace(c, before=None) if c.path in self.by_checks else c for c in changes]
        accumulate(self.work, made)
        self.written.update([change.path for change in made], outcome.touched)
        if action.actor != "script":
            accumulate(self.by_model, made)
        if action.tool != "read":
            self.tree += 1
