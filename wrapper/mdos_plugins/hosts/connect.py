"""`init --codex` and `--claude`: what a host reads in a project. The user's own parts stay."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mdos.api import Setup, UsageError, Workspace, markdown, render, starter, write_atomic
from mdos_plugins.hosts.consent import RULES_FILE, rules
from mdos_plugins.hosts.table import CLAUDE, CODEX, EVENTS, Host

BEGIN = "<!-- mdos: begin. `mdos init` rewrites this section. -->"
END = "<!-- mdos: end -->"
MARK = " -EPm mdos hook"
TIMEOUT_SECONDS = 120
_MAY_WRITE = "^(Bash|apply_patch|Write|Edit|MultiEdit|NotebookEdit|mcp__.*)$"
_MISSING = (
    "mdos: the hooks cannot start mdos, so turns are not tested and cannot be undone. "
    "Install it, then run: mdos approve --settings"
)


def connect(setup: Setup, hosts: Sequence[Host], commands: Iterable[str]) -> list[str]:
    """Add the hosts' files to a project, or bring them up to date. Returns what is left to do."""
    report = setup.report
    project, workspace = report.project, Workspace(report.workspace)
    launcher = (project / "agent").resolve()
    ours = launcher.is_file() and b"MDOS_PROGRAM" in launcher.read_bytes()
    program = "./agent" if ours else "mdos"
    section = guide(workspace, project, program)
    files: dict[Path, bytes] = {}
    links: dict[Path, Path] = {}
    for host in hosts:
        *others, last = (project / name for name in host.instructions)
        page = next((path for path in others if _read(path).strip()), last)
        files[page] = _with_section(page, section, _opening(host, page))
        files[project / host.hooks] = _with_hooks(host, project / host.hooks)
        files |= {} if host.asks else {project / RULES_FILE: rules(commands).encode()}
        links |= _skill_links(host, project / host.skills, workspace.skills)
    starter.check_room([*files, *links])
    for path, content in files.items():
        _save(report, path, content)
    for link, target in links.items():
        _link(report, link, target)
    advice = [line for host in hosts for line in _advice(host, program)]
    if any(
        place.is_relative_to(project) for place in (starter.source(), Path(sys.prefix).resolve())
    ):
        advice.append(
            "The hooks run outside any sandbox, and this mdos is in the project, where a host can "
            "change it. To rule that out, install mdos elsewhere and run its `init`."
        )
    return advice


def has_guide(host: Host, project: Path) -> bool:
    pages = (project / name for name in host.instructions)
    return any(page.is_file() and BEGIN.encode() in _read(page) for page in pages)


def guide(workspace: Workspace, project: Path, program: str) -> str:
    """How a host works through mdos."""
    names = ("workflows", "state", "logs")
    folders = {name: os.path.relpath(getattr(workspace, name), project) for name in names}
    return render("hooks/agents", program=program, **folders)


def _advice(host: Host, program: str) -> list[str]:
    if host is CLAUDE:
        return ["Start Claude Code here and trust the folder. /hooks then lists mdos's hooks."]
    return [
        "Start Codex here and trust the project. Until then it ignores the rules and the hooks.",
        "Type /hooks in Codex and trust mdos's hooks, also after an upgrade. Until then it skips "
        "those that are new or changed, silently.",
        f"Codex's sandbox denies all sockets. For a check that needs one, let Codex run "
        f"`{program} resume` outside the sandbox, or run that in your own terminal.",
    ]


def _opening(host: Host, page: Path) -> bytes:
    """Claude Code stops reading AGENTS.md once there is a CLAUDE.md, unless that imports it."""
    agents = _read(page.with_name("AGENTS.md"))
    theirs = re.sub(rb"(?s)<!-- mdos: begin.*<!-- mdos: end -->", b"", agents).strip()
    return b"@AGENTS.md\n" if host is CLAUDE and theirs and not os.path.lexists(page) else b""


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        fix = "make it a file that you can read, or move it away"
        raise UsageError(f"cannot read it: {error.strerror}", path=path, fix=fix) from error


def _with_section(path: Path, section: str, opening: bytes) -> bytes:
    old = _read(path) or opening
    if markdown.encoding_of(old).startswith(("utf-16", "utf-32")):
        raise UsageError("a host reads only UTF-8", path=path, fix="save it as UTF-8")
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    block = f"{BEGIN}\n{section}\n{END}".encode().replace(b"\n", newline)
    marks = list(re.finditer(rb"<!-- mdos: (begin|end)\b[^\n]*?-->", old))
    if not marks:
        return old + newline * (2 - old.endswith(b"\n") if old else 0) + block + newline
    if [mark[1] for mark in marks] != [b"begin", b"end"]:
        line = old.count(b"\n", 0, marks[0].start()) + 1
        fix = "delete that section and its `mdos:` comments, then run this again"
        raise UsageError("the mdos section's marks do not pair up", path=path, line=line, fix=fix)
    return old[: marks[0].start()] + block + old[marks[1].end() :]


def _with_hooks(host: Host, path: Path) -> bytes:
    """Codex keeps its trust by a hook's place, so ours go last and are updated where they stand."""
    old = _read(path)
    try:
        text = old.decode(json.detect_encoding(old))
        settings = json.loads(text if text.strip() else "{}")
        before = json.dumps(settings)
        for event in filter(None, [*EVENTS, host.failure_event]):
            _set_hook(settings.setdefault("hooks", {}).setdefault(event, []), host, event)
    except UnicodeError as error:
        raise UsageError("a host reads only UTF-8", path=path, fix="save it as UTF-8") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        problem = f"this is not {host.title}'s JSON: {getattr(error, 'msg', 'its shape is wrong')}"
        line, fix = getattr(error, "lineno", 0), "correct it, or move it away"
        raise UsageError(problem, path=path, line=line, fix=fix) from error
    if json.dumps(settings) == before and json.detect_encoding(old) == "utf-8":
        return old
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def _set_hook(groups: list[Any], host: Host, event: str) -> None:
    ours = {"type": "command", "command": command(host, event), "timeout": TIMEOUT_SECONDS}
    if not any(_is_ours(hook) for group in groups for hook in group.get("hooks", ())):
        groups.append({"hooks": [ours]})
    for group in groups:
        found = [hook for hook in group.get("hooks", ()) if _is_ours(hook)]
        for hook in found:
            hook.update(ours)
        if event == "PreToolUse" and found and found == group["hooks"]:
            group["matcher"] = _MAY_WRITE


def command(host: Host, event: str) -> str:
    """It names no path of one machine, nor the launcher, which a host can rewrite."""
    note = "${XDG_STATE_HOME:-$HOME/.local/state}/mdos/python"
    otherwise = "echo '{}'"
    if event == "SessionStart":
        said = shlex.quote(json.dumps({"systemMessage": _MISSING}))
        otherwise = f"""grep -q '"source": *"compact"' || echo {said}"""
    return (
        f'export MDOS_HOST_PID=$PPID; p=$(cat "{note}" 2>/dev/null); '
        f'if [ -x "$p" ]; then "$p" -EPm mdos hook {host.name}; else mdos hook {host.name}; fi '
        f"|| {otherwise}"
    )


def _is_ours(hook: Any) -> bool:
    return MARK in str(hook.get("command"))


def _save(report: starter.Report, path: Path, content: bytes) -> None:
    if _read(path) == content:
        return report.kept.append(report.name(path))
    existed = path.exists()
    write_atomic(path.resolve(), content)  # AGENTS.md is often a link
    return (report.updated if existed else report.created).append(report.name(path))


def _skill_links(host: Host, folder: Path, skills: Path) -> dict[Path, Path]:
    """One link to the whole folder where that can be, so that a new skill shows at once.

    Claude Code looks only one level down, so beside the user's own skills each gets a link.
    """
    if folder.resolve() == skills.resolve():
        return {folder: skills}
    if host is CODEX:
        return {folder / "mdos": skills}
    if not os.path.lexists(folder):
        return {folder: skills}
    return {folder / page.parent.name: page.parent for page in sorted(skills.glob("*/SKILL.md"))}


def _link(report: starter.Report, link: Path, target: Path) -> None:
    if os.path.lexists(link):
        return report.kept.append(report.name(link))
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(target, link.parent.resolve()))
    return report.created.append(report.name(link))
