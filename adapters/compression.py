"""Reads a response's body that the server has compressed."""

import zlib
from collections.abc import Awaitable, Callable

import aiohttp

ENCODINGS = ("gzip", "x-gzip", "deflate")
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_STEP = 1 << 18


class Inflater:
    """However well the body was packed, one read gives a piece of bounded size."""

    def __init__(self, read: Callable[[], Awaitable[bytes]]) -> None:
        self._read = read
        self._zlib = zlib.decompressobj(_ZLIB_OR_GZIP)
        self._has_begun = False

    async def read(self) -> bytes:
        piece = self._inflate(self._zlib.unconsumed_tail)
        while not piece and not self._zlib.eof:
            data = await self._read()
            if not data and self._has_begun:
                raise aiohttp.ClientPayloadError
            if not data:
                break
            self._has_begun = True
            piece = self._inflate(data)
        return piece

    def _inflate(self, data: bytes) -> bytes:
        try:
            return self._zlib.decompress(data, _STEP)
        except zlib.error:
            raise aiohttp.ClientPayloadError from None
