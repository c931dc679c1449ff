"""The way to Redis, which follows its primary: behind an address that moves, through Sentinel, or in a cluster.

A connection that was open before a failure may lead to a server that is gone or demoted. So each failure replaces the
client with a new one, which looks the primary up again.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ReadOnlyError, RedisClusterException, RedisError

from gateway.config.schema import SentinelSettings, StoreSettings

Result = TypeVar("Result")
Command = Callable[[Any], Awaitable[Result]]
"""It is given the library's client."""

FAILURES = (RedisError, RedisClusterException, OSError)
_CONNECTIONS = 32
_SLICES = 10
_SENTINEL_PORT = 26379


@asynccontextmanager
async def _timeout_while_running(seconds: float) -> AsyncIterator[None]:
    """A timeout that is counted in slices, so that a pause of this process, however long, uses up only one."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def count(slices_left: int) -> None:
        nonlocal timer
        if slices_left:
            timer = loop.call_later(seconds / _SLICES, count, slices_left - 1)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(seconds / _SLICES, count, _SLICES - 1)
        try:
            yield
        finally:
            timer.cancel()


def _client_options() -> dict[str, Any]:
    """No retries, as a command that failed may have run. No timeouts, as the library's would count a pause."""
    return {"retry": Retry(NoBackoff(), 0), "socket_timeout": None, "socket_connect_timeout": None}


def _sentinels(url: str, settings: SentinelSettings, timeout: float) -> Sentinel:
    """The URL's host is the first Sentinel. Its user, password and database are the primary's."""
    options: dict[str, Any] = dict(parse_url(url))
    addresses = [(options.pop("host", "localhost"), options.pop("port", _SENTINEL_PORT))]
    for address in settings.others:
        host, _, port = address.rpartition(":")
        addresses.append((host.strip("[]"), int(port)))
    options["ssl"] = options.pop("connection_class", None) is SSLConnection
    own = {name: value for name, value in options.items() if name.startswith("ssl")}
    own["password"] = settings.password and settings.password.get_secret_value()
    own["retry"] = Retry(NoBackoff(), 0)
    # One that hangs must leave time to ask the next.
    own["socket_timeout"] = own["socket_connect_timeout"] = timeout / len(addresses)
    return Sentinel(addresses, sentinel_kwargs=own, **(_client_options() | options))


class Connection:
    """Sends commands to the primary, each within `store.timeout`. It connects at its first use."""

    def __init__(self, settings: StoreSettings) -> None:
        assert settings.redis
        self._settings, self._url = settings, settings.redis.get_secret_value().strip()
        self._sentinels = _sentinels(self._url, settings.sentinel, settings.timeout) if settings.sentinel else None
        self._nodes: list[tuple[str, int]] = []
        """The cluster's, as last seen. The one in the URL may be the one that failed."""
        self._client = self._new_client()
        self._retiring: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(_CONNECTIONS)  # The clients' own pools fail when they are full.
        self._failures = 0

    async def send(self, command: Command[Result]) -> Result:
        """Raises one of `FAILURES`. The wait for a turn is weir's own, and does not count against Redis."""
        failures = self._failures
        async with self._turns:
            if self._failures != failures:
                raise ConnectionError("Redis failed while this command waited for its turn.")
            try:
                with suppress(ReadOnlyError):  # A demoted primary has run nothing, so it is safe to try again.
                    return await self._try(command)
                return await self._try(command)
            except FAILURES:
                self._failures += 1
                raise

    async def close(self) -> None:
        for task in self._retiring:
            task.cancel()
        await asyncio.gather(*self._retiring, return_exceptions=True)
        for client in [self._client, *(self._sentinels.sentinels if self._sentinels else [])]:
            await client.aclose()

    async def _try(self, command: Command[Result]) -> Result:
        client = self._client
        try:
            async with _timeout_while_running(self._settings.timeout):
                return await command(client)
        except FAILURES:
            if client is self._client:
                self._replace_client()
            raise

    def _replace_client(self) -> None:
        old = self._client
        if isinstance(old, RedisCluster):
            self._nodes = [(node.host, int(node.port)) for node in old.get_nodes()] or self._nodes
            random.shuffle(self._nodes)
        self._client = self._new_client()
        task = asyncio.create_task(self._retire(old))
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)

    async def _retire(self, client: Any) -> None:
        """Its other commands may still be answered."""
        try:
            await asyncio.sleep(self._settings.timeout)
        finally:
            with suppress(*FAILURES):
                await client.aclose()

    def _new_client(self) -> Any:
        if self._sentinels and self._settings.sentinel:
            return self._sentinels.master_for(self._settings.sentinel.primary)
        if self._settings.cluster:
            nodes = [ClusterNode(host, port) for host, port in self._nodes]
            return RedisCluster.from_url(self._url, startup_nodes=nodes, **_client_options())
        return Redis.from_url(self._url, **_client_options())
