"""A child that works in its parent's place.

What it does is copied into the parent's journal, so the parent's diff, pins and undo cover it.
"""

from dataclasses import replace
from typing import Self

from mdos.core import inbox
from mdos.core.change import own_action
from mdos.core.children import link
from mdos.core.children.link import Child, Link
from mdos.core.journal import OPERATION, Action, Outcome, Part, State, listed
from mdos.core.journal import events as ev
from mdos.core.options import Parent


def work_in_place(child_link: Link, child: Child, earlier: State | None) -> State:
    """Go on with `earlier`, or else start the child, in the parent's place until it stops."""
    run = child_link.parent
    if earlier and not child_link.can_go_on(earlier):
        return earlier
    news = link.news_for(run, earlier) if earlier else []
    with Mirror(child_link, child.part) as mirror:
        options = replace(
            run.options,
            parent=Parent(run.state.run, run.meter, run.project),
            watcher=replace(run.options.watcher, listeners=(mirror,)),
        )
        if earlier:
            return link.drive(child, earlier.run, news, options)
        child, options = link.handed_down(run, child, options)
        return link.drive(child, "", news, options)


class Mirror:
    """The child's listener, for one stretch of its work.

    The parent keeps an action open meanwhile. After a kill, whatever the child changed that was
    not yet copied is then found as that action's.
    """

    def __init__(self, child_link: Link, part: Part) -> None:
        self.child_link, self.run, self.key, self.part = (
            child_link,
            child_link.parent,
            child_link.key,
            part,
        )
        self._open = ev.ActionStarted(own_action(f"{child_link.key}#child", part.name))
        self._child: State | None = None
        self._action: Action | None = None
        self._pending: list[ev.Event] = []

    def __enter__(self) -> Self:
        self.run.project.notice_drift()
        self.run.journal.emit(self._open, sync=True)
        return self

    def __call__(self, event: ev.Event, child: State) -> None:
        if self._child is None:
            remembered = self.child_link.remember(child.run)
            self.run.journal.emit(remembered, self._listed(child), sync=True)
        self._child = child
        if isinstance(event, ev.Opened | ev.ModelReplied):
            inbox.forward(self.run, child.run)
        self._pending += self._copies(event)
        # During one of the child's own actions, a write to LOGS/ would look like that action's.
        if self._pending and (
            not child.footprint.open_action or child.footprint.open_action.tool == OPERATION
        ):
            self.run.emit(*self._pending)
            self._pending = []

    def __exit__(self, *_: object) -> None:
        run, child = self.run, self._child
        run.emit(*self._pending, ev.ActionFinished(Outcome(None), void=True))
        run.project.take_up()
        if child:
            run.emit(self._listed(child))
        if child and child.footprint.open_action and child.is_held:
            run.emit(ev.ActionStarted(child.footprint.open_action))

    def _listed(self, child: State) -> ev.Stored:
        return listed(link.described(self.part, child))

    def _copies(self, event: ev.Event) -> list[ev.Event]:
        match event:
            case ev.ActionStarted():
                self._action = event.action
            # An action left open by an earlier stretch is skipped: the parent found its changes.
            case ev.ActionFinished() if action := self._action:
                self._action = None
                if action.is_work or event.outcome.changes:
                    key = f"{self.key}#{len(self.run.journal.events)}"
                    copy = Action(key, action.actor, OPERATION, {"path": action.label})
                    return [ev.ActionStarted(copy), event, self._open]
            case ev.ModelReplied():
                return [link.MODEL_CALL]
            case ev.Drifted() | ev.RefsMoved():
                return [event]
        return [event] if link.is_passed_up(event) else []
