"""`doctor`'s row for each host: whether its hooks would run here, and when they last did."""

import json
import os
import shutil
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdos.api import Cli, UsageError, program
from mdos_plugins.hosts import accepted, connect
from mdos_plugins.hosts.table import CLAUDE, CODEX, Host
from mdos_plugins.hosts.timeline import Timeline


@dataclass(frozen=True)
class Source:
    """The plug-in, or the project's hooks. Its `obstacle` keeps it from running, until `fix`."""

    name: str
    obstacle: str = ""
    fix: str = ""


def rows(cli: Cli) -> dict[str, tuple[str, str, str]]:
    try:
        timeline = Timeline(cli.workspace, cli.project)
    except UsageError:  # The workspace's own row says so.
        return {}
    return {
        CLAUDE.title: _row(CLAUDE, _claude_sources(timeline.project), timeline),
        CODEX.title: _row(CODEX, _codex_sources(timeline.project), timeline),
    }


def _row(host: Host, sources: list[Source], timeline: Timeline) -> tuple[str, str, str]:
    last = "they have not run here"
    with suppress(OSError):
        ran = time.localtime((timeline.folder / host.name).stat().st_mtime)
        last = time.strftime("they last ran here at %Y-%m-%d %H:%M", ran)
    if not sources:
        return f"no hooks are set up; {last}", "ok", ""
    source = min(sources, key=lambda one: bool(one.obstacle))
    accept = f"run `{program()} approve --settings`"
    if source.obstacle:
        return (
            f"{source.name} would not run as they should: {source.obstacle}; {last}",
            "warn",
            source.fix,
        )
    if not _can_start_mdos():
        return f"{source.name} would not find mdos; {last}", "warn", accept
    if accepted.reminder(timeline.workspace):
        return f"{source.name} would run, but TOOLS.md is not accepted; {last}", "warn", accept
    return f"{source.name} would run; {last}", "ok", ""


def _can_start_mdos() -> bool:
    with suppress(OSError):
        if os.access(accepted.python_note().read_bytes().strip(), os.X_OK):
            return True
    return shutil.which("mdos") is not None


def _claude_sources(project: Path) -> list[Source]:
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    files = [
        home / "settings.json",
        project / CLAUDE.hooks,
        project / ".claude/settings.local.json",
    ]
    plugins: dict[str, Any] = {}
    is_off = False
    for settings in (_read(file, json.loads) for file in files):
        plugins |= _table(settings, "enabledPlugins")
        is_off = settings.get("disableAllHooks", is_off)
    sources = []
    if any(name.startswith("mdos@") and enabled for name, enabled in plugins.items()):
        sources.append(Source("the plug-in's hooks"))
    if own := _project_source(CLAUDE, project):
        if Path.cwd() != project and Path.cwd().is_relative_to(project):
            fix = f"start it in {project}, or install the plug-in"
            own = Source(own.name, "Claude Code does not read them from a subfolder", fix)
        sources.append(own)
    if is_off:
        return [Source(s.name, "`disableAllHooks` is set", "remove that setting") for s in sources]
    return sources


def _codex_sources(project: Path) -> list[Source]:
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    config = _read(home / "config.toml", tomllib.loads)

    def with_trust(source: Source, key: str) -> Source:
        states = _table(config, "hooks", "state")
        if _table(config, "features").get("hooks") is False:
            return Source(source.name, "`features.hooks` is off", "remove that from config.toml")
        if any(n.startswith(key) and _table(states, n).get("trusted_hash") for n in states):
            return source
        return Source(source.name, "Codex does not trust them", "trust them in Codex's /hooks")

    sources = []
    for name in _table(config, "plugins"):
        if name.startswith("mdos@") and _table(config, "plugins", name).get("enabled"):
            sources.append(with_trust(Source("the plug-in's hooks"), f"{name}:"))
    if own := _project_source(CODEX, project):
        files = {
            str(place / CODEX.hooks) for place in (project, accepted.in_main_checkout(project))
        }
        sources += [with_trust(own, f"{file}:") for file in files]
    return sources


def _project_source(host: Host, project: Path) -> Source | None:
    name, hooks = "the project's hooks", json.dumps(_read(project / host.hooks, json.loads))
    if json.dumps(connect.command(host, "Stop")) in hooks:
        return Source(name)
    if connect.MARK in hooks:
        return Source(name, "they are out of date", f"run `{program()} init --{host.name}`")
    return None


def _read(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """A host passes over settings that it cannot read."""
    with suppress(OSError, ValueError):
        return _table(parse(path.read_text("utf-8-sig")))
    return {}


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
