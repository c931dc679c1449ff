"""Whole replies, kept for a while. Of identical requests in flight, one goes on and the rest wait for its reply.

Within a process they wait on a future. Among replicas, the one that goes on holds a claim in the store.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Generic, NamedTuple

from msgspec.structs import asdict

from gateway.backends.routing import Route
from gateway.record import Record
from gateway.serving.attempts import Result
from gateway.store.base import Store
from normalizers.codec import dumps, loads
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Refusal, Seal, Start, Text, Usage
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Request

_LARGEST = 8 << 20
_POLL = 0.05
_DELIVERY = ("stream", "stream_options")
# These names are a stored format: they stay, whatever the classes come to be called.
_EVENTS: dict[str, type[Event]] = {
    "Start": Start,
    "Text": Text,
    "Reasoning": Reasoning,
    "Refusal": Refusal,
    "CallDelta": CallDelta,
    "Logprobs": Logprobs,
    "Extra": Extra,
    "Seal": Seal,
    "Finish": Finish,
    "Usage": Usage,
}
_EVENT_NAMES = {kind: name for name, kind in _EVENTS.items()}
_REQUEST_NAMES: dict[type[Request], str] = {
    ChatRequest: "ChatRequest",
    CompletionRequest: "CompletionRequest",
    EmbeddingRequest: "EmbeddingRequest",
}


class Job(NamedTuple, Generic[Result]):
    """How to get an answer, and how to store it."""

    work: Callable[[], Awaitable[Result]]
    pack: Callable[[Result], bytes]
    unpack: Callable[[bytes], Result]


def cache_key(caller: str, route: Route, request: Request) -> str:
    """Only the top level is sorted: below it, the order of keys can change the prompt."""
    fields = sorted((name, value) for name, value in request.body.items() if name not in _DELIVERY)
    targets = [(each.backend.name, each.model, each.target.profile) for each in route.deployments]
    parts = [caller, _REQUEST_NAMES[type(request)], targets, sorted(route.modes.items()), fields]
    return hashlib.sha256(dumps(parts)).hexdigest()


def pack_events(events: list[Event]) -> bytes:
    return dumps([(_EVENT_NAMES[type(event)], asdict(event)) for event in events])


def unpack_events(data: bytes) -> list[Event]:
    return [_EVENTS[name](**fields) for name, fields in loads(data)]


class Cache:
    def __init__(self, store: Store, claim_ttl: float) -> None:
        self._store, self._claim_ttl = store, claim_ttl
        self._flights: dict[str, asyncio.Future[bytes | GatewayError | None]] = {}

    async def through(self, key: str, ttl: float, job: Job[Result], record: Record, patience: float) -> Result:
        """A request that has waited for `patience` goes on by itself: the other's client may have stopped reading."""
        until = time.monotonic() + patience
        stored = await self._follow(key, until)
        flight = asyncio.get_running_loop().create_future()
        self._flights.setdefault(key, flight)
        outcome: bytes | GatewayError | None = None
        try:
            if stored := stored or await self._find_or_claim(key, until):
                record.cache, outcome = "hit", stored
                return job.unpack(stored)
            record.cache = "miss"
            result, outcome = await self._produce(key, ttl, job)
            return result
        except GatewayError as error:
            # Those who wait have seen no content, so they can still make the attempts that this request could not.
            outcome = None if record.first_content else error
            raise
        finally:
            if self._flights.get(key) is flight:
                del self._flights[key]
            flight.set_result(outcome)

    async def _follow(self, key: str, until: float) -> bytes | None:
        """What an identical request in this process gets. If that one gives up, the first to wake takes its place."""
        while (flight := self._flights.get(key)) and (left := until - time.monotonic()) > 0:
            await asyncio.wait([flight], timeout=left)
            if isinstance(outcome := flight.result() if flight.done() else None, GatewayError):
                raise replace(outcome)
            if outcome:
                return outcome
        return None

    async def _find_or_claim(self, key: str, until: float) -> bytes | None:
        settled = False
        # It looks once more after winning the claim, since the last holder may have only just finished.
        while not (stored := (await self._store.get([f"reply:{key}"]))[0]) and not settled:
            if not (settled := await self._store.claim(f"claim:{key}", self._claim_ttl) or time.monotonic() >= until):
                await asyncio.sleep(_POLL)
        return stored

    async def _produce(self, key: str, ttl: float, job: Job[Result]) -> tuple[Result, bytes]:
        holding = asyncio.create_task(self._hold(f"claim:{key}"))
        try:
            reply = job.pack(result := await job.work())
            if len(reply) <= _LARGEST:
                await self._store.put(f"reply:{key}", reply, ttl)
            return result, reply
        finally:
            holding.cancel()
            await asyncio.shield(self._store.drop(f"claim:{key}"))

    async def _hold(self, claim: str) -> None:
        while True:
            await asyncio.sleep(self._claim_ttl / 3)
            await self._store.put(claim, b"1", self._claim_ttl)
