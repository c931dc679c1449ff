"""Reads a request's body as a JSON object, whatever its content type, within the limits."""

import asyncio
import zlib

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.config.schema import Limits
from gateway.serving.timeout import MovableTimeout
from normalizers.codec import Json, TooDeepError, loads_within
from normalizers.errors import GatewayError, invalid, quoted

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_STEP = 1 << 20
_SLOWEST = 4096
"""Bytes a second that a body must average."""


def _too_large(limit: int) -> GatewayError:
    message = f"The request's body is larger than {limit} bytes (`limits.body_bytes` in weir's config)."
    return GatewayError(413, message, code="request_too_large")


async def read_body(request: web.BaseRequest, limit: int, patience: float) -> bytes:
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    content = request.content
    try:
        data = content.read_nowait() if content.is_eof() else await _receive(request, limit, patience)
    except (web.RequestPayloadError, HttpProcessingError):
        raise invalid(None, "The request's body is not framed as its headers say.", "invalid_body") from None
    except TimeoutError:
        message = f"The request's body stalled, or came too slowly (`timeouts.client` is {patience:g} s)."
        raise GatewayError(408, message, code="request_timeout") from None
    if len(data) > limit:
        raise _too_large(limit)
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    return data if encoding == "identity" else _inflate(data, encoding, limit)


def parse_json(data: bytes, limits: Limits) -> Json:
    _check_containers(data, limits.json_containers)
    try:
        body = loads_within(data, limits.json_depth)
        if not isinstance(body, dict):
            raise invalid(None, "The request's body must be a JSON object.", "invalid_json")
    except TooDeepError:
        limit = f"{limits.json_depth} levels (`limits.json_depth` in weir's config)"
        raise invalid(None, f"The request's JSON is nested deeper than {limit}.", "invalid_json") from None
    except ValueError as error:
        raise invalid(None, f"The request's body is not valid JSON: {error}.", "invalid_json") from None
    return body


def _check_containers(data: bytes, limit: int) -> None:
    """Before it is parsed: an empty list is 2 bytes here and 56 in memory. Brackets in strings do not count."""
    count, in_string, escape = 0, 0, b""
    for at in range(0, len(data) if len(data) > limit else 0, _STEP):
        piece = (escape + data[at : at + _STEP]).replace(b"\\\\", b"")
        parts, escape = piece.replace(b'\\"', b"").split(b'"'), b"\\" if piece.endswith(b"\\") else b""
        outside, in_string = b"".join(parts[in_string::2]), (in_string + len(parts) - 1) % 2
        if (count := count + outside.count(b"[") + outside.count(b"{")) > limit:
            message = f"The request's JSON has more than {limit} lists and objects (`limits.json_containers`)."
            raise invalid(None, message, "invalid_json")


async def _receive(request: web.BaseRequest, limit: int, patience: float) -> bytes:
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    now = asyncio.get_running_loop().time
    pieces, size, began = [], 0, now()
    with MovableTimeout(began + patience) as timeout:
        while piece := await request.content.readany():
            pieces.append(piece)
            if (size := size + len(piece)) > limit:
                raise _too_large(limit)
            timeout.set(min(now(), began + size / _SLOWEST) + patience)
    return b"".join(pieces)


def _inflate(data: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "x-gzip", "deflate"):
        message = f"The content encoding {quoted(encoding)} is not supported. Use gzip, deflate or none."
        raise GatewayError(415, message, code="unsupported_encoding")
    try:
        # Measured first and thrown away, so that a bomb takes no memory.
        inflater, rest, size = zlib.decompressobj(_ZLIB_OR_GZIP), data, 0
        while rest and not inflater.eof:
            if (size := size + len(inflater.decompress(rest, _STEP))) > limit:
                raise _too_large(limit)
            rest = inflater.unconsumed_tail
        return zlib.decompress(data, _ZLIB_OR_GZIP)
    except zlib.error:
        raise invalid(None, f"The request's body is not valid {encoding}.", "invalid_body") from None
