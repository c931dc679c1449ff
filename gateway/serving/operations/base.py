"""What `serve` asks of every kind of request."""

from abc import ABC, abstractmethod
from typing import Generic

from gateway.backends.routing import Route
from gateway.serving.context import RequestContext
from gateway.serving.failover import Failover, Result
from gateway.serving.reply import Deliver
from normalizers.errors import invalid
from normalizers.events import Usage
from normalizers.request.admit import admit
from normalizers.request.kinds import Request
from normalizers.request.shapes import missing
from normalizers.usage import expected_usage


class Operation(ABC, Generic[Result]):
    """What one request asks for, and how to get it from a deployment."""

    def __init__(self, request: Request) -> None:
        self.request = request
        """As the client sent it; after `admit`, in good order."""

    @property
    def model(self) -> str:
        model = self.request.body.get("model")
        if model is None:
            raise missing("model")
        if not isinstance(model, str):
            raise invalid("model", "`model` must be a string.", "invalid_type")
        return model

    def admit(self, context: RequestContext, route: Route) -> None:
        """Refuses the request, or puts it in good order. What is done here holds for every target."""
        record = context.record
        record.operation = self.request.operation
        self.request = admit(self.request, context.snapshot.bounds, record.repairs)
        record.trace.describe(self.request)
        if record.capture:
            record.capture.request = self.request

    def expected_usage(self) -> Usage:
        """What to reserve of a key's limits."""
        return expected_usage(self.request)

    @abstractmethod
    async def run(self, failover: Failover, deliver: Deliver | None) -> Result:
        """Gets the answer from the backends. Returns what it has not handed to `deliver`."""

    def cache_key(self, context: RequestContext, route: Route) -> str | None:
        """None if the answer is not to be cached. An operation that gives a key also has `pack` and `unpack`."""
        return None

    def pack(self, result: Result) -> bytes:
        raise NotImplementedError

    def unpack(self, data: bytes) -> Result:
        raise NotImplementedError
