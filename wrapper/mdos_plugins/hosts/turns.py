"""The files that a session changed: its part of a project's timeline."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from mdos.api import (
    OUTSIDE,
    Change,
    History,
    State,
    Store,
    UsageError,
    Workspace,
    fold,
    snapshots,
)
from mdos.api import events as ev
from mdos_plugins.hosts import scanning
from mdos_plugins.hosts.threads import Thread, Turn
from mdos_plugins.hosts.timeline import Timeline

TURN = Store("turn", str)
"""Marks a run as a turn, and names its host."""
RECENT_RUNS = 20


@dataclass
class Work:
    """What a turn has changed `until` some time, and no run has yet. It is false if no file did.

    The `uncertain` paths may have been changed by the person, or if `shared` by another session.
    """

    until: float
    changes: list[Change] = field(default_factory=list)
    uncertain: list[str] = field(default_factory=list)
    moved: list[Change] = field(default_factory=list)
    shared: bool = False

    def __bool__(self) -> bool:
        return any(map(is_to_a_file, self.changes))


def timeline_of(turn: Turn) -> Timeline:
    return Timeline(Workspace(Path(turn.workspace)), Path(turn.project))


def entries_of(turn: Turn) -> list[scanning.Entry]:
    entries = scanning.read(timeline_of(turn)).entries
    return [entry for entry in entries if entry.thread == turn.thread and entry.at > turn.at]


def work_of(turn: Turn, followed: State | None) -> Work:
    """As of the last look. A turn that `followed` a run of its own leaves that run its work."""
    timeline, since = timeline_of(turn), max(turn.at, turn.taken)
    entries = [entry for entry in entries_of(turn) if entry.at > since]
    if not entries or (followed and followed.footprint.open_action):
        return Work(since)
    work = Work(entries[-1].at)
    ended = {use.id for use in Thread(turn.thread).uses() if use.over}
    histories: dict[str, list[Change]] = defaultdict(list)
    uncertain, moved = set[str](), dict[str, Change]()
    for entry in entries:
        if entry.late and entry.use not in ended:
            continue
        for change in entry.changes:
            histories[change.path].append(change)
        if not (entry.named and entry.use in ended):
            uncertain.update(change.path for change in entry.changes if is_to_a_file(change))
        snapshots.accumulate(moved, entry.moved)
        work.shared |= entry.shared
    for made in _by_runs(timeline, since):
        _take_out(histories[made.path], made)
    for history in histories.values():
        work.changes += [c for c in _joined(history) if not _is_left_out(timeline, c, followed)]
    work.uncertain = sorted(uncertain.intersection(change.path for change in work.changes))
    work.moved = list(moved.values())
    return work


def by_others(timeline: Timeline, events: Sequence[ev.Event], threads: set[str]) -> list[Change]:
    """What the hooks saw others change while a run's step was held, ahead of these `threads`."""
    held = next(event.at for event in reversed(events) if isinstance(event, ev.ActionStarted))
    known = {change.path: change.after for change in snapshots.changes_in(events)}
    theirs, ours = dict[str, Change](), set[str]()
    for entry in scanning.read(timeline).entries:
        if entry.at > held and entry.thread in threads:
            ours.update(change.path for change in entry.changes)
        elif entry.at > held:
            snapshots.accumulate(theirs, (c for c in entry.changes if c.path not in ours))
    return [c for c in theirs.values() if c.after != known.get(c.path, c.before)]


def as_it_stands(turn: Turn) -> Turn:
    """The turn keeps its run for as long as that can go on."""
    with suppress(UsageError):
        state = History(Workspace(Path(turn.workspace))).load(turn.run) if turn.run else None
        if state and not state.withdrawn and state.status != "achieved":
            return turn
    return replace(turn, run="")


def own_run(workspace: Workspace, thread: str) -> State | None:
    """The latest run that the thread started or took up."""
    recent = islice((s for s in History(workspace).all() if not s.started.parent), RECENT_RUNS)
    return next((s for s in recent if s.opened.thread == thread and not TURN.get(s)), None)


def followed_run(turn: Turn) -> State | None:
    """The run of its own on which the thread worked in this turn."""
    own = own_run(Workspace(Path(turn.workspace)), turn.thread)
    return own if own and own.updated >= turn.at else None


def is_to_a_file(change: Change) -> bool:
    if snapshots.in_git(change.path) or snapshots.LEFT_OUT in (change.before, change.after):
        return False
    return snapshots.is_file(change.before) or snapshots.is_file(change.after)


def _is_left_out(timeline: Timeline, change: Change, followed: State | None) -> bool:
    """mdos's own records are, and a file that was made for a run, such as its task."""
    workspace, path = timeline.workspace, timeline.project / change.path
    if any(map(path.is_relative_to, (workspace.days, workspace.skills_index, workspace.memory))):
        return True
    with suppress(OSError):
        return bool(
            followed and not change.before and os.lstat(path).st_ctime < followed.started.at
        )
    return False


def _joined(history: Iterable[Change]) -> list[Change]:
    """Changes that follow on from each other become one. Between the rest, someone else wrote."""
    joined: list[Change] = []
    for change in history:
        if joined and joined[-1].after == change.before:
            change = replace(change, before=joined.pop().before)
        if change.before != change.after:
            joined.append(change)
    return joined


def _take_out(history: list[Change], made: Change) -> None:
    """Remove a run's change from a path's history. A look may have seen it as part of another."""
    starts = [number for number, change in enumerate(history) if change.before == made.before]
    ends = [number for number, change in enumerate(history) if change.after == made.after]
    if starts and ends and starts[0] <= ends[-1]:
        del history[starts[0] : ends[-1] + 1]
    elif ends:
        history[ends[-1]] = replace(history[ends[-1]], after=made.before)
    elif starts:
        history[starts[0]] = replace(history[starts[0]], before=made.after)


def _by_runs(timeline: Timeline, since: float) -> list[Change]:
    """The changes that runs have made in the project, undone or redone, in order."""
    history, found = History(timeline.workspace), list[tuple[float, Change]]()
    for run in history.ids():
        with suppress(OSError, UsageError):
            if history.path(run).stat().st_mtime >= since - 1:
                events = history.events(run)
                if history.project(state := fold(events)) == timeline.project:
                    found += _changes_of(events, is_turn=bool(TURN.get(state)))
    return [change for at, change in sorted(found, key=lambda pair: pair[0]) if at >= since]


def _changes_of(events: Sequence[ev.Event], *, is_turn: bool) -> Iterator[tuple[float, Change]]:
    """A turn's own work is not among them, as the timeline has already given it to its session."""
    restored = {event.at for event in events if isinstance(event, ev.Undone | ev.Redone)}
    is_adopted = False
    for event in events:
        if isinstance(event, ev.ActionStarted):
            is_adopted = is_turn and event.action.actor == OUTSIDE
        elif isinstance(event, ev.ActionFinished) and not is_adopted:
            yield from ((event.at, change) for change in event.outcome.changes)
        elif isinstance(event, ev.Drifted) and event.at in restored:
            yield from ((event.at, change) for change in event.changes)
