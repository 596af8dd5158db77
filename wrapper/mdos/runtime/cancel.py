"""`cancel`: end a run for good."""

import os
import signal
from contextlib import closing, suppress

from mdos.record import events as ev
from mdos.record import runs
from mdos.record.errors import UsageError
from mdos.record.files import is_locked, locked
from mdos.record.journal import SavedJournal
from mdos.record.paths import Workspace
from mdos.record.state import State
from mdos.runtime.views import Views


def cancel(run_id: str, workspace: Workspace) -> State:
    """End a run for good, stopping its process if it has one. Its files stay as they are."""
    state, folder = runs.load(workspace, run_id), workspace.logs / run_id
    if is_locked(folder):
        if not state.opened.pid:
            raise UsageError(f"run {run_id} belongs to a Python program", fix="stop it there")
        with suppress(ProcessLookupError):
            os.kill(state.opened.pid, signal.SIGTERM)
    with locked(folder), closing(SavedJournal(workspace, run_id)) as journal:
        if journal.state.status in ("achieved", "not-achieved", "unverified"):
            raise UsageError(f"run {run_id} has already ended, {journal.state.status}")
        journal.listeners.append(Views(workspace, journal))
        journal.emit(ev.Ended("not-achieved", "Cancelled.", cancelled=True))
        return journal.state
