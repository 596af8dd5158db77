"""`cancel`: end a run for good."""

import os
import signal
from contextlib import suppress

from mdos.record import events as ev
from mdos.record import runs
from mdos.record.errors import UsageError
from mdos.record.files import is_locked, locked
from mdos.record.state import State
from mdos.runtime import control
from mdos.runtime.options import Options


def cancel(run_id: str, options: Options) -> State:
    """End a run for good, stopping its process if it has one. Its files stay as they are."""
    workspace = options.workspace
    state, folder = runs.load(workspace, run_id), workspace.logs / run_id
    if is_locked(folder):
        if not state.opened.pid:
            raise UsageError(f"run {run_id} belongs to a Python program", fix="stop it there")
        with suppress(ProcessLookupError):
            os.kill(state.opened.pid, signal.SIGTERM)
        with locked(folder):
            pass
    with control.taken_up(run_id, options) as run:
        if run.state.status in ("achieved", "not-achieved", "unverified"):
            raise UsageError(f"run {run_id} has already ended, {run.state.status}")
        if run.state.open_action:
            run.gate.recover()
        run.emit(ev.Ended("not-achieved", "Cancelled.", cancelled=True))
        return run.state
