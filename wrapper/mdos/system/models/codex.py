"""`--model codex`: `codex exec` as the model."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from mdos.core.journal import Usage
from mdos.system.common import UsageError, write_atomic
from mdos.system.models.actions import read_text
from mdos.system.models.client import Client, ClientModel, Printed, instructions, transcript
from mdos.system.models.protocol import ProviderError, Reply, Request, WindowExceeded, strict_object
from mdos.system.models.watchdog import start_watchdog

CODEX = Client("codex", "Codex", "@openai/codex", "codex login")
EXEC = ("exec", "--json", "--ephemeral", "--skip-git-repo-check", '-capproval_policy="never"')
# What would let Codex act, or read, past the gate.
_FEATURES_OFF = frozenset(
    {"shell_tool", "view_image", "multi_agent", "multi_agent_v2", "goals", "hooks", "memories"}
    | {"apps", "plugins", "browser_use", "computer_use", "image_generation", "daemon_auto_start"}
    | {"code_mode", "code_mode_only", "sleep_tool", "tool_suggest", "request_permissions_tool"}
    | {"send_message_to_user_async", "config_tools", "unbounded_connection_retries"}
)
_NO_TOOLS = (
    *("--sandbox=read-only", "--ignore-rules", '-cweb_search="disabled"'),
    "-ctools.experimental_request_user_input.enabled=false",
    *("-cskills.include_instructions=false", "-cproject_doc_max_bytes=0"),
)
# A model's entry in Codex's catalogue gives it tools, whichever features are off.
_BARE_ENTRY: dict[str, Any] = {
    **dict.fromkeys(("apply_patch_tool_type", "tool_mode", "multi_agent_version")),
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


class CodexModel(ClientModel):
    client = CODEX

    def __init__(self, name: str, timeout: float) -> None:
        refuse_nesting()
        super().__init__(name, timeout)

    def complete(self, request: Request) -> Reply:
        flags = [*self._switches, *([f"--model={self._model}"] if self._model else [])]
        flags += [f"-cmodel_reasoning_effort={toml(request.effort)}"] if request.effort else []
        with start_watchdog("codex") as watchdog:
            for key, text in (
                ("model_instructions_file", instructions(request, "client/codex-actions")),
                ("model_catalog_json", self._catalogue),
            ):
                write_atomic(watchdog.folder / key, text)
                flags.append(f"-c{key}={toml(str(watchdog.folder / key))}")
            if request.tools:
                write_atomic(watchdog.folder / "schema.json", json.dumps(_actions_schema(request)))
                flags.append(f"--output-schema={watchdog.folder / 'schema.json'}")
            printed = self._run(watchdog, [*EXEC, *_NO_TOOLS, *flags, "-"], transcript(request))
        return self._read(printed, request)

    @cached_property
    def _switches(self) -> list[str]:
        """Flags that turn off this Codex's tools. It refuses a feature that it does not know."""
        listed = self._ask("features", "list").splitlines()
        off = [f"--disable={f}" for line in listed if (f := line.split(" ")[0]) in _FEATURES_OFF]
        try:
            names = [
                server["name"] for server in json.loads(self._ask("mcp", "list", "--json", *off))
            ]
        except (ValueError, KeyError, TypeError) as error:
            raise ProviderError("Codex's list of MCP servers is unreadable: upgrade it") from error
        servers = ",".join(f"{toml(name)}={{enabled=false}}" for name in names)
        return [*off, f"-cmcp_servers={{{servers}}}"]

    @cached_property
    def _catalogue(self) -> str:
        try:
            entries = json.loads(self._ask("debug", "models"))["models"]
            return json.dumps({"models": [entry | _BARE_ENTRY for entry in entries]})
        except (ValueError, KeyError, TypeError) as error:
            raise ProviderError("Codex's list of models is unreadable: upgrade it") from error

    def _ask(self, *arguments: str) -> str:
        with start_watchdog("codex") as watchdog:
            printed = self._run(watchdog, arguments)
        if printed.exit:
            raise ProviderError(self._complaint(printed))
        return printed.stdout

    def _read(self, printed: Printed, request: Request) -> Reply:
        """Codex does not hold a reply to its schema. One that spells no action stays text."""
        text, failure, began = "", "", False
        for event in printed.events():
            match event:
                case {"type": "turn.started"}:
                    began = True
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(s)}}:
                    text = s
                case {"type": "turn.failed", "error": {"message": str(problem)}}:
                    failure = problem
                case {"type": "turn.completed", "usage": dict(used)}:
                    return Reply(read_text(text, request.tools), usage_of(used))
        failure = failure or self._complaint(printed)
        if "context window" in failure or "exceeds the maximum length" in failure:
            raise WindowExceeded(failure)
        if is_signed_out(failure):
            raise ProviderError(CODEX.signed_out(failure))
        raise ProviderError(failure, maybe_billed=began)  # Codex has already made its own retries.


def refuse_nesting() -> None:
    if os.environ.get("CODEX_THREAD_ID"):
        fix = "pass --model host, and Codex does the steps itself"
        raise UsageError("`codex exec` cannot run inside Codex", fix=fix)


def is_signed_out(failure: str) -> bool:
    return "401 Unauthorized" in failure


def usage_of(used: Mapping[str, Any]) -> Usage:
    kinds = ("input", "output", "cached_input", "cache_write_input")
    return Usage(*(int(used.get(f"{kind}_tokens") or 0) for kind in kinds))


def toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _actions_schema(request: Request) -> dict[str, Any]:
    """Codex asks for a strict schema, which has no optional fields. So arguments are a string."""
    name = {"type": "string", "enum": [tool.name for tool in request.tools]}
    call = strict_object(name=name, arguments={"type": "string"})
    return strict_object(tool_calls={"type": "array", "items": call})
