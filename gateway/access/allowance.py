"""How much of its key's budget one open request may spend.

A request spends only what its lease holds, and what a key has spent and holds never passes one and a half times its
budget. So replies that are under way when the budget runs out can finish, and estimates have a margin below twice.
"""

import asyncio
import math
from typing import NamedTuple

from gateway.store.base import Counts, Lease, Store

_OVERDRAFT = 0.5
_LEAST_STEP = 64
"""Tokens by which a lease grows. No estimate is finer, so even a tiny budget may be overdrawn by as many."""
_LONGEST_REPLY = 128_000
ORDINARY_REPLY = 4096
"""Tokens. A lease begins with no more, however high the request's limit, and no share of a budget is less."""
_SHARES = 4


class Rates(NamedTuple):
    """What a request costs, in the budget's unit."""

    prompt: int
    """For all of it."""
    output: float
    """For each token."""

    def cost(self, output: int) -> int:
        return self.prompt + math.ceil(output * self.output)

    def output_for(self, cost: float) -> int:
        return int((cost - self.prompt) / self.output)


class Allowance:
    """A request's lease on a budget, which grows with its reply."""

    def __init__(self, store: Store, lease: Lease, counts: Counts, rates: Rates) -> None:
        """`counts` are the key's when the lease was granted."""
        self.lease = lease
        self.shortened = False
        """The budget has ended the reply."""
        self.growing: asyncio.Task[bool] | None = None
        self._store, self._counts, self._rates = store, counts, rates
        overdraft = max(lease.quota.budget * _OVERDRAFT, _LEAST_STEP * rates.output)
        self._limit = lease.quota.budget + int(overdraft)
        self._room = self._limit - counts.spent - counts.held_cost
        self._covered = min(lease.cost, self._room)

    async def covers(self, output: int) -> bool:
        """Whether the reply may have so many tokens. The lease grows in steps, so that the store is seldom asked."""
        if self._rates.cost(output) <= self._covered:
            return True
        ahead = output + max(output // 4, _LEAST_STEP)
        return await self._grow(self._rates.cost(ahead)) or await self._grow(self._rates.cost(output))

    async def covers_another(self, output: int) -> bool:
        """Sets aside what a first reply of so many tokens has cost. Says whether a second like it is covered."""
        rates = self._rates
        self._rates = Rates(rates.cost(output) + rates.prompt, rates.output)
        return await self.covers(output)

    async def output_limit(self, stated: int | None, choices: int) -> int | None:
        """For a reply that weir cannot watch: the most tokens for a choice, or None if the request needs no change."""
        rates = self._rates
        if not rates.output:
            return None
        wanted = stated or _LONGEST_REPLY
        limit = min(wanted, rates.output_for(self._room) // choices)
        if not stated:
            share = rates.output_for(self._fair_share()) // choices
            limit = min(limit, max(share, ORDINARY_REPLY))
        cost = rates.cost(limit * choices)
        if cost > self._covered and not await self._grow(cost):
            limit = rates.output_for(self._covered) // choices
        return None if limit >= wanted else max(limit, 1)

    def _fair_share(self) -> float:
        """It falls with the number of open requests, so that all the shares add up to what is left of the budget."""
        left = self.lease.quota.budget - self._counts.spent
        place = self._counts.leases + _SHARES
        return left * _SHARES / (place * (place + 1))

    async def _grow(self, cost: int) -> bool:
        """In a task, which goes on if the client leaves: only then is it known which lease must be settled."""
        self.growing = asyncio.create_task(self._swap(self.lease._replace(cost=cost)))
        return await asyncio.shield(self.growing)

    async def _swap(self, larger: Lease) -> bool:
        granted = await self._store.grow(self.lease, larger, self._limit)
        if granted:
            self.lease, self._covered = larger, larger.cost
        return granted
