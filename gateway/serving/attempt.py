"""One try at one deployment."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import aiohttp

from adapters.base import Adapter, BackendRequest
from adapters.client import ERROR_BYTES, BackendResponse, unreachable
from gateway.backends.deployment import Deployment
from gateway.capture import BackendCapture
from gateway.config.schema import Timeouts
from gateway.record import AttemptRecord
from gateway.serving.context import RequestContext
from gateway.serving.tally import counted
from normalizers.codec import as_object
from normalizers.errors import GatewayError, Relayed
from normalizers.repairs import Repairs
from normalizers.request.kinds import RelayedRequest, Request
from normalizers.request.plan import DeploymentTraits
from normalizers.request.presets import Presets

Timeout = Literal["first_event", "idle", "total"]

_Result = TypeVar("_Result")
_SYMPTOMS = {"first_event": "sent nothing for", "idle": "fell silent for", "total": "did not finish in"}


def timed_out(which: Timeout, timeouts: Timeouts) -> GatewayError:
    cause = f"{_SYMPTOMS[which]} {getattr(timeouts, which):g} s (`timeouts.{which}`)"
    return GatewayError(504, f"The backend {cause}.", code="backend_timeout", cause=cause, retryable=which != "total")


class UselessCureError(Exception):
    """A cure left the request as it was when it failed."""


@dataclass(slots=True)
class Attempt:
    """What an operation is given to ask one deployment: what is known of it, the time left, and the way to it."""

    context: RequestContext
    record: AttemptRecord
    presets: Presets
    """What the config does to the request's parameters, for this target."""
    timeouts: Timeouts
    deadline: float
    """By `timeouts.total`, on the event loop's clock."""
    refused: BackendRequest | None
    """What the attempt before sent, if this one is meant to cure it."""
    bounds_whole_reply: bool = False
    """`first_event` was set for this backend, model or target, and so holds for an unstreamed reply too."""
    sent: BackendRequest | None = None
    """The first that this one sent."""
    deployment: Deployment = field(init=False)
    adapter: Adapter = field(init=False)
    repairs: Repairs = field(init=False)

    def __post_init__(self) -> None:
        self.deployment, self.repairs = self.record.deployment, self.record.repairs
        self.adapter = self.deployment.adapter

    @property
    def traits(self) -> DeploymentTraits:
        assert self.record.traits is not None
        return self.record.traits

    def first_deadline(self, streamed: bool) -> tuple[float, Timeout]:
        """When a request that is sent now must have its first output, and which timeout says so."""
        first_event = asyncio.get_running_loop().time() + self.timeouts.first_event
        if (streamed or self.bounds_whole_reply) and first_event < self.deadline:
            return first_event, "first_event"
        return self.deadline, "total"

    async def send(self, request: Request, encoded: BackendRequest | None = None) -> BackendResponse:
        """A response that reports success. Any other is raised. `encoded` is for a request that is only forwarded."""
        adapter, record = self.adapter, self.context.record
        highest_success = 299 if encoded else 200
        encoded = encoded or adapter.encode(request, self.repairs)
        if self.sent is None:
            if encoded == self.refused:
                raise UselessCureError
            self.sent = encoded
            self.record.sent = True
            if self.record.resumed_after is None:
                self.context.memory.reply.shrink()  # What an earlier attempt read is gone.
        capture = None
        if record.capture:
            capture = BackendCapture(request, encoded)
            self.record.exchanges.append(capture)
        headers = self.context.headers_for(self.deployment)
        headers["X-Request-Id"] = record.id
        headers.update(record.trace.headers(self.record))
        response = await adapter.send(encoded, headers)
        if capture:
            capture.listen(response)
        if not 200 <= response.status <= highest_success:
            raise await self._failure(request, response)
        response.read_through, response.read = response.read, counted(response, self.context.memory.reply)
        return response

    async def fetch(self, request: Request, limit: int) -> bytes:
        """A whole reply, or as much of it as passes `limit`."""
        try:
            with await self.send(request) as response:
                return await response.read_up_to(limit)
        except aiohttp.ClientError as error:
            raise unreachable(error) from None

    async def in_time(self, work: Awaitable[_Result]) -> _Result:
        """For work that comes before the reply, or gives all of it at once."""
        deadline, which = self.first_deadline(streamed=False)
        try:
            async with asyncio.timeout_at(deadline):
                return await work
        except TimeoutError:
            raise timed_out(which, self.timeouts) from None

    async def _failure(self, request: Request, response: BackendResponse) -> GatewayError:
        with response:
            body = await response.read_up_to(ERROR_BYTES)
        error = self.adapter.error(request, response.status, body, response.headers)
        if not isinstance(request, RelayedRequest):
            return error
        error.cure = None
        if response.status >= 400 and as_object(body):
            # The vendor's complaint about weir's account must not pass for one about the client's key.
            status = error.status if error.code == "backend_unauthorized" else response.status
            error.relayed = Relayed(status, self.adapter.redact(body))
        return error
