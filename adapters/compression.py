"""Reads a response's body that the server has compressed."""

import zlib
from collections.abc import Awaitable, Callable

import aiohttp

ENCODINGS = ("gzip", "x-gzip", "deflate", "br", "zstd")
"""weir asks only for the first. The last two fail here, so that they do not pass for a plain body."""
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_NO_HEADER = -zlib.MAX_WBITS
_STEP = 1 << 18


class CompressionError(aiohttp.ClientError):
    """A body is corrupt, or is compressed in a way that weir cannot read."""


class Inflater:
    """However well the body was packed, one read gives a piece of bounded size.

    A body may be several gzip members, and the last may lack its trailer: it is for HTTP to say where the body ends.
    """

    def __init__(self, read: Callable[[], Awaitable[bytes]], encoding: str) -> None:
        self._read, self._encoding = read, encoding
        self._member: zlib._Decompress | None = None
        self._packed = b""

    async def read(self) -> bytes:
        while True:
            if self._member is None and self._packed:
                self._member = zlib.decompressobj(self._format())
            if piece := self._inflate():
                return piece
            if not self._packed:
                self._packed = await self._read()
                if not self._packed:
                    return b""

    def _format(self) -> int:
        has_zlib_header = self._packed[0] & 0xF == zlib.DEFLATED
        return _NO_HEADER if self._encoding == "deflate" and not has_zlib_header else _ZLIB_OR_GZIP

    def _inflate(self) -> bytes:
        member = self._member
        if member is None:
            return b""
        try:
            piece = member.decompress(self._packed, _STEP)
        except zlib.error:
            raise CompressionError from None
        if member.eof:
            self._member, self._packed = None, member.unused_data
        else:
            self._packed = member.unconsumed_tail
        return piece
