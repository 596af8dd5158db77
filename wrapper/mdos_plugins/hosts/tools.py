"""The hooks around a host's tool: they record its use, and open and close its window."""

import os
import re
from dataclasses import replace
from pathlib import Path

from mdos.api import Workspace, digest
from mdos_plugins.hosts.call import Call, Unreadable, scrubbed, text_in
from mdos_plugins.hosts.threads import Thread, Use
from mdos_plugins.hosts.timeline import Timeline, Window

MOST_CHARACTERS = 24_000
_PATCHED = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$")


def use_in(call: Call) -> Use | None:
    """None for a tool that counts for nothing."""
    host, tool, given = call.host, call.text("tool_name") or "Bash", call.event.get("tool_input")
    kind, command = host.tools.get(tool), text_in(given, "command")
    if kind is None and not tool.startswith("mcp__"):
        return None
    if kind == "shell" and not command:
        raise Unreadable(f"the {call.name} event has no `tool_input.command`")
    named = [text_in(given, key) for key in ("file_path", "notebook_path", "path")]
    patched = [path.strip() for path in _PATCHED.findall(command)] if kind == "write" else []
    output = "\n".join(_texts([call.event.get("tool_response"), call.event.get("error")]))
    return Use(
        call.text("parent_tool_use_id") or call.text("tool_use_id") or digest(tool, command),
        kind or "other",
        command if kind == "shell" else tool,
        call.text("cwd"),
        [*filter(None, named), *patched],
        "" if kind == "write" else output,
        call.name != host.failure_event if host.failure_event else None,
        over=call.name != "PreToolUse" and not _task(call),
    )


def projects(call: Call, use: Use, here: Timeline | None) -> list[Timeline]:
    """Where the tool works: in the host's folder, and wherever it names a file to write."""
    named = use.paths if use.kind == "write" else []
    folders = {os.path.dirname(path) or "." for path in named}
    return list(dict.fromkeys(filter(None, [here, *map(call.locate, sorted(folders))])))


def around(call: Call, use: Use, places: list[Timeline]) -> None:
    """A command may go anywhere, so it has a window in each project of the turn."""
    thread, agent = call.thread, call.text("agent_id")
    text, output = scrubbed([use.text, use.output], Path(use.cwd), MOST_CHARACTERS)
    use = replace(use, text=text, output=output)
    thread.record(use)
    note_agent(thread, agent)
    if use.kind == "read":
        return
    for timeline in places:
        if not thread.turn_in(timeline.project):
            call.begin(timeline)
    for turn in thread.turns:
        project = Path(turn.project)
        if project.is_dir():
            start = text.strip().partition("\n")[0][:40]
            window = Window(use.id, thread.id, use.at, _named(use, project), agent, command=start)
            _move(call, Timeline(Workspace(Path(turn.workspace)), project), window)


def note_agent(thread: Thread, agent: str) -> None:
    if agent and agent not in thread.notes.agents:
        with thread.noting() as notes:
            notes.agents.append(agent)


def _move(call: Call, timeline: Timeline, window: Window) -> None:
    """Open the window before its tool, and close it after, unless that goes on as a task."""
    is_before = call.name == "PreToolUse"
    with timeline.look(None if is_before else window) as windows:
        windows[:] = [w for w in windows if (w.thread, w.use) != (window.thread, window.use)]
        if is_before:
            windows.append(window)
        elif task := _task(call):
            windows.append(replace(window, task=task))


def _task(call: Call) -> str:
    """The host's name for a command that it has left running in the background."""
    given = call.event.get("tool_input")
    asked = isinstance(given, dict) and given.get("run_in_background") and "command" in given
    named = text_in(call.event.get("tool_response"), "backgroundTaskId")
    return named or (call.text("tool_use_id") if asked else "")


def _named(use: Use, project: Path) -> list[str] | None:
    """Each path as it is, and with any link at its end followed. None if anything may change."""
    if use.kind != "write" or not use.paths:
        return None
    paths = [Path(use.cwd, path) for path in use.paths]
    real = [found for p in paths for found in (p.parent.resolve() / p.name, p.resolve())]
    return [str(path.relative_to(project)) for path in real if path.is_relative_to(project)]


def _texts(value: object) -> list[str]:
    """All the text in a tool's result, whatever its shape."""
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [text for part in parts for text in _texts(part)]
    return [value] if isinstance(value, str) and value else []
