"""What a turn still has under way when its host stops: subagents, and commands left running."""

import os
import subprocess
from collections.abc import Callable, Collection
from dataclasses import replace

from mdos_plugins.hosts.call import Call, text_in
from mdos_plugins.hosts.threads import Thread, Turn
from mdos_plugins.hosts.timeline import Window
from mdos_plugins.hosts.turns import timeline_of


def has_agents(call: Call) -> bool:
    """Whether a subagent is at work. Where the host lists its tasks, that list is the truth."""
    tasks = _tasks(call)
    if tasks is None:
        return bool(call.thread.notes.agents)
    return any(text_in(task, "type") in ("subagent", "workflow") for task in tasks)


def close_windows(turn: Turn, stays: Callable[[Window], bool]) -> list[Window]:
    """Look at the project, and close the turn's windows. Returns those that stay open."""
    with timeline_of(turn).look() as windows:
        kept = [w for w in windows if w.thread == turn.thread and stays(w)]
        windows[:] = [w for w in windows if w.thread != turn.thread or w in kept]
    return kept


def is_under_way(call: Call, turn: Turn) -> bool:
    """At a stop: close the windows of what is over, and say whether anything is not."""
    agents, tasks = has_agents(call), _tasks(call)

    def goes_on(window: Window) -> bool:
        if window.agent and agents and not window.task:
            return True
        if tasks is None:
            return window.paths is None and _has_process(call.pid, window.command)
        if window.task and not any(_is_task(task, window) for task in tasks):
            _note_end(call.thread, window.use)
            return False
        return bool(window.task)

    return bool(close_windows(turn, goes_on)) or agents


def end_tasks(thread: Thread, uses: Collection[str]) -> None:
    """The host says that what these uses left in the background has ended."""
    for turn in thread.turns:
        if os.path.isdir(turn.project):
            close_windows(turn, lambda window: window.use not in uses)
    for use in uses:
        _note_end(thread, use)


def _note_end(thread: Thread, use_id: str) -> None:
    """A command in the background has no hook after it."""
    for use in thread.uses():
        if use.id == use_id:
            thread.record(replace(use, over=True))


def _tasks(call: Call) -> list[object] | None:
    tasks = call.event.get("background_tasks")
    return tasks if isinstance(tasks, list) else None


def _is_task(task: object, window: Window) -> bool:
    if window.task != window.use:
        return text_in(task, "id") == window.task
    return text_in(task, "type") == "shell"  # The host did not say which it became.


def _has_process(host: int, command: str) -> bool:
    """Codex has no hook after a command that it left running, nor after one that it refused."""
    try:
        listed = subprocess.run(["ps", "-Aww", "-o", "ppid=,args="], capture_output=True)
    except OSError:
        return False
    rows = (
        row.strip().partition(" ") for row in listed.stdout.decode(errors="replace").split("\n")
    )
    children = (words for parent, _, words in rows if parent == str(host))
    return any(f"c {command}" in words or words.strip().startswith(command) for words in children)
