"""One kept-alive HTTP connection. It never follows a redirect, so a key stays with its host."""

import os
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any, cast
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, LocationValueError, ProtocolError, ReadTimeoutError

from mdos.system.models.failures import late
from mdos.system.models.prices import is_loopback
from mdos.system.models.protocol import ProviderError

CONNECT_SECONDS = 15
LARGEST_REPLY = 64 * 2**20
Assemble = Callable[[Iterator[bytes]], Any]


@dataclass(frozen=True)
class Response:
    """An event stream has no `body`, and is `streamed` as it was put together."""

    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    streamed: Any = None


class Connection:
    """`timeout` is for a whole reply, however many bytes are sent to keep the line open."""

    def __init__(
        self, base_url: str, key: str, timeout: float, headers: Mapping[str, str] | None = None
    ) -> None:
        self._url, self._timeout, self._deadline = urlsplit(base_url), timeout, 0.0
        self._headers = {"Content-Type": "application/json", "User-Agent": "mdos"}
        self._headers |= headers or {}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._manager: urllib3.PoolManager | None = None

    def request(
        self, path: str, body: bytes | None = None, assemble: Assemble | None = None
    ) -> Response:
        """POST a body, or GET. `path` is below the base URL. Raises ProviderError."""
        url = self._url._replace(path=self._url.path + path).geturl()
        self._deadline = time.monotonic() + self._timeout
        try:
            return self._exchange(url, body, assemble)
        except (_Unreachable, HTTPError) as error:
            self.close()
            raise self._failure(error) from error

    def close(self) -> None:
        if self._manager:
            self._pool.close()
        self._manager = None

    def _exchange(self, url: str, body: bytes | None, assemble: Assemble | None) -> Response:
        self._manager = self._manager or self._open()
        response = self._manager.urlopen(
            "GET" if body is None else "POST",
            url,
            body=body,
            headers=self._headers,
            redirect=False,
            preload_content=False,
        )
        status, headers = response.status, response.headers
        alarm = threading.Timer(self._deadline - time.monotonic(), _hang_up, [response])
        alarm.daemon = True
        try:
            alarm.start()
            if assemble and status == 200 and "event-stream" in headers.get("Content-Type", ""):
                whole = Response(status, headers, streamed=assemble(_pieces(response)))
            else:
                whole = Response(status, headers, b"".join(_pieces(response)))
            if time.monotonic() >= self._deadline:
                raise ProtocolError("the time is up")
            return whole
        finally:
            alarm.cancel()
            response.close()

    def _open(self) -> urllib3.PoolManager:
        secure, proxy = self._url.scheme == "https", proxy_for(self._url)
        options: dict[str, Any] = {"timeout": self._timeout, "retries": False}
        options |= {"ssl_context": trusted_context()} if secure else {}
        manager = (
            urllib3.ProxyManager(proxy.geturl(), proxy_headers=proxy_login(proxy), **options)
            if proxy
            else urllib3.PoolManager(**options)
        )
        self._pool = manager.connection_from_url(self._url.geturl())
        self._pool.ConnectionCls = _Secure if secure else _Plain
        return manager

    def _failure(self, error: Exception) -> ProviderError:
        host = self._url.netloc
        if not isinstance(error, _Unreachable | LocationValueError):
            if isinstance(error, ReadTimeoutError) or time.monotonic() >= self._deadline:
                return late(host, self._timeout)
            problem = f"lost the connection to {host}: {repr(_root(error))[:200]}"
            return ProviderError(problem, retryable=True, maybe_billed=True)
        proxy = proxy_for(self._url)
        through = f" through the proxy {proxy.hostname}" if proxy else ""
        problem = f"cannot reach {host}{through}: {_root(error)}"
        if isinstance(_root(error), ssl.SSLCertVerificationError):
            return ProviderError(f"{problem} (name your CA in SSL_CERT_FILE)")
        return ProviderError(problem, retryable=not isinstance(_root(error), PermissionError))


def _pieces(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    size = 0
    while size <= LARGEST_REPLY and (piece := response.read1(2**16, decode_content=False)):
        size += len(piece)
        yield piece
    if size > LARGEST_REPLY:
        raise ProtocolError("the reply is too large")


def _hang_up(response: urllib3.BaseHTTPResponse) -> None:
    with suppress(OSError, RuntimeError, ValueError):  # It has just ended.
        response.shutdown()


class _Unreachable(Exception):
    """Nothing was sent, so nothing was billed.

    urllib3's own errors do not tell: a handshake fails with those of a lost reply.
    """


class _Plain(HTTPConnection):
    def connect(self) -> None:
        timeout = cast(float, self.timeout)
        self.timeout = min(CONNECT_SECONDS, timeout)
        try:
            super().connect()
        except (OSError, ValueError, HTTPException, HTTPError) as error:
            raise _Unreachable from error
        self.timeout = timeout
        self.sock.settimeout(timeout)


class _Secure(_Plain, HTTPSConnection):
    pass


def _root(error: BaseException) -> BaseException:
    """The system's own error, which says more in fewer words than those wrapped around it."""
    return _root(error.__cause__) if error.__cause__ else error


def proxy_for(url: SplitResult) -> SplitResult | None:
    if is_loopback(url.geturl()):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc):
        return None
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme == "http" and proxy.hostname:
            return proxy
    except ValueError:
        pass
    variable = f"{url.scheme.upper()}_PROXY"
    raise ProviderError(f"the proxy is not an http:// URL (set {variable} to one, or NO_PROXY)")


def proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": "Basic " + b64encode(login.encode()).decode()}


def trusted_context() -> ssl.SSLContext:
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                return ssl.create_default_context(cafile=bundle)
            except OSError as error:
                raise ProviderError(f"cannot load {bundle}, from {variable}: {error}") from error
    system = ssl.get_default_verify_paths()
    if system.cafile or system.capath:
        return ssl.create_default_context()
    # Python's own macOS installer comes with no certificates.
    import certifi

    return ssl.create_default_context(cafile=certifi.where())
