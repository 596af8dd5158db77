"""`cancel`: end a run for good."""

import os
import signal
from contextlib import closing, suppress
from dataclasses import replace

from mdos.core import opening
from mdos.core.journal import Journal, SavedJournal, State, listed, runs
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.persist import Views
from mdos.system.common import UsageError, Workspace, is_locked, locked
from mdos.workspace.memory import after_run

_CANCELLED = "Cancelled."


def cancel(run_id: str, options: Options) -> State:
    """End a run for good, stopping its process if it has one. Its files stay as they are."""
    workspace = options.workspace
    state, folder = runs.load(workspace, run_id), workspace.logs / run_id
    if is_locked(folder) and state.status == "running":
        opening.refuse_child(state, options)  # Its process is its parent's.
        if not state.opened.pid:
            raise UsageError(f"run {run_id} belongs to a Python program", fix="stop it there")
        with suppress(ProcessLookupError):
            os.kill(state.opened.pid, signal.SIGTERM)
        with locked(folder):
            pass
    with opening.old_run(runs.load(workspace, run_id), options) as run:
        if run.state.has_verdict:
            raise UsageError(f"run {run_id} has already ended, {run.state.status}")
        if run.state.footprint.open_action:
            run.gate.recover()
        _end(workspace, run.journal, _CANCELLED)
        after_run(workspace, run.state)
        return run.state


def _end(workspace: Workspace, journal: Journal, message: str) -> None:
    end_parts(workspace, journal, message)
    journal.emit(ev.Ended("not-achieved", message, cancelled=True))


def end_parts(workspace: Workspace, journal: Journal, message: str) -> None:
    """A run's unfinished parts end with it, as only their parent could go on with them."""
    for part in journal.state.parts():
        if part.run and not runs.load(workspace, part.run).has_verdict:
            with (
                locked(workspace.logs / part.run),
                closing(SavedJournal(workspace, part.run)) as own,
            ):
                own.listeners.append(Views(workspace, own))
                _end(workspace, own, message)
            ended = replace(part, status="not-achieved", waiting_for=None, message=message)
            journal.emit(listed(ended))
