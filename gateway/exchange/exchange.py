"""An accepted request's way to its answer: past the caller's limits, then the cache, then the backends."""

from dataclasses import dataclass

from gateway.access.keys import Caller
from gateway.access.meter import Meter
from gateway.backends.routing import Route
from gateway.config.schema import Config
from gateway.exchange.attempts import Attempts
from gateway.exchange.cache import Cache, cache_key, pack_events, unpack_events
from gateway.exchange.embedding import Embedded, Embedding
from gateway.exchange.generation import Generating
from gateway.exchange.relay import Deliver
from gateway.exchange.seals import Seals
from gateway.exchange.tokens import Estimator
from gateway.record import Record
from gateway.store.base import Store
from normalizers.codec import dumps, loads
from normalizers.events import Event
from normalizers.request.kinds import EmbeddingRequest, Generation, Request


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

    async def generate(self, request: Generation, deliver: Deliver | None = None) -> list[Event]:
        """Hands `deliver` the events as they come, and returns those that are left."""
        delivered: list[Event] = []
        rest: list[Event] = []

        async def tee(events: list[Event]) -> None:
            assert deliver is not None
            delivered.extend(events)
            await deliver(events)

        async def produce() -> bytes:
            rest.extend(await self._generate(request, tee if deliver else None))
            return pack_events(delivered + rest)

        async with self.shared.meter.charge(self.caller, request, self.route, self.record):
            if not self._cached:
                return await self._generate(request, deliver)
            stored = await self.shared.cache.through(self._key(request), self._cached, produce, self.record)
            return rest if stored is None else unpack_events(stored)

    async def embed(self, request: EmbeddingRequest) -> Embedded:
        made: list[Embedded] = []

        async def produce() -> bytes:
            made.append(await self._embed(request))
            return dumps(list(made[0]))

        async with self.shared.meter.charge(self.caller, request, self.route, self.record):
            if not self._cached:
                return await self._embed(request)
            stored = await self.shared.cache.through(self._key(request), self._cached, produce, self.record)
            return made[0] if stored is None else Embedded(*loads(stored))

    @property
    def _cached(self) -> float:
        """For how many seconds."""
        return self.route.settings.cache_ttl or 0 if self.may_cache else 0

    def _key(self, request: Request) -> str:
        return cache_key(self.caller.name, self.route, request)

    async def _generate(self, request: Generation, deliver: Deliver | None) -> list[Event]:
        attempts, seals = Attempts(request, self.shared.config, self.record), Seals(self.shared.store, self.caller.name)
        return await attempts.run(
            self.route, Generating(attempts, request, self.shared.estimator, seals, deliver).attempt
        )

    async def _embed(self, request: EmbeddingRequest) -> Embedded:
        attempts = Attempts(request, self.shared.config, self.record)
        return await attempts.run(self.route, Embedding(attempts, request, self.shared.estimator).attempt)
