"""Whole replies, kept for a while. Of identical requests in flight, one goes on and the rest wait for its reply.

Within a process they wait on a future. Among replicas, the one that goes on holds a claim in the store.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from gateway.memory import Holding
from gateway.record import Record
from gateway.store.base import Store
from normalizers.errors import GatewayError

_Result = TypeVar("_Result")
_LARGEST = 8 << 20
_COPIES = 3
"""A hit is held as it was stored, parsed, and as it goes to the client."""
_POLL = 0.05


@dataclass(slots=True)
class CacheEntry:
    """One request's place in the cache."""

    value: bytes | None = None
    write: Callable[[bytes], Awaitable[None]] | None = None
    """None if nothing is to be stored."""

    async def save(self, pack: Callable[[_Result], bytes], result: _Result) -> None:
        if self.write is None:
            return
        self.value = pack(result)
        if len(self.value) <= _LARGEST:
            await self.write(self.value)


UNCACHED = nullcontext(CacheEntry())


class Cache:
    """The stored replies, and the requests of this process that are getting one."""

    def __init__(self, store: Store, claim_ttl: float) -> None:
        self._store, self._claim_ttl = store, claim_ttl
        self._flights: dict[str, asyncio.Future[bytes | GatewayError | None]] = {}

    @asynccontextmanager
    async def entry(
        self, key: str, ttl: float, record: Record, room: Holding, patience: float
    ) -> AsyncIterator[CacheEntry]:
        """A request that has waited for `patience` goes on by itself: the other's client may have stopped reading."""
        until = time.monotonic() + patience
        entry = CacheEntry(await self._follow(key, until))
        if entry.value:
            await room.hold(len(entry.value) * _COPIES)
        flight = asyncio.get_running_loop().create_future()
        self._flights.setdefault(key, flight)
        failure = None
        try:
            entry.value = entry.value or await self._find_or_claim(key, room, until)
            if entry.value:
                record.cache = "hit"
                yield entry
            else:
                record.cache = "miss"
                entry.write = partial(self._store.put, f"reply:{key}", ttl=ttl, owner=record.key or "")
                async with self._holding(f"claim:{key}"):
                    yield entry
        except GatewayError as error:
            # Those who wait have seen no content, so they can still make the attempts that this request could not.
            if not record.first_content:
                failure = error
            raise
        finally:
            if self._flights.get(key) is flight:
                del self._flights[key]
            flight.set_result(failure or entry.value)

    async def _follow(self, key: str, until: float) -> bytes | None:
        """What an identical request in this process gets. If that one gives up, the first to wake takes its place."""
        while flight := self._flights.get(key):
            await asyncio.wait([flight], timeout=max(until - time.monotonic(), 0))
            if not flight.done():
                return None
            outcome = flight.result()
            if isinstance(outcome, GatewayError):
                raise replace(outcome)
            if outcome:
                return outcome
        return None

    async def _find_or_claim(self, key: str, room: Holding, until: float) -> bytes | None:
        while True:
            if stored := await self._read(key, room):
                return stored
            if await self._store.claim(f"claim:{key}", self._claim_ttl) or time.monotonic() >= until:
                return await self._read(key, room)  # The last holder may have only just finished.
            await asyncio.sleep(_POLL)

    async def _read(self, key: str, room: Holding) -> bytes | None:
        keys = [f"reply:{key}"]
        size = await self._store.size_of(keys)
        if not size:
            return None
        await room.hold(size * _COPIES)
        (stored,) = await self._store.get(keys)
        return stored

    @asynccontextmanager
    async def _holding(self, claim: str) -> AsyncIterator[None]:
        renewing = asyncio.create_task(self._renew(claim))
        try:
            yield
        finally:
            renewing.cancel()
            await asyncio.shield(self._store.drop(claim))

    async def _renew(self, claim: str) -> None:
        while True:
            await asyncio.sleep(self._claim_ttl / 3)
            await self._store.put(claim, b"1", self._claim_ttl)
