"""All that differs between hosts."""

from dataclasses import dataclass
from typing import Literal

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "SubagentStart",
    "SubagentStop",
    "Stop",
)


@dataclass(frozen=True)
class Host:
    """`instructions` are the files of which it reads the first that has text, else the last.

    `turn_field` names a turn in a hook's input. A host that `wakes` is prompted again, and so
    stops again, when its work in the background ends.
    `failure_event` comes in place of PostToolUse for a tool that failed. A host that `asks` lets a
    hook put a command to the person; for another, its own rules must. `tools` gives each tool's
    kind, and one that is not listed counts for nothing unless it is an MCP server's.
    """

    name: str
    title: str
    hooks: str
    instructions: tuple[str, ...]
    skills: str
    turn_field: str
    tools: dict[str, Literal["shell", "write", "read"]]
    wakes: bool = False
    failure_event: str = ""
    asks: bool = False


CODEX = Host(
    "codex",
    "Codex",
    hooks=".codex/hooks.json",
    instructions=("AGENTS.override.md", "AGENTS.md"),
    skills=".agents/skills",
    turn_field="turn_id",
    tools={"Bash": "shell", "apply_patch": "write", "view_image": "read"},
)
CLAUDE = Host(
    "claude",
    "Claude Code",
    hooks=".claude/settings.json",
    instructions=(".claude/CLAUDE.md", "CLAUDE.md"),
    skills=".claude/skills",
    turn_field="prompt_id",
    tools={
        "Bash": "shell",
        **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "write"),
        **dict.fromkeys(("Read", "Grep", "Glob", "WebFetch", "WebSearch", "Agent"), "read"),
    },
    wakes=True,
    failure_event="PostToolUseFailure",
    asks=True,
)
HOSTS = {host.name: host for host in (CODEX, CLAUDE)}
