"""A chat or a completion, in any of the clients' APIs."""

from collections.abc import Awaitable
from functools import partial

from gateway.backends.routing import Route
from gateway.serving.asking_again import AskingAgain
from gateway.serving.attempt import Attempt
from gateway.serving.cache_format import cache_key, pack_events, unpack_events
from gateway.serving.context import RequestContext
from gateway.serving.exchanges import Exchange, RelayedExchange, RepairedExchange, TranslatedExchange
from gateway.serving.failover import Failover, Resume
from gateway.serving.native import NativeRequest
from gateway.serving.operations.base import Operation
from gateway.serving.reader import ReplyReader
from gateway.serving.reply import Deliver
from gateway.serving.resume import Resumption
from gateway.serving.spending import within_budget
from normalizers.errors import GatewayError
from normalizers.events import Event, Verbatim
from normalizers.repairs import Repair
from normalizers.request.admit import settle_search
from normalizers.request.kinds import ChatRequest, Generation


class Generate(Operation[list[Event]]):
    """A request for a model's words."""

    request: Generation

    def __init__(self, request: Generation, native: NativeRequest | None = None) -> None:
        """`native` is the body of which `request` is a translation, if it is one."""
        super().__init__(request)
        self._native = native
        self._streams_calls = False
        self._again = AskingAgain()
        self._asked = request  # Of the backends. Unlike the client's request, it may not be for a stream.
        self._resumption: Resumption | None = None
        self._events: list[Event] | None = None  # All that the client has got, if a capture or the cache wants it.

    def admit(self, context: RequestContext, route: Route) -> None:
        super().admit(context, route)
        record = context.record
        record.stream, self._streams_calls = self.request.stream, route.settings.stream_text_calls
        if self._native:
            self._native.admit(route, record.repairs)
            context.keeps_text = True
            if self.request.stream:  # These APIs always tell the usage.
                self.request = self.request.changed(stream_options={"include_usage": True})
        self._asked = settle_search(self.request, route.settings.simulate_stream, record.repairs)
        if record.capture:
            self._events = record.capture.events
        elif route.settings.cache_ttl:
            self._events = []

    def cache_key(self, context: RequestContext, route: Route) -> str | None:
        if self._native is None:
            return cache_key(context, route, self._asked)
        if self._native.may_relay:
            return None  # A relayed reply has the vendor's ids, which name one reply only.
        return cache_key(context, route, self._asked, suffix=f":{self._native.api}")

    def pack(self, result: list[Event]) -> bytes:
        assert self._events is not None
        return pack_events(self._events)

    def unpack(self, data: bytes) -> list[Event]:
        events = unpack_events(data)
        self._keep(events)
        return events

    async def run(self, failover: Failover, deliver: Deliver | None) -> list[Event]:
        if deliver and self._events is not None:
            deliver = partial(self._keep_and_deliver, deliver)
        resume = None
        if deliver and self._asked.stream and failover.route.settings.resume:
            self._resumption = Resumption()
            resume = Resume(self._resumption.fits, partial(self._resume, self._resumption, deliver))
        try:
            ask = partial(failover.run, partial(self._attempt, deliver), resume)
            rest = await ask()
            if self._again.doubt:
                rest = await self._again.second_reply(rest, ask, failover.context.record)
        except GatewayError as error:
            if error.param == "response_format" and Repair.FORCED_TOOL in failover.context.record.repairs.made:
                error.param = "tools"  # The schema that was refused is one that weir made from them.
            raise
        self._keep(rest)
        return rest

    def for_attempt(self, attempt: Attempt) -> Exchange:
        """The one place that chooses between relaying a native request and translating it."""
        request, native = self.for_target(self._asked, attempt), self._native
        if native is None or not isinstance(request, ChatRequest):
            return RepairedExchange(attempt, request)
        if native.is_spoken_by(attempt.deployment):
            relayed = native.relayed(request, attempt.deployment, attempt.repairs, attempt.presets)
            return RelayedExchange(attempt, relayed)
        return TranslatedExchange(attempt, request, native)

    async def _attempt(self, deliver: Deliver | None, attempt: Attempt) -> list[Event]:
        self._again.prepare(attempt)
        if attempt.context.allowance and not self._can_be_watched(attempt):
            request = self.for_target(self.request, attempt)
            return await within_budget(attempt, request, partial(self._ask, deliver, attempt))
        return await self._ask(deliver, attempt)

    def _can_be_watched(self, attempt: Attempt) -> bool:
        """Whether weir sees each token as it is made. A closed model's reasoning is billed but not sent."""
        if self._asked.search_field or self._asked.hides_reasoning:
            return False
        if self._native and self._native.is_spoken_by(attempt.deployment):
            return False
        return attempt.adapter.self_hosted or (self._asked.stream and not attempt.traits.profile.closed)

    async def _ask(self, deliver: Deliver | None, attempt: Attempt) -> list[Event]:
        exchange = self.for_attempt(attempt)
        exchange.streams_calls = self._streams_calls
        await exchange.prepare()
        sent = self._resumption.follow(attempt, exchange) if self._resumption else exchange.sent
        events = await ReplyReader(attempt, exchange, deliver).read(sent)
        await self._again.consider(attempt, exchange, events)
        return await exchange.conclude(events)

    async def _resume(self, resumption: Resumption, deliver: Deliver | None, attempt: Attempt) -> list[Event]:
        sent = await resumption.continue_on(attempt)
        events = await ReplyReader(attempt, resumption.exchange, deliver).read(sent)
        return await resumption.exchange.conclude(events)

    def _keep(self, events: list[Event]) -> None:
        if self._events is None:
            return
        relayed = bool(events) and type(events[0]) is Verbatim  # Then the events after it tell what it says.
        self._events += events[1:] if relayed else events

    def _keep_and_deliver(self, deliver: Deliver, events: list[Event]) -> Awaitable[None] | None:
        self._keep(events)
        return deliver(events)
