"""Persist: the files that show a run, rewritten as it goes, and what its end leaves behind."""

import json
import time

from mdos.cli.views import last_run, receipt, task_state
from mdos.cli.views.wording import objective, verdict
from mdos.core.journal import Journal, State
from mdos.core.journal import events as ev
from mdos.core.plugins.loading import plugins
from mdos.core.run import Run
from mdos.system.common import Workspace, write_atomic
from mdos.system.common.phrases import one_line
from mdos.workspace.memory import after_run, log_line, suggestions

REWRITE_SECONDS = 0.2
"""Actions that come quicker than this do not each rewrite TASK_STATE.json."""


class Views:
    """A journal's listener. The views are never read back."""

    def __init__(self, workspace: Workspace, journal: Journal) -> None:
        self.workspace, self.journal = workspace, journal
        self._written = 0.0

    def __call__(self, event: ev.Event, state: State) -> None:
        match event:
            case ev.Decided():
                answer = "approved" if event.allowed else "denied"
                self._log(f"{answer}: {one_line(event.approval.subject, 160)}")
            case ev.Ended():
                self._log(f"{verdict(state)}: {objective(state)} ({one_line(event.message, 160)})")
                self._write_all(state)
            case ev.Undone() | ev.Redone():
                self._log(f"{'undone' if state.footprint.undone else 'redone'}: {objective(state)}")
                self._write_all(state)
            case ev.Branched():
                self._write_all(state)
            case ev.StepStarted():
                self._write_state(state)
            case ev.ActionFinished() if time.monotonic() - self._written >= REWRITE_SECONDS:
                self._write_state(state)

    def _log(self, text: str) -> None:
        log_line(self.workspace, self.journal.state.run, self.journal.scrub(text))

    def _write_state(self, state: State, *, final: bool = False) -> None:
        if state.started.parent:
            return
        self._written = time.monotonic()
        text = json.dumps(task_state(state), indent=2 if final else None) + "\n"
        write_atomic(self.workspace.state / "TASK_STATE.json", self.journal.scrub(text))

    def _write_all(self, state: State) -> None:
        scrub = self.journal.scrub
        write_atomic(self.workspace.logs / state.run / "receipt.md", scrub(receipt(state)))
        self._write_state(state, final=True)
        if not state.started.parent:
            write_atomic(self.workspace.state / "LAST_RUN.md", scrub(last_run(state)))


def end(run: Run, ended: ev.Ended, *, teaches: bool) -> None:
    """Record how the run ended. If it `teaches`, memory takes what it showed."""
    if ended.status == "interrupted":
        run.journal.reload()
    run.gate.end_background()
    hints = suggestions(run.workspace, run.state, ended) if teaches else []
    run.journal.emit(*_left_in_tmp(run), *hints, ended, sync=True)
    if teaches:
        after_run(run.workspace, run.state)


def where_kept(run: Run) -> list[ev.Event]:
    """In a calling agent's sandbox the state folder is always read-only, which needs no word."""
    safe, vault = run.workspace.vaults[0], run.workspace.vault
    if vault == safe or plugins().caller():
        return []
    text = f"{safe} cannot be written, so snapshots and the journal are kept in {vault}."
    return [ev.Noted("warning", text)]


def _left_in_tmp(run: Run) -> list[ev.Event]:
    """A result that the task wants in /tmp passes its checks there, and is then deleted."""
    tmp, task = run.sandbox.tmp, run.state.started.task
    prose = "" if any(step.blocks for step in task.steps) else task.brief
    paths = tmp.made([prose, *(check.command for check in task.checks)]) if tmp else []
    text = (
        f"The sandbox's own /tmp is deleted now, and with it {', '.join(paths)}. "
        "To keep what a run writes there, add `writable: [/tmp]` to TOOLS.md."
    )
    return [ev.Noted("warning", text)] if paths else []
