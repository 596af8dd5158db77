"""What Codex and Claude Code share as models: the client only answers, and mdos acts."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from mdos.core.journal import Message
from mdos.system.common import UsageError
from mdos.system.models.prices import find_limits
from mdos.system.models.protocol import ProviderError, Request
from mdos.system.models.remote import ASSUMED_WINDOW
from mdos.system.models.watchdog import Watchdog, find_program
from mdos.system.prompts import render


@dataclass(frozen=True)
class Client:
    """`withheld` names the variables that the client would use in place of its sign-in."""

    program: str
    title: str
    package: str
    login: str
    withheld: Callable[[], Collection[str]] = tuple

    def find(self) -> str:
        """Raises UsageError."""
        if not (found := find_program(self.program)):
            fix = f"run `npm install -g {self.package}`, then `{self.login}`"
            raise UsageError(f"{self.title} is not on PATH", fix=fix)
        return found

    def signed_out(self, failure: str) -> str:
        return f"{failure}\n  fix: run `{self.login}`"


@dataclass(frozen=True)
class Printed:
    exit: int
    stdout: str
    stderr: str

    def events(self) -> Iterator[Any]:
        for line in self.stdout.split("\n"):
            with suppress(ValueError):
                yield json.loads(line)


class ClientModel:
    """Each request is a fresh process in an empty folder, with the user's own sign-in."""

    base_url = ""
    client: ClassVar[Client]
    variables: ClassVar[Mapping[str, str]] = {}

    def __init__(self, name: str, timeout: float) -> None:
        self.name, self._model = name, name.partition("/")[2]
        self._program, self._timeout = self.client.find(), timeout

    @property
    def window(self) -> int:
        return min(find_limits(self._model).window or ASSUMED_WINDOW, 2 * ASSUMED_WINDOW)

    def close(self) -> None:
        pass

    def _run(self, watchdog: Watchdog, arguments: Sequence[str], text: str = "") -> Printed:
        out, errors = bytearray(), bytearray()
        try:
            code = watchdog.run(
                [self._program, *arguments],
                text,
                (out.extend, errors.extend),
                seconds=self._timeout,
                variables=self.variables,
                withheld=self.client.withheld(),
            )
        except OSError as error:
            raise ProviderError(f"{self.client.title} did not start: {error}") from error
        if code is None:
            problem = f"{self.client.title} gave no answer in {self._timeout:g} s"
            raise ProviderError(problem, maybe_billed=True)
        return Printed(code, *(raw.decode(errors="backslashreplace") for raw in (out, errors)))

    def _complaint(self, printed: Printed) -> str:
        last_lines = printed.stderr.strip().splitlines()[-10:]
        return "\n".join([f"{self.client.title} exited with {printed.exit}", *last_lines])


def instructions(request: Request, actions: str) -> str:
    """The system text. `actions` names the prompt that says how to spell a call."""
    parts = [message.content for message in request.messages if message.role == "system"]
    parts.append(render("client/model"))
    if request.tools:
        tools = "\n".join(json.dumps(vars(tool)) for tool in request.tools)
        parts.append(render(actions, tools=tools))
    elif request.schema:
        parts.append(render("transcript/schema", schema=json.dumps(request.schema)))
    return "\n\n".join(parts)


def transcript(request: Request) -> str:
    return "\n".join(_line(message) for message in request.messages if message.role != "system")


def _line(message: Message) -> str:
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
    line = {"role": message.role, "content": message.content, "tool_calls": calls}
    return json.dumps({key: value for key, value in line.items() if value}, ensure_ascii=False)
