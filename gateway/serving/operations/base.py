"""What `serve` asks of every kind of request."""

from abc import ABC, abstractmethod
from typing import Generic

from msgspec.structs import replace

from gateway.backends.routing import Route
from gateway.serving.attempt import Attempt
from gateway.serving.context import RequestContext
from gateway.serving.failover import Failover
from gateway.serving.reply import Deliver, Result
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.events import Usage
from normalizers.request.admit import AnyRequest, admit
from normalizers.request.kinds import Generation, Request
from normalizers.request.presets import Presets
from normalizers.request.shapes import missing
from normalizers.usage import expected_usage

_LONGEST_USER = 200
_NO_PRESETS = Presets()


def _user(body: Json) -> str | None:
    user = body.get("user") or body.get("safety_identifier")
    return user[:_LONGEST_USER] if isinstance(user, str) else None


class Operation(ABC, Generic[Result]):
    """What one request asks for, and how to get it from a deployment."""

    def __init__(self, request: Request) -> None:
        self.request = request
        """As the client sent it; after `admit`, in good order."""
        self._given = request.body
        self._presets = _NO_PRESETS

    @property
    def generates(self) -> bool:
        return isinstance(self.request, Generation)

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
        record.user = _user(self._given)
        self._presets = route.settings.presets
        if self._presets:
            self.request = replace(self.request, body=self._fitting(self._presets).apply(self._given))
        self.request = self._checked(self.request, context)
        record.trace.describe(self.request)
        self._capture(context)

    def for_target(self, request: AnyRequest, attempt: Attempt) -> AnyRequest:
        """An admitted request, with this attempt's presets in place of the model's."""
        applied, wanted = self._presets, attempt.presets
        if wanted is applied or not (wanted or applied):
            return request
        body = self._fitting(wanted).apply(applied.undo(request.body, self._given))
        return self._checked(replace(request, body=body), attempt.context)

    def _fitting(self, presets: Presets) -> Presets:
        return presets if self.generates else presets.without_sampling()

    def _checked(self, request: AnyRequest, context: RequestContext) -> AnyRequest:
        return admit(request, context.snapshot.bounds, context.record.repairs)

    def _capture(self, context: RequestContext) -> None:
        if context.record.capture:
            context.record.capture.request = self.request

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
