"""AWS's binary event stream. Each message comes out as JSON: an object whose one key is the event's name.

A message is its length, its headers' length, a checksum of the two, the headers, the payload, and a checksum of it all.
"""

import struct
from zlib import crc32

from adapters.framing import too_large
from normalizers.codec import as_object, dumps
from normalizers.errors import broken

_PRELUDE = struct.Struct(">III")
_CHECKSUM = 4
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # Bytes and strings give their own.


class EventStream:
    """Reads AWS's binary event stream as JSON frames."""

    __slots__ = ("_buffer", "_limit")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """A damaged message comes out as an error, so that those before it count however the bytes were split."""
        frames: list[bytes] = []
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _PRELUDE.size:
            size, header_size, checksum = _PRELUDE.unpack_from(buffer)
            if crc32(buffer[:8]) != checksum or size < _PRELUDE.size + header_size + _CHECKSUM:
                return [*frames, b"damaged"]
            if size > self._limit:
                raise too_large(self._limit)
            if len(buffer) < size:
                break
            message = bytes(buffer[: size - _CHECKSUM])
            if crc32(message) != int.from_bytes(buffer[size - _CHECKSUM : size]):
                return [*frames, b"damaged"]
            del buffer[:size]
            end = _PRELUDE.size + header_size
            frames.append(_frame(_headers(message[_PRELUDE.size : end]), message[end:]))
        return frames

    def close(self) -> list[bytes]:
        if self._buffer:
            raise broken("it ends in the middle of an event")
        return []


def _headers(data: bytes) -> dict[bytes, bytes]:
    headers, at = {}, 0
    while at < len(data):
        name = data[at + 1 : at + 1 + data[at]]
        at += len(name) + 2
        size = _FIXED_SIZES.get(data[at - 1])
        if size is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        headers[name], at = data[at : at + size], at + size
    return headers


def _frame(headers: dict[bytes, bytes], payload: bytes) -> bytes:
    if name := headers.get(b":event-type"):
        return b'{"%b":%b}' % (name, payload or b"{}")
    kind = headers.get(b":exception-type") or headers.get(b":error-code", b"")
    said = as_object(payload) or {"message": (headers.get(b":error-message") or payload).decode(errors="replace")}
    return dumps({"error": said | {"type": kind.decode(errors="replace")}})
