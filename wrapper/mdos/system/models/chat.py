"""Chat Completions, spoken directly."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from mdos.system.models import stream
from mdos.system.models.connection import Connection, Response
from mdos.system.models.failures import failure
from mdos.system.models.protocol import Endpoint, ProviderError, Reply, Request
from mdos.system.models.remote import RemoteModel
from mdos.system.models.sizes import each, per_message
from mdos.system.models.wire import amount, read_reply, write_message, write_options

_written = per_message(write_message)


class ChatModel(RemoteModel):
    def __init__(self, endpoint: Endpoint, say: Callable[[str], None]) -> None:
        super().__init__(endpoint, say)
        self._connection = Connection(
            endpoint.base_url, endpoint.key, endpoint.timeout, endpoint.headers
        )

    def close(self) -> None:
        self._connection.close()

    def _send(self, sent: Request, asked: Request) -> Reply:
        messages = each(_written, sent.messages, self.name)
        data = _compact(self._options(sent) | {"messages": messages})
        assemble = partial(stream.assemble, on_words=sent.on_words or (lambda _: None))
        response = self._connection.request("/chat/completions", data, assemble)
        body = response.streamed or parse(response)
        if response.status != 200 or not isinstance(body, dict) or _error_in(body):
            raise self._error(response, body)
        return self._read(body, asked)

    def _options(self, request: Request) -> dict[str, Any]:
        """All of the request but its messages."""
        limit = {self._limit_name: request.max_tokens}
        return {"model": self._endpoint.model, **limit, **write_options(request)}

    def _read(self, body: dict[str, Any], asked: Request) -> Reply:
        return read_reply(body, asked, self.name)

    def _error(self, response: Response, body: Any) -> ProviderError:
        status, error = response.status, _error_in(body) or body
        raw = response.body[:20_000] or _compact(error)
        said = _explain(error, raw)
        if status == 200:
            # OpenRouter answers 200 before the model has begun, and then reports its failure.
            status = int(amount(error, "code") or 0)
            status = status if 400 <= status < 600 else 502
        if status == 404 and not urlsplit(self.base_url).path:
            said += " (a base URL usually ends in /v1)"
        if status == 401 and not self._endpoint.provider:
            said += f" (name the model openai/{self.name} to send OPENAI_API_KEY)"
        found = failure(
            self._endpoint, status, said, response.headers, raw.decode(errors="replace")
        )
        found.maybe_billed |= response.status == 200 and status >= 500
        return found


def parse(response: Response) -> Any:
    """The body's JSON value, or None."""
    try:
        return json.loads(response.body.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None


def _compact(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _error_in(body: Any) -> Any:
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [{"finish_reason": "error"}, *_]}:
            return "the model failed part way through its reply"
        case [{"error": error}, *_]:
            return error
    return None


def _explain(error: Any, raw: bytes) -> str:
    if isinstance(error, str):
        return error
    if not isinstance(error, dict) or not error.get("message"):
        page = raw[:4000].decode(errors="replace")
        title = re.search(r"<title>(.*?)</title>", page, re.IGNORECASE | re.DOTALL)
        return f"a web page, not an API: {title[1]}" if title else re.sub(r"<[^<>]*>", " ", page)
    metadata = error.get("metadata")
    details = [error.get("code"), metadata.get("raw") if isinstance(metadata, dict) else None]
    details += [f"n_ctx {error['n_ctx']}"] if "n_ctx" in error else []
    return str(error["message"]) + "".join(f" ({d})" for d in details if d and isinstance(d, str))
