"""What a worker prints: plain text, and the JSON lines of Codex, Claude Code or its own usage.

All three are read from any worker, so a client that is started by a command line is counted too.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mdos.api import models, one_line, phrases

FLOOD_BYTES = 50_000_000
KEPT_BYTES = 500_000
LONGEST_LINE = 16_000_000


@dataclass
class Report:
    """`say` is told of each thing that the worker does. It is stopped once it has cost `most_usd`.

    `words` are its last, and `failure` is why its client gave up. It is `open_ended` while it has
    done work whose usage it has not yet told, and has `finished` once it ends by itself.
    """

    say: Callable[[str], None]
    most_usd: float = math.inf
    usage: models.Usage = field(default_factory=models.Usage)
    cost_usd: float | None = None
    words: str = ""
    failure: str = ""
    open_ended: bool = False
    finished: bool = False
    out_of_money: bool = False
    on_report: Callable[[], None] | None = None
    _head: bytearray = field(default_factory=bytearray)
    _tail: bytearray = field(default_factory=bytearray)
    _line: bytearray = field(default_factory=bytearray)
    _plain: bytearray = field(default_factory=bytearray)
    _size: int = 0
    _messages: set[str] = field(default_factory=set)

    @property
    def flooded(self) -> bool:
        return self._size > FLOOD_BYTES

    @property
    def text(self) -> bytes:
        """The start and the end of what it did and printed."""
        gap = self._size - len(self._head) - len(self._tail)
        left_out = f"\n[{gap} bytes of output left out]\n".encode() if gap else b""
        return bytes(self._head + left_out + self._tail)

    def hear_errors(self, piece: bytes) -> bool:
        self._keep(piece)
        return self.flooded

    def hear_output(self, piece: bytes) -> bool:
        """Whether to stop the worker."""
        ended, newline, rest = piece.rpartition(b"\n")
        if newline:
            self._read(bytes(self._line + ended + newline))
            self._line.clear()
            if self.on_report:
                self.on_report()
        self._line += rest
        if len(self._line) > LONGEST_LINE:
            self._keep(bytes(self._line))
            self._line.clear()
        return self.flooded or (self.cost_usd or 0) > self.most_usd

    def finish(self) -> None:
        self._read(bytes(self._line))
        self.out_of_money |= (self.cost_usd or 0) > self.most_usd
        self.words = self.words or self._plain.decode(errors="replace").strip()

    def _read(self, lines: bytes) -> None:
        for line in lines.splitlines(keepends=True) if b'"type"' in lines else [lines]:
            try:
                understood = line.startswith(b"{") and self._take(json.loads(line))
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
                understood = False
            if not understood:
                self._keep(line)
                self._plain += line[-2000:]
                del self._plain[:-2000]

    def _keep(self, text: bytes) -> None:
        self._size += len(text)
        room = max(0, KEPT_BYTES - len(self._head))
        self._head += text[:room]
        self._tail += text[room:]
        del self._tail[:-KEPT_BYTES]

    def _take(self, event: Any) -> bool:
        return self._own(event) or self._codex(event) or self._claude(event)

    def _own(self, event: Any) -> bool:
        if event.get("type") != "usage":
            return False
        used, usd = models.codex.usage_of(event), event.get("cost_usd")
        if min(vars(used).values()) < 0 or not 0 <= float(usd or 0) < math.inf:
            return False
        self._count(used, str(event.get("model", "")), None if usd is None else float(usd))
        return True

    def _codex(self, event: Any) -> bool:
        match event:
            case {"type": "turn.completed", "usage": dict(used)}:
                self._count(models.codex.usage_of(used))
                self.open_ended = False
            case {"type": "turn.failed", "error": {"message": str(problem)}}:
                signed_out = models.codex.is_signed_out(problem)
                self.failure = models.codex.CODEX.signed_out(problem) if signed_out else problem
            case {"type": "item.started", "item": {"command": str(command)}}:
                self._did(f"$ {command}")
            case {"type": "item.completed", "item": {"aggregated_output": str(output)} as item}:
                self._saw(output, failed=bool(item.get("exit_code")))
            case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
                self._did(f"edit {', '.join(change['path'] for change in changes)}")
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._said(text)
            case {"type": "error", "message": str(problem)}:
                self._keep(f"{problem}\n".encode(errors="replace"))
            case {"type": str(kind)}:
                return kind.partition(".")[0] in ("thread", "turn", "item")
            case _:
                return False
        return True

    def _claude(self, event: Any) -> bool:
        match event:
            case {"type": "assistant", "message": {"id": str(name), "usage": dict(used)} as reply}:
                if name not in self._messages:  # Each block of a message comes with its usage.
                    self._messages.add(name)
                    self._count(models.claude.usage_of(used), str(reply.get("model")))
                for block in reply["content"]:
                    self._block(block)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._block(block)
            case {"type": "result", "usage": dict(used)}:
                self.usage, self.cost_usd = (
                    models.claude.usage_of(used),
                    models.claude.cost_of(event),
                )
                self.open_ended, self.words = False, str(event.get("result") or self.words)
                self.out_of_money = event.get("subtype") == "error_max_budget_usd"
                if event.get("is_error") and not self.out_of_money:
                    self.failure = models.claude.failure_of(event)
            case _:
                return "type" in event and "session_id" in event
        return True

    def _block(self, block: Any) -> None:
        match block:
            case {"type": "text", "text": str(text)}:
                self._said(text)
            case {"type": "tool_use", "name": "Bash", "input": {"command": str(command)}}:
                self._did(f"$ {command}")
            case {"type": "tool_use", "name": str(name), "input": dict(given)}:
                self._did(f"{name} {given.get('file_path') or given.get('pattern') or ''}")
            case {"type": "tool_result", "content": str(output)}:
                self._saw(output, failed=bool(block.get("is_error")))

    def _count(self, used: models.Usage, model: str = "", usd: float | None = None) -> None:
        self.usage += used
        if usd is None and model and (price := models.find_price(model)):
            usd = models.cost(price, used)
        if usd is not None:
            self.cost_usd = (self.cost_usd or 0.0) + usd

    def _did(self, what: str) -> None:
        self.open_ended = True
        self._keep(f"{what}\n".encode(errors="replace"))
        self.say(what)

    def _saw(self, output: str, *, failed: bool) -> None:
        lines = [*phrases.excerpt(output, 3, 12), *["(it failed)"] * failed]
        self._keep("".join(f"  {one_line(line)}\n" for line in lines).encode(errors="replace"))

    def _said(self, text: str) -> None:
        self.words = text
        self._keep(f"{text}\n".encode(errors="replace"))
