"""State in this process.

Values are bounded: past the store's size, what was used longest ago goes first. Accounts are never evicted; there is
one for each key in the config.
"""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.store.base import WINDOW, Counts, Lease

_OVERHEAD = 256
"""Bytes that an entry takes besides its key and value."""


@dataclass
class _Account:
    requests: Counter[int] = field(default_factory=Counter)
    """By second."""
    tokens: Counter[int] = field(default_factory=Counter)
    spent: Counter[str] = field(default_factory=Counter)
    leases: OrderedDict[str, tuple[Lease, float]] = field(default_factory=OrderedDict)
    """With their ends, the soonest first."""
    held_tokens: int = 0
    held_cost: int = 0

    def hold(self, lease: Lease, now: float) -> None:
        self.leases[lease.id] = lease, now + lease.ttl
        self.held_tokens += lease.tokens
        self.held_cost += lease.cost

    def release(self, lease: Lease) -> bool:
        if held := self.leases.pop(lease.id, None):
            self.held_tokens -= lease.tokens
            self.held_cost -= lease.cost
        return bool(held)

    def counts(self, period: str, now: float) -> Counts:
        while self.leases and (first := next(iter(self.leases.values())))[1] <= now:
            self.release(first[0])
        recent = (_by_age(window, int(now)) for window in (self.requests, self.tokens))
        return Counts(False, len(self.leases), self.held_tokens, self.held_cost, self.spent[period], *recent)


def _by_age(window: Counter[int], now: int) -> dict[int, int]:
    for second in [second for second in window if second <= now - WINDOW]:
        del window[second]
    return {now - second: amount for second, amount in window.items()}


class MemoryStore:
    up = True

    def __init__(self, size: int) -> None:
        self._room = size
        self._values: OrderedDict[str, tuple[bytes, float]] = OrderedDict()
        self._accounts: dict[str, _Account] = defaultdict(_Account)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(map(self._get, keys))

    async def put(self, key: str, value: bytes, ttl: float) -> None:
        self._remove(key)
        self._values[key] = value, time.monotonic() + ttl
        self._room -= len(key) + len(value) + _OVERHEAD
        while self._room < 0:
            self._remove(next(iter(self._values)))

    async def claim(self, key: str, ttl: float) -> bool:
        if free := self._get(key) is None:
            await self.put(key, b"1", ttl)
        return free

    async def drop(self, key: str) -> None:
        self._remove(key)

    async def admit(self, lease: Lease) -> Counts:
        account, now = self._accounts[lease.owner], time.monotonic()
        counts = account.counts(lease.period, now)
        if counts.within(lease.quota):
            counts.admitted = True
            account.requests[int(now)] += 1
            account.hold(lease, now)
        return counts

    async def settle(self, lease: Lease, tokens: int, cost: int) -> None:
        account = self._accounts[lease.owner]
        account.release(lease)
        account.spent[lease.period] += cost
        if tokens:
            account.tokens[int(time.monotonic())] += tokens

    async def renew(self, leases: Sequence[Lease]) -> None:
        for lease in leases:
            if (account := self._accounts[lease.owner]).release(lease):
                account.hold(lease, time.monotonic())

    async def close(self) -> None:
        self._values.clear()

    def _get(self, key: str) -> bytes | None:
        value, expires = self._values.get(key, (None, 0))
        if expires <= time.monotonic():
            self._remove(key)
            return None
        self._values.move_to_end(key)
        return value

    def _remove(self, key: str) -> None:
        if entry := self._values.pop(key, None):
            self._room += len(key) + len(entry[0]) + _OVERHEAD
