"""Reads a request's body within the limits and the memory budget, and parses it whatever its content type."""

import asyncio
import zlib
from io import BytesIO

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.config.schema import Limits
from gateway.http.census import Census, take_census
from gateway.memory import PATIENCE, Holding, Reservation
from gateway.serving.timeout import MovableTimeout
from normalizers.codec import Json, TooDeepError, loads_within
from normalizers.errors import GatewayError, invalid, quoted

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_STEP = 1 << 20
_SLOWEST = 4096
"""Bytes a second that a body must average."""
_COPIES = 3
"""The body as it came, as weir reads it, and as it goes to the backend."""
_VALUE_BYTES = 150
_EARNEST = 1 << 16
"""A client that has sent this much is given room for all that it has announced."""
_BEAT = 0.25
"""It keeps that room while it sends a `_STEP` in each so many seconds."""


def _too_large(limit: int) -> GatewayError:
    message = f"The request's body is larger than {limit} bytes (`limits.body_bytes` in weir's config)."
    return GatewayError(413, message, code="request_too_large")


async def read_body(request: web.BaseRequest, limit: int, patience: float, memory: Reservation) -> bytes:
    """The body, decompressed."""
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    content = request.content
    try:
        if content.is_eof():
            data = content.read_nowait()
        else:
            data = await _Upload(request, memory.body).receive(limit, patience)
    except (web.RequestPayloadError, HttpProcessingError):
        raise invalid(None, "The request's body is not framed as its headers say.", "invalid_body") from None
    except TimeoutError:
        message = f"The request's body stalled, or came too slowly (`timeouts.client` is {patience:g} s)."
        raise GatewayError(408, message, code="request_timeout") from None
    if len(data) > limit:
        raise _too_large(limit)
    await memory.body.hold(len(data) * _COPIES)
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    return data if encoding == "identity" else await _inflate(data, encoding, limit, memory)


class _Upload:
    """A body on its way in. It takes room for all of itself early, so that many uploads do not all stop half way.

    A slow client keeps only what it has filled, or it could hold the budget with bytes that it never sends.
    """

    def __init__(self, request: web.BaseRequest, room: Holding) -> None:
        self._request, self._room = request, room
        self._loop = asyncio.get_running_loop()
        self._body = BytesIO()
        self._pace_check: asyncio.TimerHandle | None = None

    async def receive(self, limit: int, patience: float) -> bytes:
        request, now = self._request, self._loop.time
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        began = now()
        try:
            with MovableTimeout(began + patience) as timeout:
                while piece := await request.content.readany():
                    self._body.write(piece)
                    size = self._body.tell()
                    if size > limit:
                        raise _too_large(limit)
                    asked = now()
                    timeout.set(asked + patience + PATIENCE)  # A wait for room is not the client's fault.
                    await self._take_room(size)
                    began += now() - asked
                    timeout.set(min(now(), began + size / _SLOWEST) + patience)
        finally:
            if self._pace_check:
                self._pace_check.cancel()
        return self._body.getvalue()

    async def _take_room(self, size: int) -> None:
        if size < _EARNEST or self._pace_check:
            await self._room.hold(size * _COPIES)
        else:
            await self._room.hold((self._request.content_length or size) * _COPIES)
            self._pace_check = self._loop.call_later(_BEAT, self._check_pace, size)

    def _check_pace(self, earlier: int) -> None:
        size = self._body.tell()
        if size - earlier >= _STEP:
            self._pace_check = self._loop.call_later(_BEAT, self._check_pace, size)
        else:
            self._room.shrink(size * _COPIES)


async def _inflate(data: bytes, encoding: str, limit: int, memory: Reservation) -> bytes:
    if encoding not in ("gzip", "x-gzip", "deflate"):
        message = f"The content encoding {quoted(encoding)} is not supported. Use gzip, deflate or none."
        raise GatewayError(415, message, code="unsupported_encoding")
    try:
        size = await _inflated_size(data, limit)
        await memory.body.hold(size * _COPIES)
        return await memory.work(zlib.decompress, data, _ZLIB_OR_GZIP, size + 1)
    except zlib.error:
        raise invalid(None, f"The request's body is not valid {encoding}.", "invalid_body") from None


async def _inflated_size(data: bytes, limit: int) -> int:
    """What is inflated here is thrown away, so that a bomb takes no memory."""
    inflater, size = zlib.decompressobj(_ZLIB_OR_GZIP), 0
    for at in range(0, len(data), _STEP):
        rest = data[at : at + _STEP]
        while rest and not inflater.eof:
            if size:
                await asyncio.sleep(0)
            size += len(inflater.decompress(rest, _STEP))
            if size > limit:
                raise _too_large(limit)
            rest = inflater.unconsumed_tail
    return size


async def parse_body(data: bytes, limits: Limits, memory: Reservation) -> Json:
    """A large body is measured before it is parsed. A small one is measured by parsing it, which costs nothing more."""
    if len(data) > min(limits.json_containers, limits.json_keys, limits.json_values):
        census = await memory.work(take_census, data)
        _check_counts(census, limits)
        await memory.body.hold(len(data) * (_COPIES - 1) + census.memory)
        body, _ = await memory.work(_parse, data, limits)
        return body
    body, values = _parse(data, limits)
    size = len(data) * _COPIES + values * _VALUE_BYTES
    if not memory.body.try_hold(size):
        del body  # It must not wait in memory that it has not been given.
        await memory.body.hold(size)
        body, _ = _parse(data, limits)
    return body


def _parse(data: bytes, limits: Limits) -> tuple[Json, int]:
    """The object, and how many values it holds."""
    try:
        body, values = loads_within(data, limits.json_depth)
    except TooDeepError:
        limit = f"{limits.json_depth} levels (`limits.json_depth` in weir's config)"
        raise invalid(None, f"The request's JSON is nested deeper than {limit}.", "invalid_json") from None
    except ValueError as error:
        raise invalid(None, f"The request's body is not valid JSON: {error}.", "invalid_json") from None
    if not isinstance(body, dict):
        raise invalid(None, "The request's body must be a JSON object.", "invalid_json")
    return body, values


def _check_counts(census: Census, limits: Limits) -> None:
    """Parsing is one step, in which no other request moves. These limits keep it short."""
    for found, limit, things, key in (
        (census.containers, limits.json_containers, "lists and objects", "json_containers"),
        (census.keys, limits.json_keys, "keys", "json_keys"),
        (census.values, limits.json_values, "values", "json_values"),
    ):
        if found > limit:
            message = f"The request's JSON has more than {limit} {things} (`limits.{key}` in weir's config)."
            raise invalid(None, message, "invalid_json")
