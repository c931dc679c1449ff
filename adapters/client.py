"""The way to one server: its address, its credentials, and the limits on what it may send."""

import asyncio
import base64
import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from io import BytesIO
from ssl import SSLContext
from typing import Self
from urllib.parse import quote, urlencode

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from adapters.compression import ENCODINGS, CompressionError, Inflater
from adapters.credentials import Credentials
from adapters.http1 import NotHttpError, RoundTrip, Take, request_head
from adapters.network import NO_DESCRIPTORS, out_of_descriptors, proxy_for, trusting
from adapters.settings import SECRET_LENGTH, RemoteSettings
from normalizers.codec import Json, as_object, dumps
from normalizers.errors import GatewayError, invalid

PROBE_SECONDS = 2
ERROR_BYTES = 1 << 20
_PROBE_BYTES = 8 << 20
_HEADERS = {"Content-Type": "application/json", "Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "weir"}
_SAFE_TO_REPEAT = ("GET", "PUT", "DELETE")
_ENDPOINT = re.compile(
    r"(/(chat/completions|completions|embeddings|(?<=/v1/)models|responses|api/(chat|generate|embed|tags)))+$"
)


class NotAcceptedError(aiohttp.ClientError):
    """No connection opened in time. Unlike aiohttp's error, it cannot be mistaken for a caller's own `TimeoutError`."""


@dataclass(frozen=True)
class TransportLimits:
    """What all backends share."""

    connect_timeout: float
    event_bytes: int
    reply_bytes: int

    def session(self, connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
        """It owns the connector, and knows how long a connection may take to open."""
        timeout = aiohttp.ClientTimeout(connect=self.connect_timeout, ceil_threshold=float("inf"))
        return aiohttp.ClientSession(connector=connector, timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())


def base_path(url: URL) -> str:
    """The path without what people paste along with it: spare slashes, a second `/v1`, an endpoint."""
    path = _ENDPOINT.sub("", re.sub("/+", "/", url.raw_path).rstrip("/"))
    return re.sub(r"(/v1)+(?=/|$)", "/v1", path)


def segment(model: str) -> str:
    """A model's name as one step of a path. Under a wildcard, the client chose it."""
    if not model.strip("."):
        raise invalid("model", "`model` is not a model's name.")
    return quote(model, safe="", errors="replace")


@dataclass(slots=True)
class BackendResponse:
    """A server's response, with its body still to come."""

    status: int
    headers: Mapping[str, str]
    read: Callable[[], Awaitable[bytes]]
    """Whatever has come, and at the end nothing. It raises `aiohttp.ClientError` if the connection breaks."""
    close: Callable[[], object]
    push: Callable[[Take], Awaitable[bool]] | None = None
    """A cheaper `pump`. Whoever wraps `read` in order to see every piece sets it to None."""
    read_through: Callable[[], Awaitable[bytes]] = field(init=False)
    """`read`, for a reader that passes each piece on. What `read` returns counts as kept, in the memory budget."""

    def __post_init__(self) -> None:
        self.read_through = self.read

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def pump(self, take: Take) -> bool:
        """Hands one or more pieces to `take`, for no longer than that wants them. Returns False at the body's end."""
        if self.push:
            return await self.push(take)
        data = await self.read_through()
        if data:
            take(data)
        return bool(data)

    async def read_up_to(self, limit: int) -> bytes:
        """The body, or as much of it as passes `limit`."""
        body = BytesIO()  # It hands its bytes over without a copy.
        while body.tell() <= limit and (data := await self.read()):
            body.write(data)
        return body.getvalue()


def _basic(url: URL) -> str:
    """The user and the password in a URL, as `Basic` authentication spells them."""
    return base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode() if url.user else ""


class BackendClient:
    """Sends requests to one server. It follows no redirect and keeps no cookie."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        url: URL,
        headers: dict[str, str],
        secrets: list[str],
        proxy: URL | None = None,
        ssl: SSLContext | bool = True,
    ) -> None:
        self.session, self.url = session, url
        self._headers = CIMultiDict({"Host": url.host_port_subcomponent or "", **_HEADERS})
        self._headers.update(headers)
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._locate = lru_cache(maxsize=256)(self._locate_anew)
        self.credentials: Credentials | None = None
        self.trouble: GatewayError | None = None
        """Why the latest look-up failed, if the server is down or refuses weir."""
        self._proxy, self._ssl = proxy, ssl
        self._proxy_reads = proxy is not None and url.scheme == "http"  # Otherwise it only makes a tunnel.
        if proxy and proxy.user and self._proxy_reads:
            self.add_header("Proxy-Authorization", f"Basic {_basic(proxy)}")

    @classmethod
    def to(cls, settings: RemoteSettings, session: aiohttp.ClientSession, key_header: str = "") -> Self:
        """Without a `key_header`, the key is a bearer token."""
        url, key = URL(settings.url), settings.api_key.get_secret_value()
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        basic = _basic(url)
        others = [
            word
            for value in (*headers.values(), *url.query.values())
            for word in value.split()
            if len(word) >= SECRET_LENGTH
        ]
        secrets = [key, basic, url.password or "", *others]
        ssl = trusting(settings.ca_file) if settings.ca_file else True
        client = cls(session, url.with_user(None), headers, secrets, proxy_for(url), ssl)
        if key:
            client.add_header(key_header or "Authorization", key if key_header else f"Bearer {key}")
        if basic:
            client.add_header("Authorization", f"Basic {basic}")
        return client

    def add_header(self, name: str, value: str) -> None:
        """Unless the config has set it."""
        self._headers.setdefault(name, value)

    def issuer(self, vendor: str, domain: str) -> str:
        """Other hosts speak a vendor's protocol too, and none can read another's signatures. Clients see the name."""
        if f".{self.url.host}".endswith(f".{domain}"):
            return vendor
        return f"{vendor}-{hashlib.sha256(str(self.url.with_query(None)).encode()).hexdigest()[:8]}"

    def _locate_anew(self, path: str) -> URL:
        path, _, query = path.partition("?")
        return self.url.with_path(path, encoded=True).with_query(self.url.query).update_query(query)

    @cached_property
    def _destination(self) -> aiohttp.ClientRequest:
        """It is never sent. It tells the connector where to connect, and how."""
        loop = asyncio.get_running_loop()
        return aiohttp.ClientRequest("POST", self.url, proxy=self._proxy, ssl=self._ssl, loop=loop)

    async def send(self, method: str, path: str, data: bytes, extra_headers: Mapping[str, str]) -> BackendResponse:
        url, headers = self._locate(path), self._headers.copy()
        if self.credentials:
            headers.update(await self.credentials.headers(method, url, data))
        headers.update(extra_headers)
        if data or method not in ("GET", "DELETE"):
            headers["Content-Length"] = str(len(data))
        head = request_head(method, str(url) if self._proxy_reads else url.raw_path_qs, headers)

        try:
            trip = await self._round_trip(head, data)
        except aiohttp.ServerDisconnectedError:
            if method not in _SAFE_TO_REPEAT:
                raise
            trip = await self._round_trip(head, data)  # The server may have just closed a pooled connection.

        encoding = trip.headers.get("Content-Encoding", "").lower()
        if encoding in ENCODINGS:
            return BackendResponse(trip.status, trip.headers, Inflater(trip.read, encoding).read, trip.close)
        return BackendResponse(trip.status, trip.headers, trip.read, trip.close, trip.pump)

    async def _round_trip(self, head: bytes, body: bytes) -> RoundTrip:
        connector = self.session.connector
        if connector is None:
            raise aiohttp.ClientConnectionError
        try:
            trip = RoundTrip(await connector.connect(self._destination, [], self.session.timeout))
        except TimeoutError:
            raise NotAcceptedError from None
        await trip.send(head, body)
        return trip

    async def post(self, path: str, body: Json, extra_headers: Mapping[str, str]) -> BackendResponse:
        return await self.send("POST", path, dumps(body), extra_headers)

    async def delete(self, path: str) -> BackendResponse:
        return await self.send("DELETE", path, b"", {})

    async def probe(self, path: str, body: Json | None = None, **query: str) -> Json | None:
        """A quick look-up. Empty if the server has no such thing, and None if it could not say."""
        if query:
            path += ("&" if "?" in path else "?") + urlencode(query)
        answer = await self.look_up(path, body)
        return None if answer is None else as_object(answer) or {}

    async def look_up(self, path: str, body: Json | None = None, patience: float = PROBE_SECONDS) -> bytes | None:
        """The same, for an answer of any form."""
        method, data = ("GET", b"") if body is None else ("POST", dumps(body))
        try:
            async with asyncio.timeout(patience):
                with await self.send(method, path, data, {}) as response:
                    return await self._answer(response)
        except aiohttp.ClientError as error:
            self.trouble = unreachable(error)
        except TimeoutError:
            self.trouble = _failed(f"did not answer in {patience:g} s", "backend_timeout")
        except GatewayError as error:
            self.trouble = error
        return None

    async def _answer(self, response: BackendResponse) -> bytes | None:
        self.trouble = _trouble(response.status)
        if response.status == 429 or (response.status >= 500 and response.status != 501):
            return None
        if response.status != 200:
            return b""
        return await response.read_up_to(_PROBE_BYTES)

    @property
    def secrets(self) -> list[str]:
        return [*(self.credentials.secrets if self.credentials else ()), *self._secrets]

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            # A placeholder such as "none" or "x" is also part of ordinary words.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[secret]", text)
        return text


def _failed(cause: str, code: str) -> GatewayError:
    return GatewayError(502, f"The backend {cause}.", code=code, cause=cause)


def _trouble(status: int) -> GatewayError | None:
    if status in (401, 403):
        return _failed(f"answered {status}: check its `api_key` (WEIR_BACKEND_API_KEY)", "backend_unauthorized")
    if status == 429 or status >= 500:
        return _failed(f"answered {status}", "backend_error")
    return None


def unreachable(error: aiohttp.ClientError) -> GatewayError:
    """aiohttp's own messages hold addresses, which are not the client's business."""
    if isinstance(error, aiohttp.ClientConnectorError) and (error.errno in NO_DESCRIPTORS or out_of_descriptors()):
        message = "weir has no file descriptor free for a connection to the backend (`ulimit -n`)."
        return GatewayError(503, message, code="gateway_overloaded", retry_after=1)
    if isinstance(error, NotAcceptedError):
        status, code, cause = 504, "backend_timeout", "did not accept a connection in time"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        status, code, cause = 502, "backend_unreachable", f"cannot be reached: the proxy answered {error.status}"
    elif isinstance(error, aiohttp.ClientConnectorError):
        status, code, cause = 502, "backend_unreachable", f"cannot be reached: {_reason(error)}"
    elif isinstance(error, NotHttpError | aiohttp.ClientResponseError):
        status, code, cause = 502, "broken_reply", "did not answer in HTTP"
    elif isinstance(error, CompressionError):
        status, code, cause = 502, "broken_reply", "sent a body that cannot be decompressed as gzip or deflate"
    else:
        status, code, cause = 502, "broken_reply", "closed the connection before the reply was complete"
    return GatewayError(status, f"The backend {cause}.", code=code, cause=cause, retryable=True)


def _reason(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "the proxy does not answer"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "the TLS handshake failed on its certificate (a private authority goes in `ca_file`)"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name is unknown"
    return os.strerror(error.errno).lower() if error.errno else "the connection failed"
