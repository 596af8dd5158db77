"""`--model claude`: `claude --print` as the model."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar

from mdos.core.journal import Usage
from mdos.system.common import write_atomic
from mdos.system.models.actions import read_text
from mdos.system.models.client import Client, ClientModel, Printed, instructions, transcript
from mdos.system.models.protocol import ProviderError, Reply, Request, WindowExceeded
from mdos.system.models.watchdog import start_watchdog
from mdos.workspace.config import load_keys


def _api_variables() -> set[str]:
    """What is set for mdos's own calls to Anthropic. `claude --print` would bill that key.

    A gateway that the person exports is how their own Claude Code connects, so it keeps its key.
    """
    names = {
        name
        for name, value in load_keys().items()
        if name.startswith("ANTHROPIC_") and os.environ.get(name) == value
    }
    if "ANTHROPIC_BASE_URL" in names or not os.environ.get("ANTHROPIC_BASE_URL"):
        names.add("ANTHROPIC_API_KEY")
    return names


CLAUDE = Client(
    "claude", "Claude Code", "@anthropic-ai/claude-code", "claude auth login", _api_variables
)
PRINT = ("--print", "--output-format=stream-json", "--verbose", "--no-session-persistence")
_NO_TOOLS = ("--tools=", "--safe-mode", "--strict-mcp-config", "--disable-slash-commands")


class ClaudeModel(ClientModel):
    client = CLAUDE
    # With no tools it would still read, and send, any file that a message mentions as @PATH.
    variables: ClassVar[Mapping[str, str]] = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}

    def complete(self, request: Request) -> Reply:
        flags = [f"--model={self._model}"] if self._model else []
        flags += effort_flags(request.effort)
        with start_watchdog("claude") as watchdog:
            write_atomic(
                watchdog.folder / "system.md", instructions(request, "client/claude-actions")
            )
            flags.append(f"--system-prompt-file={watchdog.folder / 'system.md'}")
            printed = self._run(watchdog, [*PRINT, *_NO_TOOLS, *flags], transcript(request))
        return self._read(printed, request)

    def _read(self, printed: Printed, request: Request) -> Reply:
        for event in printed.events():
            match event:
                case {"type": "result", "terminal_reason": "prompt_too_long"}:
                    raise WindowExceeded(failure_of(event))
                case {"type": "result", "is_error": True}:  # It has already made its own retries.
                    raise ProviderError(failure_of(event), maybe_billed=bool(cost_of(event)))
                case {"type": "result", "result": str(text), "usage": dict(used)}:
                    return Reply(read_text(text, request.tools), usage_of(used), cost_of(event))
        raise ProviderError(self._complaint(printed))


def effort_flags(effort: str) -> list[str]:
    """It has no level below `low`."""
    return [f"--effort={'low' if effort in ('none', 'minimal') else effort}"] if effort else []


def failure_of(result: Mapping[str, Any]) -> str:
    said = str(result.get("result") or "; ".join(map(str, result.get("errors") or ())))
    signed_out = result.get("api_error") == "no_credential" or result.get("api_error_status") == 401
    return CLAUDE.signed_out(said) if signed_out else said or "Claude Code gave no reason"


def cost_of(result: Mapping[str, Any]) -> float | None:
    usd = result.get("total_cost_usd")
    return float(usd) if isinstance(usd, int | float) else None


def usage_of(used: Mapping[str, Any]) -> Usage:
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, cached, written = (int(used.get(f"{kind}_tokens") or 0) for kind in kinds)
    return Usage(fresh + cached + written, output, cached, written)
