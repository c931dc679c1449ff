"""A prompt's tokens: as the vendor or the server counts them, or else estimated. Counting costs a key no tokens."""

from contextlib import suppress

from gateway.backends.deployment import Deployment
from gateway.backends.routing import Route
from gateway.serving.attempt import Attempt
from gateway.serving.context import RequestContext
from gateway.serving.failover import Failover
from gateway.serving.native import NativeRequest
from gateway.serving.operations.base import Operation
from gateway.serving.reply import Deliver
from normalizers.codec import as_object
from normalizers.errors import GatewayError, broken, invalid
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest
from normalizers.request.plan import plan

_LARGEST = 1 << 20

Count = bytes | int
"""The vendor's whole answer, or the number alone."""


class CountTokens(Operation[Count]):
    """A request for the size of a prompt."""

    request: ChatRequest

    def __init__(self, request: ChatRequest, native: NativeRequest) -> None:
        super().__init__(request)
        self._native = native

    def admit(self, context: RequestContext, route: Route) -> None:
        super().admit(context, route)
        context.record.stream = self.request.stream
        self._native.admit(route, context.record.repairs)

    async def run(self, failover: Failover, deliver: Deliver | None) -> Count:
        """The target whose turn it is does the counting, if it can."""
        context, route, counts = failover.context, failover.route, self._native.is_spoken_by
        first = route.in_order(self.request)[0]
        if counts(first):
            try:
                return await failover.run(self._attempt)
            except GatewayError as error:
                if error.clients_fault or all(map(counts, route.deployments)):
                    raise
        elif tokens := await self._ask_server(first, context.record.repairs.copy()):
            return tokens
        context.record.repairs.fire(Repair.USAGE_ESTIMATE)
        estimate = await context.snapshot.estimator.estimate(None, self.request, b"")
        return estimate.prompt

    async def _ask_server(self, deployment: Deployment, repairs: Repairs) -> int | None:
        """It counts the prompt that a chat would send, with any tools that weir describes there."""
        with suppress(GatewayError):  # An estimate serves an agent better than an error.
            traits, adapter = await deployment.traits(self.request), deployment.adapter
            if adapter.self_hosted:
                chat = self._native.translated(self.request, adapter, traits.needs, repairs)
                sent, _ = plan(chat.changed(model=deployment.model), traits, repairs)
                return await adapter.count(adapter.encode(sent, repairs).body)
        return None

    async def _attempt(self, attempt: Attempt) -> bytes:
        if not self._native.is_spoken_by(attempt.deployment):
            raise invalid("model", "This model's backend does not count tokens.", "unsupported_value")
        sent = self._native.relayed(self.request, attempt.deployment, attempt.repairs)
        body = await attempt.in_time(attempt.fetch(sent, _LARGEST))
        counts = as_object(body)
        if not counts or "error" in counts:
            raise broken("it is not a count of tokens")
        return body
