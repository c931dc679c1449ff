"""What an endpoint is, and what it is given."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, TypeVarTuple

import structlog
from aiohttp import web

from gateway.access.keys import Caller
from gateway.access.other_models import check_other_models
from gateway.http.body import parse_body, read_body
from gateway.http.stream import ClientGoneError
from gateway.record import Record
from gateway.service import Service
from gateway.serving.context import RequestContext
from gateway.serving.snapshot import Snapshot
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError

Audience = Literal["client", "probe", "scraper", "page", "operator", "playground"]
"""It decides the port and the key. A `page` holds no data and needs none. The playground is an operator as a client."""
ErrorBody = Callable[[GatewayError], Json]

_Given = TypeVarTuple("_Given")
_Made = TypeVar("_Made")


@dataclass(slots=True, eq=False)
class HttpCall:
    """One HTTP request: its body, the ways to answer it in one piece, and what a failure means for it."""

    http: web.BaseRequest
    service: Service
    context: RequestContext
    name: str = ""
    """What stood for the `*` at the end of the endpoint's path."""
    model: str = ""
    """The one that the path names."""
    task: asyncio.Task[object] | None = None
    interruption: GatewayError | None = None
    """Why weir itself has cancelled the task."""
    record: Record = field(init=False)
    snapshot: Snapshot = field(init=False)

    def __post_init__(self) -> None:
        self.record, self.snapshot = self.context.record, self.context.snapshot

    @property
    def caller(self) -> Caller:
        return self.context.caller

    async def body(self) -> Json:
        return await self.parse(await self.read())

    async def parse(self, data: bytes) -> Json:
        config, key = self.snapshot.config, self.caller.key
        body = await parse_body(data, config.limits, self.context.memory)
        if key and "*" not in key.models:
            await self.work(check_other_models, body, key, config)
        return body

    async def read(self) -> bytes:
        """The body as it came. It has room in the memory budget until the response has been sent."""
        config = self.snapshot.config
        data = await read_body(self.http, config.limits.body_bytes, config.timeouts.client, self.context.memory)
        if self.record.capture:
            self.record.capture.body = data
        return data

    async def work(self, step: Callable[[*_Given], _Made], *given: *_Given) -> _Made:
        """A step whose time grows with the body. For a large one it runs in a thread, so that other streams go on."""
        return await self.context.memory.work(step, *given)

    def json(self, body: Json | bytes) -> web.Response:
        record, data = self.record, body if isinstance(body, bytes) else dumps(body)
        if record.capture:
            record.capture.written.append(data)
        return web.Response(body=data, status=record.status, headers=record.headers(), content_type="application/json")

    def refuse(self, error: GatewayError, error_body: ErrorBody) -> web.Response:
        self.record.status, self.record.error = error.status, error
        if relayed := error.relayed:
            self.record.status = relayed.status
        response = self.json(relayed.body if relayed else error_body(error))
        if relayed and relayed.streamed:
            response.content_type = "text/event-stream"
        if error.retry_after is not None:
            response.headers["Retry-After"] = str(math.ceil(error.retry_after))
        if error.code == "insufficient_quota" or (
            error.status >= 500 and not error.retryable and error.retry_after is None
        ):
            response.headers["x-should-retry"] = "false"  # The official SDKs would retry any 429 or 5xx.
        return response

    def cut_short(self) -> None:
        """Ends it with an error, because weir is stopping."""
        message = "weir is stopping, and the reply did not finish in time (`shutdown.grace`)."
        self._interrupt(GatewayError(503, message, code="shutting_down", retryable=True))

    def cancel(self) -> None:
        """Ends it at an admin's word, with a status that no client retries."""
        if self.http.protocol.writing_paused and self.http.transport:
            self.http.transport.abort()  # A client that does not read cannot be told.
        else:
            message = "An admin of this gateway cancelled the request."
            self._interrupt(GatewayError(410, message, code="cancelled_by_admin"))

    def _interrupt(self, error: GatewayError) -> None:
        if self.task and not self.interruption:
            self.interruption = error
            self.task.cancel()

    def left(self, error: BaseException) -> bool:
        """Whether `error` means that the client has gone."""
        if isinstance(error, asyncio.CancelledError):
            return not self.interruption or self.http.transport is None
        return isinstance(error, ClientGoneError | ConnectionError)

    def explain(self, error: BaseException) -> GatewayError:
        """What to tell a client that is still there."""
        if isinstance(error, GatewayError):
            return error
        if isinstance(error, asyncio.CancelledError) and self.task and self.interruption:
            self.task.uncancel()
            interruption, self.interruption = self.interruption, None
            return interruption
        structlog.get_logger().exception("bug", request_id=self.record.id)
        message = f"weir failed. Its log has the details, under the id {self.record.id}."
        return GatewayError(500, message, code="internal_error")


class Endpoint(NamedTuple):
    """One route, and the function that answers it."""

    method: str
    path: str
    """It may end in `/*`."""
    handle: Callable[[HttpCall], Awaitable[web.StreamResponse]]
    error_body: ErrorBody
    audience: Audience = "client"
