"""State in Redis. `docs/reference/store.md` lists the keys. A new format needs a new version in their prefix."""

import asyncio
import math
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from typing import Any
from urllib.parse import quote

from redis.asyncio import RedisCluster

from gateway.config.schema import StoreSettings
from gateway.store.base import PERIOD_TTL, WINDOW, Counts, Lease
from gateway.store.connection import Connection
from gateway.store.inventory import OVERHEAD, Inventory

_MOST_REMEMBERED = 50_000
_PUT_FIELD = "redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) redis.call('PEXPIRE', KEYS[1], ARGV[3])"


def _name(lease: Lease) -> str:
    return f"{lease.id}:{lease.tokens}:{lease.cost}"


class RedisStore:
    """The store's operations as Redis commands. It raises whatever the client library does."""

    def __init__(self, settings: StoreSettings) -> None:
        self._prefix = f"{settings.prefix}:v1:"
        self._script = (files(__package__) / "leases.lua").read_bytes()
        self._put_script = (files(__package__) / "values.lua").read_bytes()
        self._connection = Connection(settings)
        self._room = 0
        """Redis's `maxmemory`, as last heard. 0 is none."""
        self._inventory = Inventory()
        """What this process has stored in a Redis that has a `maxmemory`."""

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        async def read(redis: Any) -> list[bytes | None]:
            mget = redis.mget_nonatomic if isinstance(redis, RedisCluster) else redis.mget
            return list(await mget([self._prefix + key for key in keys]))

        return await self._connection.send(read)

    async def size_of(self, keys: Sequence[str]) -> int:
        async def measure(redis: Any) -> int:
            commands = redis.pipeline(transaction=False)
            for key in keys:
                commands.strlen(self._prefix + key)
            return int(sum(await commands.execute()))

        return await self._connection.send(measure)

    async def put(self, key: str, value: bytes, ttl: float, owner: str = "") -> None:
        """In a Redis that is nearly full, the owner's oldest values make room. If they cannot, nothing is stored."""
        size, inventory = len(key) + len(value) + OVERHEAD, self._inventory
        while ended := inventory.ended(owner):
            inventory.remove(ended)
        stored = await self._put_if_room(key, value, ttl, owner)
        if not stored and size <= min(inventory.held[owner], self._room / 10):
            await self._drop_oldest(owner, 2 * size)
            stored = await self._put_if_room(key, value, ttl, owner)
        if stored and self._room:
            inventory.add(key, size, ttl, owner)
            if len(inventory) > _MOST_REMEMBERED:
                inventory.remove(inventory.next_to_go())

    async def claim(self, key: str, ttl: float) -> bool:
        life = math.ceil(ttl * 1000)
        return bool(await self._connection.send(lambda redis: redis.set(self._prefix + key, b"1", px=life, nx=True)))

    async def drop(self, key: str) -> None:
        self._inventory.remove(key)
        await self._connection.send(lambda redis: redis.delete(self._prefix + key))

    async def put_field(self, key: str, name: str, value: bytes, ttl: float) -> None:
        words = (_PUT_FIELD, 1, self._prefix + key, name, value, math.ceil(ttl * 1000))
        await self._connection.send(lambda redis: redis.eval(*words))

    async def get_fields(self, key: str) -> list[bytes]:
        return list(await self._connection.send(lambda redis: redis.hvals(self._prefix + key)))

    async def spent(self, owner: str, period: str) -> int:
        key = f"{self._prefix_of(owner)}spent:{period}"
        return int(await self._connection.send(lambda redis: redis.get(key)) or 0)

    async def admit(self, lease: Lease) -> Counts:
        answer = await self._run("admit", lease, _name(lease), *lease.quota)
        admitted, leases, held_tokens, held_cost, spent, requests, tokens = answer
        return Counts(bool(admitted), leases, held_tokens, held_cost, spent, dict(requests), dict(tokens))

    async def grow(self, lease: Lease, larger: Lease, limit: int) -> bool:
        return bool(await self._run("grow", lease, _name(lease), _name(larger), limit))

    async def settle(self, lease: Lease, tokens: int, cost: int) -> None:
        await self._run("settle", lease, _name(lease), tokens, cost, PERIOD_TTL)

    async def renew(self, leases: Sequence[Lease]) -> None:
        by_owner = groupby(sorted(leases, key=lambda lease: lease.owner), lambda lease: lease.owner)
        groups = [list(group) for _, group in by_owner]
        await asyncio.gather(*(self._run("renew", group[0], *map(_name, group)) for group in groups))

    async def close(self) -> None:
        await self._connection.close()

    def _prefix_of(self, owner: str) -> str:
        """The braces keep an owner's keys in one slot of a cluster."""
        return f"{self._prefix}{{{quote(owner, safe='', errors='replace')}}}:"

    async def _put_if_room(self, key: str, value: bytes, ttl: float, owner: str) -> bool:
        if self._room and len(value) > self._room / 10:
            return False  # Redis would have to find room for it even to read the command.
        words = (self._put_script, 1, self._prefix + key, value, math.ceil(ttl * 1000), self._inventory.held[owner])
        stored, self._room = await self._connection.send(lambda redis: redis.eval(*words))
        return bool(stored)

    async def _drop_oldest(self, owner: str, size: int) -> None:
        held, keys = self._inventory.held, []
        enough = max(held[owner] - size, 0)
        while held[owner] > enough:
            keys.append(self._inventory.oldest(owner))
            self._inventory.remove(keys[-1])
        await self._connection.send(lambda redis: redis.delete(*(self._prefix + key for key in keys)))

    async def _run(self, action: str, lease: Lease, *arguments: str | int) -> Any:
        """By its text, not its hash: a Redis that has restarted then costs no extra trip."""
        owner = self._prefix_of(lease.owner)
        keys = [owner + name for name in ("window", "leases", "held", f"spent:{lease.period}", f"paid:{lease.id}")]
        words = (self._script, len(keys), *keys, action, WINDOW, lease.ttl, *arguments)
        return await self._connection.send(lambda redis: redis.eval(*words))
