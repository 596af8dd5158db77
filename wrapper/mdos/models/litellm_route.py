"""Every other provider, through litellm. Its import takes seconds, so it waits for a request."""

import os
import warnings
from functools import cache
from typing import Any

from mdos.models.protocol import ProviderError, Reply, Request, WindowExceeded
from mdos.models.remote import RemoteModel
from mdos.models.wire import read_reply, write_message, write_options

# Without these it loads `.env` from the project, and fetches tables from the network.
_SETTINGS = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
_NO_KEY = "no-key"
# litellm follows redirects, and keeps a key from the new host only if it is in `Authorization`.
_OWN_KEY_HEADER = ("anthropic", "gemini")


class LiteLLMModel(RemoteModel):
    _client: Any = None

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _send(self, sent: Request, asked: Request) -> Reply:
        litellm, endpoint = _litellm(), self._endpoint
        # Where the user's own server needs no key, litellm still insists on one.
        key = endpoint.key or (_NO_KEY if endpoint.key_variable else None)
        if self._client is None and endpoint.provider in _OWN_KEY_HEADER:
            from litellm.llms.custom_httpx.http_handler import HTTPHandler

            self._client = HTTPHandler(timeout=endpoint.timeout)
            self._client.client.follow_redirects = False
        try:
            with warnings.catch_warnings(action="ignore"):
                response = litellm.completion(
                    model=f"{endpoint.provider}/{endpoint.model}",
                    messages=self._messages(sent),
                    max_tokens=sent.max_tokens,
                    api_base=endpoint.base_url or None,
                    api_key=key,
                    client=self._client,
                    timeout=endpoint.timeout,
                    num_retries=0,
                    max_retries=0,
                    **write_options(sent),
                )
                body = response.model_dump()
        except Exception as error:  # Its providers raise their own SDKs' errors too.
            raise self._error(error) from error
        return read_reply(body, asked, self.name)

    def _messages(self, request: Request) -> list[dict[str, Any]]:
        """Written afresh for each request, because litellm changes them."""
        mistral = self._endpoint.provider == "mistral"
        call_id = r"[A-Za-z0-9]{9}" if mistral else r"[A-Za-z0-9_-]{1,40}"
        messages = [write_message(message, self.name, call_id) for message in request.messages]
        if request.tools and (
            self._endpoint.provider == "anthropic" or "claude" in self._endpoint.model
        ):
            # The first mark is shared between runs, and the last serves the next request. A call
            # with no tools has no next request, so it would only pay for the write.
            for message in messages[0], messages[-1]:
                message["cache_control"] = {"type": "ephemeral"}
        return messages

    def _error(self, error: Exception) -> ProviderError:
        import httpx

        said = str(getattr(error, "message", error)).partition("\nTraceback")[0]
        status = getattr(error, "status_code", None)
        if not isinstance(status, int):
            return ProviderError(f"{type(error).__name__}: {said[:400]}", maybe_billed=True)
        # litellm calls a redirect or a broken connection HTTP 500. The cause says which it was.
        cause: BaseException | None = error
        while cause and not isinstance(cause, httpx.HTTPError):
            cause = cause.__context__
        if isinstance(cause, httpx.HTTPStatusError) and cause.response.is_redirect:
            return self._redirected(
                cause.response.status_code, cause.response.headers.get("Location")
            )
        headers = getattr(error, "litellm_response_headers", None) or {}
        failure = self._failure(status, said, headers.get("retry-after"))
        if isinstance(error, _litellm().ContextWindowExceededError) or status == 413:
            return WindowExceeded(str(failure))
        in_flight = httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError
        failure.maybe_billed |= isinstance(cause, in_flight)
        return failure


@cache
def _litellm() -> Any:
    os.environ.update(_SETTINGS)
    try:
        import httpx
        import litellm
    except ImportError as error:
        raise ProviderError(f"litellm cannot be imported ({error}); reinstall mdos") from error
    settings: Any = litellm
    settings.telemetry = False
    settings.suppress_debug_info = True
    # A compatible provider with no key of its own would otherwise be sent OPENAI_API_KEY.
    settings.openai_key = _NO_KEY
    # Providers that go through OpenAI's SDK use this client, which follows no redirects.
    settings.client_session = httpx.Client()
    return litellm
