"""Which host, if any, started this process. Every command asks, so the rest loads only for one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mdos.api import Workspace, common

if TYPE_CHECKING:
    from mdos.api import Change, State, events

CODEX, CLAUDE = "CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID"


def host_thread() -> str:
    """The conversation whose command this is. Claude Code is a host only where it has the hooks."""
    if thread := os.environ.get(CODEX):
        return thread
    if not (thread := os.environ.get(CLAUDE)):
        return ""
    from mdos_plugins.hosts.threads import Thread

    return thread if Thread(thread).folder.is_dir() else ""


def check_command(arguments: Sequence[str]) -> None:
    if os.environ.get(CODEX):
        from mdos_plugins.hosts.consent import require_spelling

        require_spelling(arguments)


def settle_turns(workspace: Workspace, project: Path, every: bool) -> list[str]:
    """Make runs of the turns whose host died, or of `every` turn that has not ended."""
    if not any(common.user_state().glob("turns/*.json")) or host_thread() or common.inside_worker():
        return []
    from mdos_plugins.hosts.closing import settle

    return settle(workspace, project, every=every)


def changed_by_others(
    workspace: Workspace, project: Path, state: "State", past: "Sequence[events.Event]"
) -> "list[Change] | None":
    """While a run's step is held by a host with hooks, only its own tools do that step's work."""
    if not state.opened.thread:
        return None
    from mdos_plugins.hosts import turns
    from mdos_plugins.hosts.timeline import Timeline

    if turns.TURN.get(state):
        return None
    threads = {state.opened.thread, host_thread()} - {""}
    return turns.by_others(Timeline(workspace, project), past, threads)
