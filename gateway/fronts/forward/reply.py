"""A forwarded route's reply, under the backend's own content type."""

from collections.abc import Awaitable

from aiohttp import web

from gateway.fronts.openai.bodies import error_body
from gateway.http.call import HttpCall
from gateway.http.reply import HttpReply
from gateway.serving.forwarded_reply import EVENT_STREAM, media_type
from gateway.serving.operations.forward import Forward
from normalizers.codec import dumps
from normalizers.errors import GatewayError
from normalizers.events import Event, Verbatim

_UNSTATED = {"Content-Type": "application/octet-stream"}


class _Unchanged:
    """The encoder of a stream that is passed on. Only server-sent events have room for a ping or an error."""

    def __init__(self, has_events: bool) -> None:
        self.has_events = has_events

    def encode(self, events: list[Event]) -> bytes:
        return b"".join([event.data for event in events if isinstance(event, Verbatim)])

    def error(self, error: GatewayError) -> bytes:
        return b"data: %b\n\n" % dumps(error_body(error)) if self.has_events else b""

    def ping(self) -> bytes:
        return b": keep-alive\n\n" if self.has_events else b""


class ForwardReply(HttpReply[bytes]):
    """Whether it is a stream, and of what, is only known once the backend answers."""

    def __init__(self, call: HttpCall, operation: Forward) -> None:
        super().__init__(call)
        self._operation = operation
        self._is_raw_stream = False

    async def begin(self) -> None:
        self.deliver = self._deliver

    async def finish(self, result: bytes) -> None:
        await self._end(result)
        if not self._stream:
            self._take_head(self.response)

    def _deliver(self, events: list[Event]) -> Awaitable[None] | None:
        if not self._stream:
            has_events = media_type(self._operation.headers.get("Content-Type", "")) == EVENT_STREAM
            self._is_raw_stream = not has_events
            self._start_stream(_Unchanged(has_events))
            self._take_head(self.response)
        assert self.deliver
        return self.deliver(events)

    def _take_head(self, response: web.StreamResponse) -> None:
        self._call.record.status = self._operation.status
        response.set_status(self._operation.status)
        response.headers.update(_UNSTATED | self._operation.headers)

    async def _fail(self, error: BaseException) -> bool:
        """Sound cannot say that it is cut off. A connection that closes before the body's end does."""
        told = await super()._fail(error)
        if told and self._is_raw_stream and self._call.http.transport:
            self._call.http.transport.close()
        return told
