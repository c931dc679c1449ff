"""Holds each key to its limits and its budget.

A request takes a lease on what it may use, and settles it for what it did use: two trips to the store. It is refused
on what others have used or hold. Its own size gets it refused only if its prompt alone would overdraw a budget by far.
"""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta

from gateway.access.allowance import ORDINARY_REPLY, Allowance, Rates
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
    unit = "tokens" if budget.tokens else "money"
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if budget.per == "day":
        return f"{unit}:{now:%Y-%m-%d}", midnight + timedelta(days=1)
    return f"{unit}:{now:%Y-%m}", (midnight.replace(day=1) + timedelta(days=32)).replace(day=1)


def _cost(budget: Budget | None, usage: Usage, price: Price | None) -> int:
    """In the budget's unit: tokens, or millionths of its money."""
    if budget and budget.tokens:
        return usage.prompt + usage.completion
    if budget and price:
        return math.ceil(price.of(usage))
    return 0


def _rates(budget: Budget | None, prompt: int, route: Route) -> Rates:
    """At the dearest target that the request can reach."""
    prices = [each.target.price for each in route.deployments]
    prompt_cost = max(_cost(budget, Usage(prompt, 0), price) for price in prices)
    output_rate = max(_cost(budget, Usage(0, _MILLIONTHS), price) for price in prices) / _MILLIONTHS
    larger = _rates(budget, prompt, route.on_overflow) if route.on_overflow else Rates(0, 0)
    return Rates(max(prompt_cost, larger.prompt), max(output_rate, larger.output))


def past_budget() -> GatewayError:
    message = "This request is larger than what is left of this key's budget."
    return GatewayError(429, message, code="insufficient_quota")


class Meter:
    """The leases that this process holds."""

    def __init__(self, store: Store, lease_ttl: float) -> None:
        self._store, self._ttl = store, lease_ttl
        self.open: dict[str, Allowance] = {}
        self._settling: set[asyncio.Task[None]] = set()

    def charge(
        self, caller: Caller, expected: Usage, route: Route, record: Record
    ) -> AbstractAsyncContextManager[Allowance | None]:
        """Holds a lease while the request is answered, and then settles it for `record.usage`.

        It gives an allowance if the key has a budget.
        """
        key = caller.key
        if key is None or not key.limited:
            return _FREE
        rates = _rates(key.budget, expected.prompt, route)
        return self._charge(self._lease(caller.name, key, expected, rates), rates, key, record)

    async def run(self) -> None:
        """Keeps this process's leases alive. If it is killed, they expire."""
        try:
            while True:
                await asyncio.sleep(self._ttl / 3)
                await self._store.renew([allowance.lease for allowance in self.open.values()])
        finally:
            await asyncio.gather(*self._settling)

    def _lease(self, name: str, key: Key, expected: Usage, rates: Rates) -> Lease:
        amount, counter = 0, ""
        if budget := key.budget:
            amount = budget.tokens or round((budget.money or 0) * _MILLIONTHS)
            counter, _ = period(budget, datetime.now(UTC))
        quota = Quota(key.requests_per_minute or 0, key.tokens_per_minute or 0, key.concurrency or 0, amount)
        cost = min(rates.cost(min(expected.completion, ORDINARY_REPLY)), amount)
        return Lease(secrets.token_hex(8), name, quota, counter, expected.prompt + expected.completion, cost, self._ttl)

    @asynccontextmanager
    async def _charge(self, lease: Lease, rates: Rates, key: Key, record: Record) -> AsyncIterator[Allowance | None]:
        refused = False
        try:
            counts = await self._store.admit(lease)
            record.extra_headers |= _headers(counts, lease)
            if not counts.admitted:
                refused = record.limited = True
                raise _refusal(counts, lease.quota, key)
            allowance = self.open[lease.id] = Allowance(self._store, lease, counts, rates)
            if key.budget and not await allowance.covers(0):
                record.limited = True
                if rates.prompt > lease.quota.budget - counts.spent:
                    raise past_budget()
                raise _crowded_out()
            yield allowance if key.budget else None
        finally:
            if not refused:
                # A task goes on if the client leaves. It is awaited so that the client's next request finds it done.
                task = asyncio.create_task(self._settle(lease, key, record))
                self._settling.add(task)
                task.add_done_callback(self._settling.discard)
                await asyncio.shield(task)

    async def _settle(self, lease: Lease, key: Key, record: Record) -> None:
        if allowance := self.open.pop(lease.id, None):
            if allowance.growing:
                await asyncio.wait([allowance.growing])
            lease = allowance.lease
        used = record.usage or Usage(0, 0)
        await self._store.settle(lease, used.prompt + used.completion, _cost(key.budget, used, record.price))


def _headers(counts: Counts, lease: Lease) -> dict[str, str]:
    headers = {}
    for unit, limit, used, own, window in (
        ("requests", lease.quota.requests, counts.requests, 1, counts.recent_requests),
        ("tokens", lease.quota.tokens, counts.tokens, lease.tokens, counts.recent_tokens),
    ):
        if not limit:
            continue
        if counts.admitted:
            remaining, reset = limit - used - own, WINDOW
        else:
            remaining, reset = limit - used, WINDOW - min(window, default=0)
        headers[f"x-ratelimit-limit-{unit}"] = str(limit)
        headers[f"x-ratelimit-remaining-{unit}"] = str(max(remaining, 0))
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
        now = datetime.now(UTC)
        _, ends = period(key.budget, now)
        message = f"This key's budget for the {key.budget.per} is spent. It starts again on {ends:%Y-%m-%d} (UTC)."
        return GatewayError(429, message, code="insufficient_quota", retry_after=(ends - now).total_seconds())
    if 0 < quota.requests <= counts.requests:
        return _reached(f"{quota.requests} requests a minute", _wait(counts.recent_requests, quota.requests))
    if 0 < quota.tokens <= counts.tokens:
        return _reached(f"{quota.tokens} tokens a minute", _wait(counts.recent_tokens, quota.tokens))
    if 0 < quota.concurrency <= counts.leases:
        return _reached(f"{quota.concurrency} requests at once", 1)
    return _crowded_out()


def _crowded_out() -> GatewayError:
    return _reached("its budget, with what its open requests may spend", 1)


def _reached(limit: str, wait: int) -> GatewayError:
    message = f"This key has reached the limit of {limit}. Please try again in {wait}s."
    return GatewayError(429, message, code="rate_limit_exceeded", retry_after=wait)
