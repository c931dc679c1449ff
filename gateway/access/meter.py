"""Holds each key to its limits and its budget.

A request takes a lease on what it may use, and settles it for what it did use: two trips to the store. It is refused
only on what others have used or hold, never on the estimate of its own size.
"""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta

from gateway.access.keys import Caller
from gateway.backends.routing import Route
from gateway.config.schema import Budget, Key, Price
from gateway.record import Record
from gateway.store.base import WINDOW, Counts, Lease, Quota, Store
from normalizers.errors import GatewayError
from normalizers.events import Usage

_MILLIONTHS = 1_000_000
_FREE = nullcontext()


def period(budget: Budget, now: datetime) -> tuple[str, datetime]:
    """The name of the budget's current counter, and when the next begins."""
    unit, midnight = "tokens" if budget.tokens else "money", now.replace(hour=0, minute=0, second=0, microsecond=0)
    if budget.per == "day":
        return f"{unit}:{now:%Y-%m-%d}", midnight + timedelta(days=1)
    return f"{unit}:{now:%Y-%m}", (midnight.replace(day=1) + timedelta(days=32)).replace(day=1)


def _cost(budget: Budget | None, usage: Usage, price: Price | None) -> int:
    """In the budget's unit: tokens, or millionths of its money."""
    if budget and budget.tokens:
        return usage.prompt + usage.completion
    return math.ceil(price.of(usage)) if budget and price else 0


class Meter:
    """The leases that this process holds."""

    def __init__(self, store: Store, lease_ttl: float) -> None:
        self._store, self._ttl = store, lease_ttl
        self.open: dict[str, Lease] = {}
        self._settling: set[asyncio.Task[None]] = set()

    def charge(
        self, caller: Caller, expected: Callable[[], Usage], route: Route, record: Record
    ) -> AbstractAsyncContextManager[None]:
        """Holds a lease while the request is answered, and then settles it for `record.usage`."""
        key = caller.key
        if key is None or not key.limited:
            return _FREE
        usage = expected() if caller.pays else Usage(0, 0)
        return self._charge(self._lease(caller.name, key, usage, route), key, record)

    async def run(self) -> None:
        """Keeps this process's leases alive. If it is killed, they expire."""
        try:
            while True:
                await asyncio.sleep(self._ttl / 3)
                await self._store.renew(list(self.open.values()))
        finally:
            await asyncio.gather(*self._settling)

    def _lease(self, name: str, key: Key, expected: Usage, route: Route) -> Lease:
        budget = key.budget
        allowance = (budget.tokens or round((budget.money or 0) * _MILLIONTHS)) if budget else 0
        quota = Quota(key.requests_per_minute or 0, key.tokens_per_minute or 0, key.concurrency or 0, allowance)
        cost = max(_cost(budget, expected, each.target.price) for each in route.deployments)
        counter = period(budget, datetime.now(UTC))[0] if budget else ""
        return Lease(secrets.token_hex(8), name, quota, counter, expected.prompt + expected.completion, cost, self._ttl)

    @asynccontextmanager
    async def _charge(self, lease: Lease, key: Key, record: Record) -> AsyncIterator[None]:
        refused = False
        try:
            counts = await self._store.admit(lease)
            record.extra_headers |= _headers(counts, lease)
            if refused := not counts.admitted:
                record.limited = True
                raise _refusal(counts, lease.quota, key)
            self.open[lease.id] = lease
            yield
        finally:
            if not refused:
                self.open.pop(lease.id, None)
                used = record.usage or Usage(0, 0)
                settling = self._store.settle(
                    lease, used.prompt + used.completion, _cost(key.budget, used, record.price)
                )
                # A task goes on if the client leaves. It is awaited so that the client's next request finds it done.
                self._settling.add(task := asyncio.create_task(settling))
                task.add_done_callback(self._settling.discard)
                await asyncio.shield(task)


def _headers(counts: Counts, lease: Lease) -> dict[str, str]:
    headers = {}
    for unit, limit, used, window in (
        ("requests", lease.quota.requests, counts.requests + counts.admitted, counts.recent_requests),
        ("tokens", lease.quota.tokens, counts.tokens + lease.tokens * counts.admitted, counts.recent_tokens),
    ):
        if limit:
            reset = WINDOW if counts.admitted else WINDOW - min(window, default=0)
            headers[f"x-ratelimit-limit-{unit}"] = str(limit)
            headers[f"x-ratelimit-remaining-{unit}"] = str(max(limit - used, 0))
            headers[f"x-ratelimit-reset-{unit}"] = f"{reset}s"
    return headers


def _wait(window: dict[int, int], limit: int) -> int:
    """Seconds until enough has left the window. If only leases fill it, they may be settled at any time."""
    used, wait = sum(window.values()), 1
    for age in sorted(window, reverse=True):
        if used >= limit:
            used, wait = used - window[age], WINDOW - age
    return wait


def _refusal(counts: Counts, quota: Quota, key: Key) -> GatewayError:
    if key.budget and counts.spent >= quota.budget:
        ends = period(key.budget, now := datetime.now(UTC))[1]
        message = f"This key's budget for the {key.budget.per} is spent. It starts again on {ends:%Y-%m-%d} (UTC)."
        return GatewayError(429, message, code="insufficient_quota", retry_after=(ends - now).total_seconds())
    if 0 < quota.requests <= counts.requests:
        limit, wait = f"{quota.requests} requests a minute", _wait(counts.recent_requests, quota.requests)
    elif 0 < quota.tokens <= counts.tokens:
        limit, wait = f"{quota.tokens} tokens a minute", _wait(counts.recent_tokens, quota.tokens)
    elif 0 < quota.concurrency <= counts.leases:
        limit, wait = f"{quota.concurrency} requests at once", 1
    else:
        limit, wait = "its budget, with what its open requests may spend", 1
    message = f"This key has reached the limit of {limit}. Please try again in {wait}s."
    return GatewayError(429, message, code="rate_limit_exceeded", retry_after=wait)
