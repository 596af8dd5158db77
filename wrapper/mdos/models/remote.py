"""What the routes to a provider share: they learn from its refusals what it can take."""

import json
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mdos.models.actions import as_json_request
from mdos.models.prices import find_limits
from mdos.models.protocol import ProviderError, Reply, Request, WindowExceeded
from mdos.models.window import output_limit
from mdos.prompts import render

# A model that is not in the table is taken to have this window until it says otherwise.
ASSUMED_WINDOW = 128_000

_NO_TOOLS = re.compile(
    r"(not|n't|no endpoints found that) support\w*\W+(\w+\W+){0,3}(tool|function)"
    r"|(tools?|function|tool_choice)\W+(\S+\s+){0,4}(not (\w+ )?(supported|enabled)|unsupported)"
    r"|(unsupported|unknown|unrecognized) (\w+\W+){1,3}tools\b|enable-auto-tool-choice|--jinja",
    re.IGNORECASE,
)
_STATED_WINDOW = re.compile(
    r"(?:context (?:length|window|size|limit)(?: is| of)?(?: only)?|n_ctx|tokens >)\W{1,3}(\d{3,})",
    re.IGNORECASE,
)
_STATED_OUTPUT = re.compile(r"max_\w*tokens.*?(?:at most|less than or equal to|\[1,)\W+(\d+)")


@dataclass(frozen=True)
class Endpoint:
    """`name` is the user's; `model` is the provider's. `key` comes from `key_variable`."""

    name: str
    provider: str
    model: str
    base_url: str
    timeout: float
    key_variable: str = ""
    key: str = field(default="", repr=False)


class Refused(ProviderError):
    """The provider does not accept the request in this form, and did no work."""


class RemoteModel(ABC):
    def __init__(self, endpoint: Endpoint, say: Callable[[str], None]) -> None:
        self.name, self.base_url = endpoint.name, endpoint.base_url
        self._endpoint, self._say = endpoint, say
        self._stated_window: int | None = None
        self._stated_output: int | None = None
        self._takes_tools = self._takes_schema = True

    @property
    def window(self) -> int:
        return self._stated_window or find_limits(self.name).window or ASSUMED_WINDOW

    def complete(self, request: Request) -> Reply:
        """Refusals cost nothing, so asking again in another form is the same attempt."""
        while True:
            sent = self._shape(request)
            try:
                return self._send(sent, request)
            except WindowExceeded as error:
                if stated := _STATED_WINDOW.search(str(error)):
                    self._stated_window = int(stated[1])
                if self._output_limit(request) >= sent.max_tokens:
                    raise
            except Refused as error:
                if not self._adapt(str(error), sent):
                    raise

    @abstractmethod
    def _send(self, sent: Request, asked: Request) -> Reply:
        """Send `sent`, and read the reply as an answer to `asked`."""

    def _output_limit(self, request: Request) -> int:
        most = self._stated_output or find_limits(self.name).output or request.max_tokens
        return output_limit(self.window, min(request.max_tokens, most))

    def _shape(self, request: Request) -> Request:
        sent = request if self._takes_tools else as_json_request(request)
        if request.schema and not self._takes_schema:
            *earlier, last = sent.messages
            ask = render("transcript/schema", schema=json.dumps(request.schema))
            sent = replace(
                sent, messages=[*earlier, replace(last, content=f"{last.content}\n\n{ask}")]
            )
        schema = sent.schema if self._takes_schema else None
        return replace(sent, schema=schema, max_tokens=self._output_limit(request))

    def _adapt(self, refusal: str, sent: Request) -> bool:
        """Give up one thing that the provider may have refused, if any is left."""
        if (stated := _STATED_OUTPUT.search(refusal)) and 0 < int(stated[1]) < sent.max_tokens:
            self._stated_output = int(stated[1])
        elif sent.tools and _NO_TOOLS.search(refusal):
            self._takes_tools = False
            self._say(f"{self.name} has no native tool calls; using JSON actions")
        elif sent.schema:
            self._takes_schema = False
        else:
            return False
        return True

    def _redirected(self, status: int, place: str | None) -> ProviderError:
        said = f"redirects to {place or 'another address'}; give the final URL as --base-url"
        return self._failure(status, said)

    def _failure(self, status: int, said: str, retry_after: str | None = None) -> ProviderError:
        """The error for an HTTP status. `said` is the provider's explanation."""
        key, variable = self._endpoint.key, self._endpoint.key_variable
        said = said.replace(key, "[key]") if len(key) >= 8 else said
        said = "".join(filter(str.isprintable, " ".join(said[:2000].split())))[:400]
        message = f"HTTP {status}: {said}" if said else f"HTTP {status}"
        if status in (401, 403) and variable:
            return ProviderError(f"{message} ({'check' if key else 'set'} {variable})")
        if status in (400, 422) or _NO_TOOLS.search(said):
            return Refused(message)
        return ProviderError(
            message,
            retryable=status in (408, 409, 425, 429) or status >= 500,
            retry_after=_seconds(retry_after or ""),
            # A gateway gave up waiting, but the model behind it may have finished.
            maybe_billed=status in (408, 504, 524),
        )


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
