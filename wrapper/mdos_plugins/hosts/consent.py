"""Consent is the person's: a host must ask them before a command that gives it.

In Claude Code a hook has them asked. Codex's rules see only a plain command's leading words, so
the rules name one spelling, mdos refuses any other order of words, and a hook refuses shell syntax
that hides them from the rules. A plug-in cannot bring rules, so without the project's own its hook
refuses such a command altogether.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from mdos.api import UsageError, program
from mdos_plugins.hosts.call import Call

PROGRAMS = ("agent", "mdos")
FLAGS = ("--yes", "--budget")
ALLOW = ("resume", "--may-change")
RULES_FILE = ".codex/rules/mdos.rules"
_VALUED = ("--budget", "--may-change")

_WORD = r"""(?:[\w@%+=:,./-]|'[^']*'|"[^"\\$`]*")+"""
_PLAIN = rf"(?:cd +{_WORD} *&& *)?(?:[\w./-]*/)?(?:{'|'.join(PROGRAMS)})(?: +{_WORD})*"


def rules(commands: Iterable[str]) -> str:
    """The rules file. A running Codex also matches a path by its last part."""
    programs = ["./agent", *PROGRAMS]
    why = "This gives mdos your consent: an approval, a change to its files, or money."
    return "# Format 1. `mdos init --codex` rewrites this file: keep your rules in another.\n" + (
        "".join(
            f"prefix_rule(\n    pattern = {json.dumps(pattern)},\n"
            f'    decision = "prompt",\n    justification = "{why}",\n)\n'
            for pattern in (
                [programs, "approve"],
                [programs, sorted(commands), FLAGS],
                [programs, *ALLOW],
            )
        )
    )


def require_spelling(arguments: Sequence[str]) -> None:
    """Inside Codex, refuse consent in a spelling about which Codex did not ask."""
    if not os.environ.get("CODEX_THREAD_ID") or not (start := _leading_words(arguments)):
        return
    called = os.environ.get("MDOS_PROGRAM") or sys.argv[0]
    known = os.path.basename(called) in PROGRAMS
    if known and list(arguments[: len(start)]) == start:
        return
    rest = [part for word in arguments for part in _split_flag(word)]
    at = next((n for n in range(len(rest)) if rest[n:][: len(start) - 1] == start[1:]), 0)
    del rest[at : at + len(start) - 1]
    rest.remove(start[0])
    name = program() if known else "mdos"
    raise UsageError(
        "this gives the person's consent, and Codex asks them only about one spelling",
        fix=f"run exactly `{shlex.join([name, *start, *rest])}`",
    )


def decision(call: Call, script: str, *, in_project: bool) -> dict[str, Any]:
    """A hook's answer before a command. Outside a project, `agent` is some other program."""
    if not (in_project or "mdos" in script) or not gives_consent(script):
        return {}
    if call.host.asks:
        verdict, reason = "ask", "hooks/consent"
    elif call.by_plugin and not _has_rules(call):
        verdict, reason = "deny", "hooks/no-rules"
    elif hides_consent(script):
        verdict, reason = "deny", "hooks/plain"
    else:
        return {}
    from mdos.api import render

    fields = {"permissionDecision": verdict, "permissionDecisionReason": render(reason)}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}


def _has_rules(call: Call) -> bool:
    """Codex reads a project's rules where it runs that project's hooks."""
    folders = (call.folder, *call.folder.parents)
    is_there = any((folder / RULES_FILE).is_file() for folder in folders)
    return is_there and call.thread.notes.project_hooks == call.pid


def gives_consent(script: str) -> bool:
    """Whether a shell command has mdos approve, spend or allow something, in any spelling."""
    if not any(word in script for word in ("approve", *FLAGS, ALLOW[1])):
        return False
    from mdos.api import shell

    return any(_leading_words(arguments) for _, arguments in shell.own.own_calls(script))


def hides_consent(script: str) -> bool:
    """Whether it does so in syntax that Codex's rules do not look into."""
    return gives_consent(script) and not re.fullmatch(_PLAIN, script.strip())


def _split_flag(word: str) -> list[str]:
    return word.split("=", 1) if word.partition("=")[0] in _VALUED else [word]


def _leading_words(arguments: Sequence[str]) -> list[str]:
    """The words with which these arguments must start, or none if they give no consent."""
    words = [part for word in arguments for part in _split_flag(word)]
    names = (
        word
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-") and before not in ("--workspace", "--project", *_VALUED)
    )
    name = next(names, "")
    if name == "approve":
        return [name]
    flags = (*FLAGS, ALLOW[1]) if name == ALLOW[0] else FLAGS
    at = next((n for n, word in enumerate(words) if word in flags), None)
    if at is None or not name:
        return []
    return [name, *words[at : at + (2 if words[at] in _VALUED else 1)]]
