"""State in Redis. `docs/sharing.md` lists the keys; a change to their format needs a new version in their prefix."""

import asyncio
import math
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from typing import Any
from urllib.parse import quote

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from gateway.store.base import PERIOD_TTL, WINDOW, Counts, Lease

_CONNECTIONS = 32


def _name(lease: Lease) -> str:
    return f"{lease.id}:{lease.tokens}:{lease.cost}"


class RedisStore:
    """Raises whatever the client library does. It connects at its first use."""

    def __init__(self, url: str, cluster: bool, prefix: str) -> None:
        self._prefix = f"{prefix}:v1:"
        self._script = (files(__package__) / "leases.lua").read_bytes()
        self._turns = asyncio.Semaphore(_CONNECTIONS)  # The clients' own pools fail when they are full.
        once = Retry(NoBackoff(), 0)  # A command that failed may have run.
        self._redis: Any = (RedisCluster if cluster else Redis).from_url(url.strip(), retry=once)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        read = self._redis.mget_nonatomic if isinstance(self._redis, RedisCluster) else self._redis.mget
        async with self._turns:
            return list(await read([self._prefix + key for key in keys]))

    async def put(self, key: str, value: bytes, ttl: float) -> None:
        await self._set(key, value, ttl, nx=False)

    async def claim(self, key: str, ttl: float) -> bool:
        return await self._set(key, b"1", ttl, nx=True)

    async def drop(self, key: str) -> None:
        async with self._turns:
            await self._redis.delete(self._prefix + key)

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
        await self._redis.aclose()

    async def _set(self, key: str, value: bytes, ttl: float, nx: bool) -> bool:
        async with self._turns:
            return bool(await self._redis.set(self._prefix + key, value, px=math.ceil(ttl * 1000), nx=nx))

    async def _run(self, action: str, lease: Lease, *arguments: str | int) -> Any:
        """By its text, not its hash: a Redis that has restarted then costs no extra trip."""
        owner = f"{self._prefix}{{{quote(lease.owner, safe='', errors='replace')}}}:"
        keys = [owner + name for name in ("window", "leases", "held", f"spent:{lease.period}", f"paid:{lease.id}")]
        async with self._turns:
            return await self._redis.eval(self._script, len(keys), *keys, action, WINDOW, lease.ttl, *arguments)
