"""Redis, for as long as it answers.

When it does not, no request waits for it twice: values are skipped, limits are counted in this process, and what is
spent meanwhile is paid in when it is back.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import structlog

from gateway.config.schema import StoreSettings
from gateway.store.base import Counts, Lease
from gateway.store.connection import FAILURES
from gateway.store.memory import MemoryStore
from gateway.store.redis import RedisStore
from normalizers.errors import GatewayError

Result = TypeVar("Result")

_REST = 1
"""Seconds for which Redis is left alone after a failure."""
_BRIEFLY = 0.02
_MOST_DEBTS = 100_000


class _DownError(Exception):
    """Redis was not asked."""


class _UnansweredError(_DownError):
    """It was, so the command may have run, or may yet."""


class SharedStore:
    """A store in Redis that never raises for an outage, and falls back on this process's memory."""

    def __init__(self, settings: StoreSettings) -> None:
        self._redis = RedisStore(settings)
        self._local = MemoryStore(0)
        self._settings = settings
        self._next_try: float | None = None  # Set while Redis is down.
        self._local_leases: set[str] = set()
        self._debts: deque[tuple[Lease, int, int]] = deque(maxlen=_MOST_DEBTS)

    @property
    def up(self) -> bool:
        return self._next_try is None

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with suppress(_DownError):
            return await self._ask(self._redis.get, keys)
        return [None] * len(keys)

    async def size_of(self, keys: Sequence[str]) -> int:
        with suppress(_DownError):
            return await self._ask(self._redis.size_of, keys)
        return 0

    async def put(self, key: str, value: bytes, ttl: float, owner: str = "") -> None:
        with suppress(_DownError):
            await self._ask(self._redis.put, key, value, ttl, owner)

    async def claim(self, key: str, ttl: float) -> bool:
        with suppress(_DownError):
            return await self._ask(self._redis.claim, key, ttl)
        return True

    async def drop(self, key: str) -> None:
        with suppress(_DownError):
            await self._ask(self._redis.drop, key)

    async def put_field(self, key: str, name: str, value: bytes, ttl: float) -> None:
        with suppress(_DownError):
            await self._ask(self._redis.put_field, key, name, value, ttl)

    async def get_fields(self, key: str) -> list[bytes]:
        with suppress(_DownError):
            return await self._ask(self._redis.get_fields, key)
        return []

    async def spent(self, owner: str, period: str) -> int:
        with suppress(_DownError):
            return await self._ask(self._redis.spent, owner, period)
        return 0

    async def admit(self, lease: Lease) -> Counts:
        with suppress(_DownError):
            await self._pay_debts(until=time.monotonic() + _BRIEFLY)
            try:
                return await self._ask(self._redis.admit, lease)
            except _UnansweredError:
                self._debts.append((lease, 0, 0))
        if lease.quota.budget and self._settings.budgets_when_down == "refuse":
            message = "This key's budget cannot be checked just now."
            raise GatewayError(503, message, code="store_unavailable", retry_after=_REST)
        counts = await self._local.admit(lease)
        if counts.admitted:
            self._local_leases.add(lease.id)
        return counts

    async def grow(self, lease: Lease, larger: Lease, limit: int) -> bool:
        if lease.id in self._local_leases:
            return await self._local.grow(lease, larger, limit)
        with suppress(_DownError):
            return await self._ask(self._redis.grow, lease, larger, limit)
        return larger.cost <= limit  # An outage does not end a reply that has begun.

    async def settle(self, lease: Lease, tokens: int, cost: int) -> None:
        local = lease.id in self._local_leases
        if local:
            self._local_leases.remove(lease.id)
            await self._local.settle(lease, tokens, cost)
        else:
            with suppress(_DownError):
                return await self._ask(self._redis.settle, lease, tokens, cost)
        if cost or not local:
            self._debts.append((lease, 0, cost))  # By the time it is paid, its tokens are no longer recent.
        return None

    async def renew(self, leases: Sequence[Lease]) -> None:
        await self._local.renew(leases)
        with suppress(_DownError):
            if leases:
                await self._ask(self._redis.renew, leases)
            await self._pay_debts(until=time.monotonic() + self._settings.lease / 3)

    async def close(self) -> None:
        self._next_try = None
        with suppress(_DownError):
            await self._pay_debts(until=time.monotonic() + 2)
        with suppress(*FAILURES):
            await self._redis.close()

    async def _pay_debts(self, until: float) -> None:
        while self._debts and time.monotonic() < until:
            debt = self._debts.pop()  # The latest may still hold a lease.
            try:
                await self._ask(self._redis.settle, *debt)
            except (_DownError, asyncio.CancelledError):
                self._debts.append(debt)
                raise

    async def _ask(self, command: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        if self._next_try is not None:
            if time.monotonic() < self._next_try:
                raise _DownError
            self._next_try = time.monotonic() + self._settings.timeout + _REST  # One caller finds out for all.
        try:
            result = await command(*arguments)
        except FAILURES as error:
            if self._next_try is None:
                structlog.get_logger().warning("redis down", cause=type(error).__name__)
            self._next_try = time.monotonic() + _REST
            raise _UnansweredError from None
        if self._next_try is not None:
            self._next_try = None
            structlog.get_logger().info("redis back")
        return result
