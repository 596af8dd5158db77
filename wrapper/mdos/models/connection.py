"""One kept-alive HTTP connection. It never follows a redirect, so a key stays with its host.

It is built on http.client, which is quicker than urllib3 to import and for each request.
"""

import os
import selectors
import socket
import ssl
from base64 import b64encode
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

from mdos.models.prices import is_loopback
from mdos.models.protocol import ProviderError

CONNECT_SECONDS = 15
LARGEST_REPLY = 32 * 2**20


@dataclass(frozen=True)
class Response:
    status: int
    headers: HTTPMessage
    body: bytes


class Connection:
    def __init__(self, base_url: str, key: str, timeout: float) -> None:
        self._url, self._timeout = urlsplit(base_url), timeout
        self._headers = {"Content-Type": "application/json", "User-Agent": "mdos"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._http: HTTPConnection | None = None
        self._origin = ""

    def request(self, path: str, body: bytes | None = None) -> Response:
        """POST a body, or GET. `path` is below the base URL. Raises ProviderError."""
        http = self._live() or self._connect()
        query = f"?{self._url.query}" if self._url.query else ""
        target = f"{self._origin}{self._url.path}{path}{query}"
        self._http = None
        try:
            http.request("GET" if body is None else "POST", target, body, self._headers)
            if hasattr(socket, "TCP_QUICKACK"):
                # A server that writes headers and body apart would wait 40 ms for our ACK.
                http.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            with http.getresponse() as response:
                data = response.read(LARGEST_REPLY)
                if response.length or len(data) == LARGEST_REPLY:
                    raise HTTPException("the reply was cut short")
            self._http = http
        except (OSError, HTTPException) as error:
            late = isinstance(error, TimeoutError)
            cause = f"no reply in {self._timeout:g} s" if late else repr(error)[:200]
            problem = f"lost the connection to {self._url.netloc}: {cause}"
            raise ProviderError(problem, retryable=True, maybe_billed=True) from error
        finally:
            if self._http is None:
                http.close()
        return Response(response.status, response.headers, data)

    def close(self) -> None:
        if self._http:
            self._http.close()
        self._http = None

    def _live(self) -> HTTPConnection | None:
        """An idle connection that has something to read has been closed by the server."""
        if self._http and self._http.sock:
            with selectors.DefaultSelector() as selector:
                selector.register(self._http.sock, selectors.EVENT_READ)
                if not selector.select(0):
                    return self._http
        self.close()
        return None

    def _connect(self) -> HTTPConnection:
        url, proxy = self._url, proxy_for(self._url)
        peer, timeout = proxy or url, min(CONNECT_SECONDS, self._timeout)
        through = f" through the proxy {proxy.hostname}" if proxy else ""
        http: HTTPConnection | None = None
        try:
            address = peer.hostname or "", peer.port or (443 if peer.scheme == "https" else 80)
            if url.scheme == "https":
                http = HTTPSConnection(*address, timeout=timeout, context=trusted_context())
                if proxy:
                    http.set_tunnel(url.netloc, headers=proxy_login(proxy))
            else:
                http = HTTPConnection(*address, timeout=timeout)
                if proxy:
                    self._origin = f"http://{url.netloc}"
                    self._headers |= proxy_login(proxy)
            http.connect()
            http.sock.settimeout(self._timeout)
        except (OSError, ValueError, HTTPException) as error:
            if http:
                http.close()
            problem = f"cannot reach {url.netloc}{through}: {error}"
            if isinstance(error, ssl.SSLCertVerificationError):
                raise ProviderError(f"{problem} (name your CA in SSL_CERT_FILE)") from error
            raise ProviderError(problem, retryable=True) from error
        return http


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
