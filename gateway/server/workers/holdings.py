"""What one worker holds in the store. If it dies, that is given back at once, and need not expire."""

import asyncio

from gateway.store.base import Counts, Lease, Store


class Holdings:
    """Those of the store's methods that take or give back something, noting what is held."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._leases: dict[str, Lease] = {}
        self._claims: set[str] = set()

    async def admit(self, lease: Lease) -> Counts:
        self._leases[lease.id] = lease  # Before the answer: the worker may die while Redis grants it.
        counts = await self._store.admit(lease)
        if not counts.admitted:
            del self._leases[lease.id]
        return counts

    async def grow(self, lease: Lease, larger: Lease, limit: int) -> bool:
        grown = await self._store.grow(lease, larger, limit)
        if grown and lease.id in self._leases:
            self._leases[lease.id] = larger
        return grown

    async def settle(self, lease: Lease, tokens: int, cost: int) -> None:
        self._leases.pop(lease.id, None)
        await asyncio.shield(self._store.settle(lease, tokens, cost))  # It is owed even if the worker dies now.

    async def claim(self, key: str, ttl: float) -> bool:
        claimed = await self._store.claim(key, ttl)
        if claimed:
            self._claims.add(key)
        return claimed

    async def drop(self, key: str) -> None:
        self._claims.discard(key)
        await asyncio.shield(self._store.drop(key))

    async def give_back(self) -> None:
        await asyncio.gather(
            *(self._store.settle(lease, 0, 0) for lease in self._leases.values()), *map(self._store.drop, self._claims)
        )
