"""The tools of the MCP servers in TOOLS.md. A server runs outside the sandbox, but not the gate."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from mdos.api import Action, Refused, Ruling, Run, Tool, models, one_line, sandbox, tools
from mdos_plugins.mcp.link import Link, require_sdk
from mdos_plugins.mcp.schema import usable
from mdos_plugins.web.search import standing

_PATH_KEYS = re.compile(r"(?i).*(path|file|filename|dir|directory)s?|source|destination")


def offer_tools(run: Run, limits: list[Sequence[str]]) -> Iterator[Tool]:
    """Start the servers within `limits`. One that fails costs its tools, and a warning."""
    for name, server in run.settings.mcp.items():
        if any(name not in {tool.partition("__")[0] for tool in names} for names in limits):
            continue
        require_sdk()
        link = Link(server, run.project, run.sandbox.temp)
        run.on_close(link.close)
        try:
            # In one order, since a provider's cache and signed reasoning depend on it.
            offers = sorted(link.start(), key=itemgetter("name"))
        except Refused as refusal:
            run.note(f"MCP server `{name}`: {refusal}", "warning")
            continue
        for offer in offers:
            if schema := usable(offer["inputSchema"]):
                yield ServerTool(name, offer | {"inputSchema": schema}, link, run)
            else:
                problem = f"its tool {offer['name']} has an unusable schema"
                run.note(f"MCP server `{name}`: {problem}", "warning")


class ServerTool:
    def __init__(self, server: str, offer: dict[str, Any], link: Link, run: Run) -> None:
        self.server, self.link, self._run = server, link, run
        self.name, self.hints = offer["name"], offer.get("annotations", {})
        self.reads = self.hints.get("readOnlyHint", False)
        name = re.sub(r"(?a)[^\w-]", "_", f"{server}__{self.name}")[:64]
        self.spec = models.ToolSpec(name, offer.get("description", "")[:1024], offer["inputSchema"])

    def rule(self, action: Action) -> Ruling:
        for path in () if self.reads else _paths(action):
            if self._run.files.protected.kind_of(str(self._locate(path))):
                raise Refused(f"no server may change {path}")
        ruling = standing(self._run.settings, self.spec.name, self.server)
        if ruling is None:
            reason = "it may change things that cannot be undone"
            ruling = Ruling() if self._is_undoable(action) else Ruling("ask", reason)
        given = one_line(json.dumps(action.arguments, ensure_ascii=False), 1000)
        reason = f"{ruling.reason}. Its arguments: {given}"
        ruling = replace(ruling, reason=reason, rules=(self.spec.name,))
        return replace(ruling, unfenced=True, unrecorded=True)

    def run(self, action: Action, grants: sandbox.Grants) -> sandbox.Finished:
        if not self._is_undoable(action):
            note = f"`{one_line(action.label, 100)}` ran outside the sandbox"
            self._run.note(note, "irreversible")
        return tools.finished(*self.link.call(self.name, action.arguments))

    def _is_undoable(self, action: Action) -> bool:
        """Whether it only reads, or as far as can be seen changes only files of the project."""
        if self.reads:
            return True
        server, paths = self.link.server, _paths(action)
        if server.url or not paths or self.hints.get("openWorldHint"):
            return False
        if not all(map(os.path.isabs, paths)):
            # A server reads a relative path from a folder on its command line, or means no file.
            folders = [word for word in server.command[1:] if os.path.isdir(self._locate(word))]
            if not folders:
                return False
            paths += folders
        return all(self._locate(path).is_relative_to(self._run.project) for path in paths)

    def _locate(self, path: str) -> Path:
        whole = self._run.project / os.path.expanduser(path.replace("\0", ""))
        return Path(os.path.realpath(whole))


def _paths(action: Action) -> list[str]:
    named = (value for key, value in action.arguments.items() if _PATH_KEYS.fullmatch(key))
    items = (item for value in named for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, str)]
