"""A response of server-sent events. Its headers wait for content, so that an early failure gets a real status."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Self

from aiohttp import web

from gateway.config.schema import KeepAlive
from gateway.record import Record

_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class ClientGoneError(Exception):
    """Told apart from the backend's connection errors, which aiohttp raises under the same class."""


class EventStream:
    def __init__(
        self, request: web.BaseRequest, record: Record, keep_alive: KeepAlive, ping: Callable[[], bytes]
    ) -> None:
        self.response = web.StreamResponse(headers=_HEADERS)
        self.begun = False
        self._request, self._record, self._keep_alive, self._ping = request, record, keep_alive, ping
        self._loop = asyncio.get_running_loop()
        self._last_write = 0.0

    def __enter__(self) -> Self:
        self._keeper = asyncio.create_task(self._keep())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._keeper.cancel()

    async def write(self, data: bytes) -> None:
        """Waits for a slow client, which in turn slows the backend."""
        self._last_write = self._loop.time()
        if self._record.capture:
            self._record.capture.written.append(data)
        try:
            if not self.begun:
                self.begun = True
                self.response.headers.update(self._record.headers())
                await self.response.prepare(self._request)
            await self.response.write(data)
        except ConnectionError:
            raise ClientGoneError from None

    async def _keep(self) -> None:
        """Proxies cut a connection that is silent for long."""
        await asyncio.sleep(self._keep_alive.first)
        with suppress(ClientGoneError):
            while True:
                if (quiet := self._loop.time() - self._last_write) >= self._keep_alive.every or not self.begun:
                    await self.write(self._ping())
                else:
                    await asyncio.sleep(self._keep_alive.every - quiet + 0.001)
