"""Runs whose process died, and when it is safe to go on with one."""

import time
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mdos.api import (
    OUTSIDE,
    History,
    MdosError,
    Run,
    Runs,
    State,
    UsageError,
    common,
    fold,
)
from mdos.api import events as ev

MOST_RESUMES = 2
MOST_HOURS = 24


class _TakenUp(Exception):
    """A person dealt with the run while the beat waited for its project."""


def recover(marker: Path, runs: Runs) -> tuple[State | None, bool]:
    """The marked run as it then stands, if it was stranded, and whether it was resumed."""
    workspace, run_id = runs.workspace, marker.name
    if common.is_locked(workspace.logs / run_id):
        return None, False
    try:
        events = History(workspace).events(run_id)
    except UsageError:
        events = []
    state = fold(events) if events and (workspace.logs / run_id).is_dir() else None
    if state is None or state.ended or state.footprint.undone or state.started.parent:
        marker.unlink(missing_ok=True)
        return None, False
    if not (why := _why_not(state, events)):
        try:
            return runs.using(worker=None).resume(run_id, _still_stranded), True
        except _TakenUp:
            return None, False
        except (MdosError, OSError) as error:
            why = str(error)
    state = History(workspace).load(run_id)
    if state.ended is None:
        return None, False
    marker.unlink(missing_ok=True)
    message = f"The run's process died, and it was not resumed: {why}"
    state.ended = replace(state.ended, message=message)
    return state, False


def _why_not(state: State, events: list[ev.Event]) -> str:
    since = takewhile(lambda e: not isinstance(e, ev.Ended | ev.Restarted), reversed(events))
    if sum(isinstance(event, ev.Opened) for event in since) > MOST_RESUMES:
        return f"it has died {MOST_RESUMES + 1} times in a row."
    if time.time() - state.updated > MOST_HOURS * 3600:
        return f"that was over {MOST_HOURS} hours ago."
    if state.opened.model == OUTSIDE or state.opened.thread or not state.opened.pid:
        return "another program was driving it."
    return ""


def _still_stranded(run: Run) -> list[ev.Event]:
    if run.state.ended:
        raise _TakenUp
    return []
