"""A response of server-sent events. Its headers wait for content, so that an early failure gets a real status."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

from aiohttp import HttpVersion11, web

from gateway.config.schema import KeepAlive
from gateway.record import Record

_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class ClientGoneError(Exception):
    """Told apart from the backend's connection errors, which aiohttp raises under the same class."""


class EventStream:
    """aiohttp writes the headers and the end. The rest goes straight to the socket, past five of its layers."""

    def __init__(
        self, request: web.BaseRequest, record: Record, keep_alive: KeepAlive, ping: Callable[[], bytes]
    ) -> None:
        self.response = web.StreamResponse(headers=_HEADERS)
        self.begun = False
        self._request, self._connection, self._record = request, request.protocol, record
        self._keep_alive, self._ping = keep_alive, ping
        self._loop = asyncio.get_running_loop()
        self._chunked = request.version >= HttpVersion11
        self._first = b""  # It waits for the headers.
        self._last_write = 0.0
        self._pinging: asyncio.Task[None] | None = None
        self._timer = self._loop.call_later(keep_alive.first, self._keep)

    def close(self) -> None:
        """Stops the pings."""
        self._timer.cancel()
        if self._pinging:
            self._pinging.cancel()

    def send(self, data: bytes) -> Awaitable[None] | None:
        """Returns what to wait for, if anything: the headers, or a slow client, which in turn slows the backend."""
        if not self.begun:
            self._first += data
            return self
        connection, self._last_write = self._connection, self._loop.time()
        if self._record.capture:
            self._record.capture.written.append(data)
        if (transport := connection.transport) is None or transport.is_closing():
            raise ClientGoneError
        if data:
            transport.write(b"%x\r\n%b\r\n" % (len(data), data) if self._chunked else data)
        return self if connection.writing_paused else None

    async def write(self, data: bytes) -> None:
        if waiting := self.send(data):
            await waiting

    def __await__(self) -> Generator[Any, None, None]:
        """`send` returns the stream and not a coroutine, since its caller may be cancelled before it can wait."""
        return self._catch_up().__await__()

    async def _catch_up(self) -> None:
        try:
            if not self.begun:
                await self._begin()
            if self._connection.writing_paused:
                await self._request.writer.drain()
        except ConnectionError:
            raise ClientGoneError from None

    async def _begin(self) -> None:
        self.begun = True
        self.response.headers.update(self._record.headers())
        if not self._chunked:
            self.response.force_close()  # Only that can end it.
        await self.response.prepare(self._request)
        first, self._first = self._first, b""
        self.send(first)

    def _keep(self) -> None:
        """Proxies cut a connection that is silent for long."""
        wait = self._last_write + self._keep_alive.every - self._loop.time()
        if wait <= 0 or not self.begun:
            wait = self._keep_alive.every
            if not self._connection.writing_paused:
                self._pinging = self._loop.create_task(self._send_ping())
        self._timer = self._loop.call_later(wait + 0.001, self._keep)

    async def _send_ping(self) -> None:
        with suppress(ClientGoneError):
            await self.write(self._ping())
