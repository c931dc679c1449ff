"""Whole replies, kept for a while. Of identical requests in flight, one goes on and the rest wait for its reply.

Within a process they wait on a future. Among replicas, the one that goes on holds a claim in the store.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import get_args

from msgspec.structs import asdict

from gateway.backends.routing import Route
from gateway.record import Record
from gateway.store.base import Store
from normalizers.codec import dumps, loads
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import Request

_LARGEST = 8 << 20
_POLL = 0.05
_DELIVERY = ("stream", "stream_options")
_EVENTS = {kind.__name__: kind for kind in get_args(Event)}


def cache_key(caller: str, route: Route, request: Request) -> str:
    """Only the top level is sorted: below it, the order of keys can change the prompt."""
    fields = sorted((name, value) for name, value in request.body.items() if name not in _DELIVERY)
    targets = [(each.backend.name, each.model, each.target.profile) for each in route.deployments]
    parts = [caller, type(request).__name__, targets, sorted(route.modes.items()), fields]
    return hashlib.sha256(dumps(parts)).hexdigest()


def pack_events(events: list[Event]) -> bytes:
    return dumps([(type(event).__name__, asdict(event)) for event in events])


def unpack_events(data: bytes) -> list[Event]:
    return [_EVENTS[name](**fields) for name, fields in loads(data)]


class Cache:
    def __init__(self, store: Store, claim_ttl: float) -> None:
        self._store, self._claim_ttl = store, claim_ttl
        self._flights: dict[str, asyncio.Future[bytes | GatewayError | None]] = {}

    async def through(
        self, key: str, ttl: float, produce: Callable[[], Awaitable[bytes]], record: Record
    ) -> bytes | None:
        """The reply that another request got; or None, after running `produce` and keeping what it returns."""
        while flight := self._flights.get(key):
            outcome = await asyncio.shield(flight)  # None if that request's client left: then this one takes over.
            if isinstance(outcome, GatewayError):
                raise replace(outcome)
            if outcome:
                record.cache = "hit"
                return outcome
        flight = self._flights[key] = asyncio.get_running_loop().create_future()
        outcome = None
        try:
            if outcome := await self._find_or_claim(key):
                record.cache = "hit"
                return outcome
            record.cache = "miss"
            outcome = await self._produce(key, ttl, produce)
            return None
        except GatewayError as error:
            outcome = error
            raise
        finally:
            del self._flights[key]
            flight.set_result(outcome)

    async def _find_or_claim(self, key: str) -> bytes | None:
        while True:
            (stored,) = await self._store.get([f"reply:{key}"])
            if stored:
                return stored
            if await self._store.claim(f"claim:{key}", self._claim_ttl):
                # The last holder may have finished since the look above. Its claim is then left to expire.
                (stored,) = await self._store.get([f"reply:{key}"])
                return stored
            await asyncio.sleep(_POLL)

    async def _produce(self, key: str, ttl: float, produce: Callable[[], Awaitable[bytes]]) -> bytes:
        holding = asyncio.create_task(self._hold(f"claim:{key}"))
        try:
            reply = await produce()
            if len(reply) <= _LARGEST:
                await self._store.put(f"reply:{key}", reply, ttl)
            return reply
        finally:
            holding.cancel()
            await asyncio.shield(self._store.drop(f"claim:{key}"))

    async def _hold(self, claim: str) -> None:
        while True:
            await asyncio.sleep(self._claim_ttl / 3)
            await self._store.put(claim, b"1", self._claim_ttl)
