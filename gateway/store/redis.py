"""State in Redis. `docs/sharing.md` lists the keys; a change to their format needs a new version in their prefix."""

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

_PUT_FIELD = "redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) redis.call('PEXPIRE', KEYS[1], ARGV[3])"


def _name(lease: Lease) -> str:
    return f"{lease.id}:{lease.tokens}:{lease.cost}"


class RedisStore:
    """The store's operations as Redis commands. It raises whatever the client library does."""

    def __init__(self, settings: StoreSettings) -> None:
        self._prefix = f"{settings.prefix}:v1:"
        self._script = (files(__package__) / "leases.lua").read_bytes()
        self._connection = Connection(settings)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        async def read(redis: Any) -> list[bytes | None]:
            mget = redis.mget_nonatomic if isinstance(redis, RedisCluster) else redis.mget
            return list(await mget([self._prefix + key for key in keys]))

        return await self._connection.send(read)

    async def put(self, key: str, value: bytes, ttl: float) -> None:
        await self._set(key, value, ttl, nx=False)

    async def claim(self, key: str, ttl: float) -> bool:
        return await self._set(key, b"1", ttl, nx=True)

    async def drop(self, key: str) -> None:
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

    async def _set(self, key: str, value: bytes, ttl: float, nx: bool) -> bool:
        life = math.ceil(ttl * 1000)
        return bool(await self._connection.send(lambda redis: redis.set(self._prefix + key, value, px=life, nx=nx)))

    async def _run(self, action: str, lease: Lease, *arguments: str | int) -> Any:
        """By its text, not its hash: a Redis that has restarted then costs no extra trip."""
        owner = self._prefix_of(lease.owner)
        keys = [owner + name for name in ("window", "leases", "held", f"spent:{lease.period}", f"paid:{lease.id}")]
        words = (self._script, len(keys), *keys, action, WINDOW, lease.ttl, *arguments)
        return await self._connection.send(lambda redis: redis.eval(*words))
