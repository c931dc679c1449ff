"""An accepted request's way to its answer: past the caller's limits, then the cache, then the backends."""

from collections.abc import Awaitable
from dataclasses import dataclass

from gateway.access.keys import Caller
from gateway.access.meter import Meter
from gateway.backends.routing import Route
from gateway.config.schema import Config
from gateway.record import Record
from gateway.serving.attempts import Attempts, Result
from gateway.serving.cache import Cache, Job, cache_key, pack_events, unpack_events
from gateway.serving.counting import Counting
from gateway.serving.embedding import Embedded, Embedding
from gateway.serving.generation import Generating
from gateway.serving.native import NativeRequest
from gateway.serving.reader import Deliver
from gateway.serving.seals import SealStore
from gateway.serving.tokens import Estimator
from gateway.store.base import Store
from normalizers.codec import dumps, loads
from normalizers.errors import GatewayError
from normalizers.events import Event, Verbatim
from normalizers.repairs import Repair
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Generation, Request


@dataclass(frozen=True)
class Facilities:
    """What all exchanges share."""

    config: Config
    store: Store
    meter: Meter
    cache: Cache
    estimator: Estimator


@dataclass(slots=True)
class Exchange:
    shared: Facilities
    route: Route
    caller: Caller
    record: Record
    may_cache: bool = True
    native: NativeRequest | None = None
    may_relay: bool = False

    def comes_from(self, native: NativeRequest) -> None:
        """If every target needs a translation, what it loses is certain, and is reported or refused at once."""
        self.native, self.may_relay = native, native.is_spoken_on(self.route)
        self.may_cache &= not self.may_relay  # A relayed reply has the vendor's ids, which name one reply only.
        if not self.may_relay:
            native.losses.report(self.record.repairs)

    async def generate(self, request: Generation, deliver: Deliver | None = None) -> list[Event]:
        """Hands `deliver` the events as they come, and returns those that are left."""
        capture = self.record.capture
        delivered = capture.events if capture else []

        def tee(events: list[Event]) -> Awaitable[None] | None:
            assert deliver is not None
            delivered.extend(_said(events))
            return deliver(events)

        async def work() -> list[Event]:
            attempts = Attempts(request, self.shared.config, self.record)
            seals = SealStore(self.shared.store, self.caller.name)
            out = tee if deliver and (self._ttl or capture) else deliver
            generating = Generating(attempts, request, self.shared.estimator, seals, out, self.caller.pays, self.native)
            return await attempts.run(self.route, generating.attempt)

        rest = await self._answer(request, Job(work, lambda rest: pack_events(delivered + rest), unpack_events))
        if capture:
            capture.events += _said(rest)
        return rest

    async def count(self, request: ChatRequest) -> bytes | int:
        """The vendor's answer, if it is the target whose turn it is. Otherwise an estimate. It costs no tokens."""
        async with self.shared.meter.charge(self.caller, request, self.route, self.record):
            if self.native and self.native.is_spoken_by(self.route.in_order(request)[0]):
                attempts = Attempts(request, self.shared.config, self.record)
                try:
                    return await attempts.run(self.route, Counting(attempts, request, self.native).attempt)
                except GatewayError as error:
                    if error.clients_fault or all(map(self.native.is_spoken_by, self.route.deployments)):
                        raise
            self.record.repairs.fire(Repair.USAGE_ESTIMATE)
            return (await self.shared.estimator.estimate(None, request, b"")).prompt

    async def embed(self, request: EmbeddingRequest) -> Embedded:
        async def work() -> Embedded:
            attempts = Attempts(request, self.shared.config, self.record)
            return await attempts.run(self.route, Embedding(attempts, request, self.shared.estimator).attempt)

        return await self._answer(request, Job(work, lambda made: dumps([*made]), lambda data: Embedded(*loads(data))))

    @property
    def _ttl(self) -> float | None:
        return self.route.settings.cache_ttl if self.may_cache else None

    async def _answer(self, request: Request, job: Job[Result]) -> Result:
        async with self.shared.meter.charge(self.caller, request, self.route, self.record):
            if not self._ttl:
                return await job.work()
            key = cache_key(self.caller.name, self.route, request) + (f":{self.native.api}" if self.native else "")
            patience = self.shared.config.timeouts.first_event
            return await self.shared.cache.through(key, self._ttl, job, self.record, patience)


def _said(events: list[Event]) -> list[Event]:
    return events[1:] if events and type(events[0]) is Verbatim else events
