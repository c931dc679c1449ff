"""The three ways to ask one deployment for a generation: repaired, translated and repaired, or relayed as it came."""

from abc import ABC, abstractmethod

from adapters.base import Decoder
from adapters.translation.seals import NO_SEALS
from gateway.serving.attempt import Attempt
from gateway.serving.native import NativeRequest
from gateway.serving.relay import RelayDecoder, RelayPipeline
from gateway.serving.reply import Deliver
from gateway.serving.seals import SealStore, in_place
from normalizers.errors import GatewayError
from normalizers.events import Event, Finish, Seal, Usage
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import ChatRequest, Generation, RelayedRequest
from normalizers.request.plan import plan


class Exchange(ABC):
    """What one attempt sends, and how it reads what comes back. `prepare` sets the three fields."""

    sent: Generation
    decoder: Decoder | RelayDecoder
    stages: Pipeline | RelayPipeline
    streams_calls = False
    """Calls in the text begin before they have parsed."""

    @abstractmethod
    async def prepare(self) -> None: ...

    def delivering(self, deliver: Deliver | None) -> Deliver | None:
        """The way of a stream's events from the stages to `deliver`."""
        return deliver

    def reconsider(self, error: GatewayError) -> None:  # noqa: B027 - optional.
        """Adds to a failure what only this kind of exchange knows of its cure."""

    @abstractmethod
    async def conclude(self, events: list[Event]) -> list[Event]:
        """Records how a whole reply ended. Returns its undelivered `events`, with the usage last."""


class RepairedExchange(Exchange):
    """The request is fitted to the deployment, and the reply passes through the stages."""

    stages: Pipeline
    _seals_in_place = False

    def __init__(self, attempt: Attempt, request: Generation) -> None:
        self._attempt, self._request = attempt, request
        self._issuer = attempt.adapter.issuer
        self._seal_store = SealStore(attempt.context.store, attempt.context.caller.name)

    async def prepare(self) -> None:
        attempt = self._attempt
        sent = self._request.changed(model=attempt.deployment.model)
        if attempt.context.caller.pays and attempt.adapter.self_hosted and sent.can_stream:
            sent = sent.changed(stream=True)  # Or nobody would know how much a client that leaves had generated.
        if isinstance(sent, ChatRequest):
            sent = await self._seal_store.restore(sent, self._issuer, attempt.repairs, partial=self._seals_in_place)
        self.sent, reply_plan = plan(sent, attempt.traits, attempt.repairs)
        reply_plan.seals_in_place, reply_plan.streams_calls = self._seals_in_place, self.streams_calls
        self.stages = Pipeline(reply_plan, attempt.repairs)
        self.decoder = attempt.adapter.decoder(self.sent)

    async def conclude(self, events: list[Event]) -> list[Event]:
        stages, context = self.stages, self._attempt.context
        self._attempt.deployment.findings.splits_reasoning |= stages.server_splits_reasoning
        context.record.finish_reasons = [event.reason for event in events if isinstance(event, Finish)]
        usage = await context.snapshot.estimator.settle(
            stages.usage, self.sent, stages.output, context.record, shown=self._request.wants_usage
        )
        if NO_SEALS in self.sent.needs:
            await self._seal_store.forget_restored()
        if self._issuer:
            events = await self._keep_seals(events, self._issuer)
        return [*events, usage] if usage else events

    async def _keep_seals(self, events: list[Event], issuer: str) -> list[Event]:
        return await self._seal_store.keep(events, issuer, self.stages.first_call_ids)


class TranslatedExchange(RepairedExchange):
    """A native request, in chat's form. Its API hands out each seal with the block that it follows."""

    _request: ChatRequest
    _seals_in_place = True

    def __init__(self, attempt: Attempt, request: ChatRequest, native: NativeRequest) -> None:
        super().__init__(attempt, native.translated(request, attempt.adapter, attempt.traits.needs, attempt.repairs))
        self._native = native
        self._seals: list[Seal] = []
        self._owes_usage = native.opens_with_usage and request.stream

    async def prepare(self) -> None:
        await super().prepare()
        if self._owes_usage and isinstance(self.sent, ChatRequest):
            self.sent = self._attempt.adapter.with_early_usage(self.sent)

    def delivering(self, deliver: Deliver | None) -> Deliver | None:
        if deliver is None or not (self._issuer or self._owes_usage):
            return deliver
        return lambda events: deliver(self._completed(events))

    def _completed(self, events: list[Event]) -> list[Event]:
        if self._issuer:
            events = in_place(events, self._issuer, self._seals)
        if self._owes_usage:
            self._owes_usage = False
            if early := self.stages.usage:
                return [Usage(early.prompt, 0, None, early.extra), *events]
        return events

    def reconsider(self, error: GatewayError) -> None:
        self._native.reconsider(error, self._request)

    async def _keep_seals(self, events: list[Event], issuer: str) -> list[Event]:
        events = in_place(events, issuer, self._seals)
        await self._seal_store.store(self._seals, issuer, self.stages.first_call_ids)
        return events


class RelayedExchange(Exchange):
    """A native request, to a backend that speaks its API. The reply is only read, to meter it."""

    stages: RelayPipeline

    def __init__(self, attempt: Attempt, request: RelayedRequest) -> None:
        self._attempt, self.sent = attempt, request

    async def prepare(self) -> None:
        adapter, streamed = self._attempt.adapter, self.sent.stream
        self.stages = RelayPipeline(streamed, adapter.redact)
        self.decoder = RelayDecoder(adapter.decoder(self.sent), streamed, adapter.limits)

    async def conclude(self, events: list[Event]) -> list[Event]:
        stages, context = self.stages, self._attempt.context
        context.record.finish_reasons = [stages.finish.reason] if stages.finish else []
        estimator = context.snapshot.estimator
        usage = await estimator.settle(stages.usage, self.sent, stages.output, context.record, shown=False)
        return [*events, usage] if usage else events
