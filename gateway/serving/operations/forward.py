"""Every other inference route. Request and reply pass as they are, but for the model's name."""

import asyncio
import time
from functools import partial
from typing import NamedTuple

import aiohttp
from msgspec.structs import replace

from adapters import forwarding
from adapters.client import BackendResponse, unreachable
from gateway.access.meter import past_budget
from gateway.serving.attempt import Attempt, timed_out
from gateway.serving.context import RequestContext
from gateway.serving.failover import Failover
from gateway.serving.forwarded_reply import ForwardedReader
from gateway.serving.operations.base import Operation
from gateway.serving.reply import Deliver
from gateway.serving.spending import within_budget
from gateway.serving.timeout import MovableTimeout
from normalizers.errors import GatewayError, quoted
from normalizers.events import Usage, Verbatim
from normalizers.request.admit import AnyRequest
from normalizers.request.forwarded import ForwardedRequest, NestedOptions
from normalizers.request.forwarded_usage import forwarded_usage

_PASSED_HEADERS = ("Content-Type", "Content-Disposition", "metadata")
"""`metadata` describes a reply of raw vectors."""


class Terms(NamedTuple):
    """What differs among the forwarded routes."""

    operation: str
    """Its name in telemetry."""
    metered: bool = True
    """A model runs, so its tokens count against a key."""
    generates: bool = False
    options: NestedOptions | None = None
    other_path: str = ""
    """The same route on a server that does not have it under this path."""
    administers: bool = False
    """It may change the server, so it is sent only once, and a `model` in its reply is the server's own word."""


class Forward(Operation[bytes]):
    """A request that is passed on. Its result is as much of the reply as has not been delivered."""

    request: ForwardedRequest

    def __init__(self, request: ForwardedRequest, terms: Terms) -> None:
        if terms.options:
            request = replace(request, body=terms.options.lifted(request.body))
        super().__init__(request)
        self._terms = terms
        self.status = 200
        self.headers: dict[str, str] = {}
        """Of the backend's reply. They are set before any of it is delivered."""

    @property
    def generates(self) -> bool:
        return self._terms.generates

    def _checked(self, request: AnyRequest, context: RequestContext) -> AnyRequest:
        """Its fields are the backend's to check."""
        return request

    def _capture(self, context: RequestContext) -> None:
        """It is left out of recordings, which could not play it back."""

    def expected_usage(self) -> Usage:
        if not self._terms.metered:
            return Usage(0, 0)
        return forwarded_usage(self.request, self.generates)

    async def run(self, failover: Failover, deliver: Deliver | None) -> bytes:
        async def ask(attempt: Attempt) -> bytes:
            try:
                if self.generates:
                    request = self.for_target(self.request, attempt)
                    return await within_budget(attempt, request, partial(self._attempt, attempt, deliver))
                return await self._attempt(attempt, deliver)
            except GatewayError as error:
                error.cure = None  # weir does not know the fields, so it cannot change them.
                error.retryable &= not self._terms.administers
                raise

        allowance = failover.context.allowance
        if allowance and not self.generates and not await allowance.covers(self.expected_usage().completion):
            raise past_budget()  # Pictures and speech cannot be cut short.
        return await failover.run(ask)

    async def _attempt(self, attempt: Attempt, deliver: Deliver | None) -> bytes:
        record = attempt.context.record
        sent = self.for_target(self.request, attempt).changed(model=attempt.deployment.model)
        if self._terms.options:
            sent = replace(sent, body=self._terms.options.restored(sent.body))
        reader = ForwardedReader(None if self._terms.administers else self.model, attempt.adapter)
        try:
            with await attempt.in_time(self._send(attempt, sent)) as response:
                self.status = response.status
                self.headers = {name: response.headers[name] for name in _PASSED_HEADERS if name in response.headers}
                if deliver and reader.comes_in_pieces(response):
                    record.stream = True
                    rest = await _pass_on(attempt, response, reader, deliver)
                else:
                    rest = await attempt.in_time(reader.whole(response, attempt.context.memory))
        except BaseException as error:
            if record.first_content or isinstance(error, asyncio.CancelledError):
                record.usage = self._used(reader)
            if isinstance(error, aiohttp.ClientError):
                raise unreachable(error) from None
            raise
        record.usage = self._used(reader)
        return rest

    def _used(self, reader: ForwardedReader) -> Usage | None:
        if not self._terms.metered:
            return None
        if reader.usage:
            return reader.usage
        expected = self.expected_usage()
        output = reader.events if self.generates else expected.completion
        return Usage(expected.prompt, output, extra={"estimated": True})

    async def _send(self, attempt: Attempt, request: ForwardedRequest) -> BackendResponse:
        said = ""
        for path in filter(None, (request.path, self._terms.other_path)):
            request = replace(request, path=path)
            encoded = forwarding.encode(attempt.adapter, request)
            if encoded is None:
                break
            try:
                return await attempt.send(request, encoded)
            except GatewayError as error:
                if not _lacks_route(error):
                    raise
                said = f" {error.message}"
        message = f"The backend of the model {quoted(self.model)} does not have the route {self.request.path}.{said}"
        raise GatewayError(404, message, code="unsupported_value", param="model")


def _lacks_route(error: GatewayError) -> bool:
    """A server may also forbid a route that is switched off. That must not count against its health."""
    if error.code == "backend_not_found":
        return "model" not in error.message.lower()
    return error.cause == "answered 403"


async def _pass_on(attempt: Attempt, response: BackendResponse, reader: ForwardedReader, deliver: Deliver) -> bytes:
    """Delivers a stream as it comes. Returns what stood after its last whole event."""
    record, timeouts, end = attempt.context.record, attempt.timeouts, attempt.deadline
    opened, now = attempt.record.open, asyncio.get_running_loop().time
    first, running_out = attempt.first_deadline(streamed=True)
    try:
        with MovableTimeout(first) as timer:
            while data := await response.read_through():
                if ready := reader.feed(data):
                    record.first_content = record.first_content or time.monotonic()
                    running_out = "idle"
                    if slow_client := deliver([Verbatim(ready, True)]):
                        timer.set(end)  # That is not the backend's fault.
                        opened.waits_for = "client"
                        await slow_client
                    opened.heard, opened.waits_for = True, "next_output"
                    timer.set(min(now() + timeouts.idle, end))
    except TimeoutError:
        raise timed_out("total" if now() >= end else running_out, timeouts) from None
    return reader.rest()
