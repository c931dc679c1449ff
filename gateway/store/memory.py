"""State in this process.

Values are bounded: past the store's size, the owner who holds most loses what it used longest ago. Accounts and tables
are never evicted; there are a few for each key in the config.
"""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.store.base import WINDOW, Counts, Lease
from gateway.store.inventory import OVERHEAD, Inventory


@dataclass
class _Account:
    """One owner's use of its limits."""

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
        if lease.id not in self.leases:
            return False
        held, _ = self.leases.pop(lease.id)
        self.held_tokens -= held.tokens
        self.held_cost -= held.cost
        return True

    def counts(self, period: str, now: float) -> Counts:
        while self.leases:
            lease, end = next(iter(self.leases.values()))
            if end > now:
                break
            self.release(lease)
        recent = (_by_age(window, int(now)) for window in (self.requests, self.tokens))
        return Counts(False, len(self.leases), self.held_tokens, self.held_cost, self.spent[period], *recent)


def _by_age(window: Counter[int], now: int) -> dict[int, int]:
    for second in [second for second in window if second <= now - WINDOW]:
        del window[second]
    return {now - second: amount for second, amount in window.items()}


class MemoryStore:
    """A store in this process's memory, with room for `size` bytes of values."""

    up = True

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[str, tuple[bytes, float]] = {}
        """With their ends."""
        self._inventory = Inventory()
        self._tables: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._accounts: dict[str, _Account] = defaultdict(_Account)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(map(self._get, keys))

    async def size_of(self, keys: Sequence[str]) -> int:
        return sum(len(self._get(key) or b"") for key in keys)

    async def put(self, key: str, value: bytes, ttl: float, owner: str = "") -> None:
        self._remove(key)
        size, inventory = len(key) + len(value) + OVERHEAD, self._inventory
        if inventory.total + size > self._size and not self._can_make_room(size, owner):
            return
        self._values[key] = value, time.monotonic() + ttl
        inventory.add(key, size, ttl, owner)
        while inventory.total > self._size:
            self._remove(inventory.next_to_go())

    async def claim(self, key: str, ttl: float) -> bool:
        free = self._get(key) is None
        if free:
            await self.put(key, b"1", ttl)
        return free

    async def drop(self, key: str) -> None:
        self._remove(key)

    async def put_field(self, key: str, name: str, value: bytes, ttl: float) -> None:
        self._tables[key][name] = value

    async def get_fields(self, key: str) -> list[bytes]:
        return list(self._tables.get(key, {}).values())

    async def spent(self, owner: str, period: str) -> int:
        return self._accounts[owner].spent[period]

    async def admit(self, lease: Lease) -> Counts:
        account, now = self._accounts[lease.owner], time.monotonic()
        counts = account.counts(lease.period, now)
        if counts.within(lease.quota):
            counts.admitted = True
            account.requests[int(now)] += 1
            account.hold(lease, now)
        return counts

    async def grow(self, lease: Lease, larger: Lease, limit: int) -> bool:
        account = self._accounts[lease.owner]
        own = lease.cost if lease.id in account.leases else 0
        if account.spent[lease.period] + account.held_cost - own + larger.cost > limit:
            return False
        account.release(lease)
        account.hold(larger, time.monotonic())
        return True

    async def settle(self, lease: Lease, tokens: int, cost: int) -> None:
        account = self._accounts[lease.owner]
        account.release(lease)
        account.spent[lease.period] += cost
        if tokens:
            account.tokens[int(time.monotonic())] += tokens

    async def renew(self, leases: Sequence[Lease]) -> None:
        for lease in leases:
            account = self._accounts[lease.owner]
            if lease.id in account.leases:
                current, _ = account.leases[lease.id]  # It may have grown since the caller listed it.
                account.release(current)
                account.hold(current, time.monotonic())

    async def close(self) -> None:
        self._values.clear()
        self._inventory = Inventory()

    def _can_make_room(self, size: int, owner: str) -> bool:
        """Others give way only while they hold more than the new entry's size. Past that it would go itself."""
        kept = sum(min(held, size) for other, held in self._inventory.held.items() if other != owner)
        return kept + size <= self._size

    def _get(self, key: str) -> bytes | None:
        value, end = self._values.get(key, (None, 0))
        if end <= time.monotonic():
            self._remove(key)
            return None
        self._inventory.use(key)
        return value

    def _remove(self, key: str) -> None:
        self._values.pop(key, None)
        self._inventory.remove(key)
