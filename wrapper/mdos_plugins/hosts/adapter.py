"""Answers a host's hook: its JSON in, a typed call, and JSON out. No failure stops the host.

The hooks around each tool run often, so whatever the others need is imported only for them.
"""

import json
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from mdos.api import MdosError, common, digest
from mdos_plugins.hosts import call as calls
from mdos_plugins.hosts import caller, consent, context, tools
from mdos_plugins.hosts.call import Call, Reply, Unreadable, text_in
from mdos_plugins.hosts.table import CODEX, EVENTS, HOSTS
from mdos_plugins.hosts.threads import Thread
from mdos_plugins.hosts.timeline import Timeline

MOST_BYTES = 10_000_000
MOST_UNPAIRED = 50
_BETWEEN_TOOLS = {
    "SessionStart": "mdos_plugins.hosts.session:start",
    "UserPromptSubmit": "mdos_plugins.hosts.prompt:submit",
    "Stop": "mdos_plugins.hosts.stop:stop",
    "SubagentStop": "mdos_plugins.hosts.stop:subagent_stop",
}
_SESSION = re.compile(rb'"session_id": *"([\w-]+)"')


def main(arguments: Sequence[str]) -> None:
    """`mdos hook [HOST] [plugin]`. With no name, the host is Codex."""
    given, answer = b"", {}
    try:
        name = arguments[0] if arguments else CODEX.name
        if name not in HOSTS:
            raise MdosError(f"there is no host `{name}`, only {' and '.join(HOSTS)}")
        with _deadline():
            given = sys.stdin.buffer.read(MOST_BYTES + 1)
            # The run that started a worker holds the project, and judges the work.
            if not common.inside_worker():
                answer = _answer(Call(HOSTS[name], _read(given), "plugin" in arguments[1:]))
    except Unreadable as error:
        print(f"mdos: the hook did nothing: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        answer = _failure(f"it was stopped, or took over {calls.SECONDS} seconds", given)
    except Exception as error:  # A host takes exit 2 as a block, so no failure may escape.
        cause = str(error) if isinstance(error, MdosError | OSError) else repr(error)
        answer = _failure(cause, given)
    print(json.dumps(answer))


@contextmanager
def _deadline() -> Iterator[None]:
    """Interrupt the work as Ctrl-C would, and then whatever is slow to tidy up after it."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, calls.SECONDS, 15)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _failure(cause: str, given: bytes) -> dict[str, Any]:
    """The next hook is likely to fail in the same way, so a session is told once."""
    said = f"mdos: the hook did nothing: {cause}"
    print(said, file=sys.stderr)
    if session := _SESSION.search(given[:4096]):
        with suppress(OSError):
            said = Thread(session[1].decode()).once(said)
    return {"systemMessage": said} if said else {}


def _read(data: bytes) -> dict[str, Any]:
    if len(data) > MOST_BYTES:
        raise MdosError(f"its input is over the limit of {MOST_BYTES // 1_000_000} MB")
    try:
        event = json.loads(data.decode(json.detect_encoding(data), errors="replace"))
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"its input is not JSON: {error}") from error
    if not isinstance(event, dict) or not text_in(event, "hook_event_name"):
        raise Unreadable("its input has no `hook_event_name`")
    return event | {"cwd": text_in(event, "cwd") or os.getcwd()}


def _answer(call: Call) -> dict[str, Any]:
    """An event or a field that mdos does not know is passed over."""
    if call.name not in (*EVENTS, call.host.failure_event):
        return {}
    is_tool = call.name in ("PreToolUse", "PostToolUse", call.host.failure_event)
    if not (is_tool or isinstance(call.event.get("session_id"), str)):
        raise Unreadable(f"the {call.name} event has no `session_id`")
    use, here = tools.use_in(call) if is_tool else None, call.locate()
    answer: dict[str, Any] = {}
    if call.name == "PreToolUse" and use and use.kind == "shell":
        answer = consent.decision(call, use.text, in_project=here is not None)
    places = tools.projects(call, use, here) if use else list(filter(None, [here]))
    if not call.thread.id or not (places or call.thread.turns) or _is_repeat(call):
        return answer
    reply = Reply()
    if not is_tool:
        _between_tools(call, here, reply)
    elif use:
        try:
            tools.around(call, use, places)
        except (MdosError, OSError):
            if not answer:  # A failure must not let consent through.
                raise
    return answer or _written(call, reply)


def _between_tools(call: Call, here: Timeline | None, reply: Reply) -> None:
    agent = call.text("agent_id")
    if call.name == "SubagentStart":
        return tools.note_agent(call.thread, agent)
    if agent and call.name != "SubagentStop":
        return None
    import pkgutil
    import shutil

    for variable in (caller.CODEX, caller.CLAUDE):  # A hook is no command of the host's.
        os.environ.pop(variable, None)
    os.environ.setdefault("MDOS_PROGRAM", "mdos" if shutil.which("mdos") else "./agent")
    pkgutil.resolve_name(_BETWEEN_TOOLS[call.name])(call, here, reply)
    return None


def _is_repeat(call: Call) -> bool:
    """With both the plug-in and the project's hooks, the first to bring an event answers it."""
    event = digest(json.dumps(call.event, sort_keys=True))
    twin = f"{event} {not call.by_plugin}"
    with call.thread.noting() as notes:
        if not call.by_plugin:
            notes.project_hooks = call.pid
        if twin in notes.unpaired:
            notes.unpaired.remove(twin)
            return True
        notes.unpaired = [*notes.unpaired[-MOST_UNPAIRED:], f"{event} {call.by_plugin}"]
    return False


def _written(call: Call, reply: Reply) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    if reply.back:
        answer |= {"decision": "block", "reason": "\n\n".join(reply.back)}
    if call.name in context.EVENTS and not call.text("agent_id"):
        text = context.next_piece(call.thread, reply.context)
        if text:
            answer["hookSpecificOutput"] = {"hookEventName": call.name, "additionalContext": text}
    if shown := "\n".join(f"mdos: {line}" for line in reply.shown if line):
        answer["systemMessage"] = shown
    return answer
