"""Replies over HTTP: one JSON body, or a stream of server-sent events."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Generic, Protocol

from aiohttp import web

from gateway.http.call import HttpCall
from gateway.http.stream import EventStream
from gateway.serving.reply import Deliver, Result
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import Event


class Encoder(Protocol):
    """One streamed reply in a client's protocol."""

    def encode(self, events: list[Event]) -> bytes: ...

    def error(self, error: GatewayError) -> bytes:
        """The last bytes of a stream that broke."""

    def ping(self) -> bytes:
        """Fills a silence, which may come before the first event."""


class HttpReply(ABC, Generic[Result]):
    """A reply to an HTTP request. When `serve` has returned, `response` is what the endpoint returns."""

    response: web.StreamResponse

    def __init__(self, call: HttpCall) -> None:
        self.deliver: Deliver | None = None
        self._call = call
        self._stream: EventStream | None = None
        self._ended = False

    async def begin(self) -> None:
        pass

    @abstractmethod
    async def finish(self, result: Result) -> None: ...

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        try:
            if not isinstance(error, Exception | asyncio.CancelledError):
                return False
            return await self._fail(error)
        finally:
            self.deliver = None  # It may be a method of this reply, and that cycle would keep the request's body.
            if self._stream:
                self._stream.close()

    async def _fail(self, error: BaseException) -> bool:
        """Ends a stream that has begun with an error event. Any other failure is the handler's to tell."""
        call, stream = self._call, self._stream
        reworded = self._in_own_words(error) if isinstance(error, GatewayError) else error
        if stream and stream.begun and not self._ended and not call.left(error):
            call.record.error = call.explain(reworded)
            await stream.write(self._encoder.error(call.record.error))
            return True
        if reworded is not error:
            raise reworded from None
        return False

    def _in_own_words(self, error: GatewayError) -> GatewayError:
        """For a front whose fields are not a chat's."""
        return error

    def _start_stream(self, encoder: Encoder) -> None:
        call = self._call
        stream = EventStream(call.http, call.record, call.snapshot.config.keep_alive, encoder.ping)

        def deliver(events: list[Event]) -> Awaitable[None] | None:
            """While an encoder holds events back, the stream is silent and needs its pings."""
            data = encoder.encode(events)
            return stream.send(data) if data else None

        self._stream, self._encoder = stream, encoder
        self.deliver, self.response = deliver, stream.response

    async def _end(self, data: bytes) -> None:
        """Sends a stream's last bytes, or all of an unstreamed reply."""
        self._ended = True
        if self._stream:
            await self._stream.write(data)
        else:
            self.response = self._call.json(data)


class JsonReply(HttpReply[Result]):
    """A reply that is always one body."""

    def __init__(self, call: HttpCall, render: Callable[[Result], Json | bytes]) -> None:
        super().__init__(call)
        self._render = render

    async def finish(self, result: Result) -> None:
        self.response = self._call.json(self._render(result))
