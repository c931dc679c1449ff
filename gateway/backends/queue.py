"""Keeps a backend from more requests than it can take at once."""

import asyncio
from bisect import insort
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakValueDictionary

from normalizers.errors import GatewayError


class QueueLimits(NamedTuple):
    """`size` requests are let in at once, or any number if it is None. `length` others wait, for `patience` seconds."""

    size: int | None
    length: int
    patience: float


@dataclass(slots=True, eq=False)
class _Waiter:
    """A request in the queue."""

    priority: int
    admitted: asyncio.Future[bool]
    """True when it has a place, and False when a more urgent request has pushed it out."""


class RequestQueue:
    """Lets requests in within its limits: the lowest priority first, and equals in their order of arrival."""

    def __init__(self, limits: QueueLimits) -> None:
        self.limits, self._size = limits, limits.size or inf
        self.inside = 0
        self._waiters: list[_Waiter] = []

    def resize(self, limits: QueueLimits) -> None:
        """Requests that are inside or waiting stay so."""
        self.limits, self._size = limits, limits.size or inf
        self._admit()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    @property
    def load(self) -> int:
        return self.inside + self.waiting

    @property
    def full(self) -> bool:
        return self.inside >= self._size

    async def enter(self, priority: int) -> None:
        """Takes a place, which the caller must `leave`. If it raises or is cancelled, it has taken none."""
        if self.inside < self._size:
            self.inside += 1
            return
        _, length, patience = self.limits
        if len(self._waiters) >= length:
            self._make_room(priority)
        waiter = _Waiter(priority, asyncio.get_running_loop().create_future())
        insort(self._waiters, waiter, key=attrgetter("priority"))
        try:
            await asyncio.wait([waiter.admitted], timeout=patience)
        except asyncio.CancelledError:
            self._withdraw(waiter)
            raise
        if not waiter.admitted.done():
            self._withdraw(waiter)
            raise _overloaded(f"the request waited {patience:g} s in its queue")
        if not waiter.admitted.result():
            raise _overloaded("more urgent requests have filled its queue")

    def leave(self) -> None:
        self.inside -= 1
        if self._waiters:
            self._admit()

    def _admit(self) -> None:
        """A free place passes straight to a waiter, so no newcomer can take it."""
        while self._waiters and not self.full:
            self.inside += 1
            self._waiters.pop(0).admitted.set_result(True)

    def _make_room(self, priority: int) -> None:
        if not self._waiters or self._waiters[-1].priority <= priority:
            raise _overloaded("its queue is full")
        self._waiters.pop().admitted.set_result(False)

    def _withdraw(self, waiter: _Waiter) -> None:
        if not waiter.admitted.done():
            self._waiters.remove(waiter)
        elif waiter.admitted.result():
            self.leave()


class Queues:
    """One queue for each server, for as long as a backend uses it. So a reload keeps the count of open requests."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, RequestQueue] = WeakValueDictionary()

    def get(self, key: Hashable, limits: QueueLimits) -> RequestQueue:
        """A queue that is in use keeps the limits that it has."""
        queue = self._queues.get(key)
        if queue is None:
            queue = self._queues[key] = self._create(key, limits)
        return queue

    def _create(self, key: Hashable, limits: QueueLimits) -> RequestQueue:
        return RequestQueue(limits)


def _overloaded(why: str) -> GatewayError:
    return GatewayError(503, f"The backend is overloaded: {why}.", code="backend_overloaded", cause=why, retry_after=1)
