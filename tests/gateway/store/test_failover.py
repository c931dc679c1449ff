"""Real Redis servers that are demoted, frozen and killed, and a weir that pauses."""

import asyncio
import signal
import time
from contextlib import suppress

import pytest

from gateway.config import load
from gateway.config.schema import StoreSettings
from gateway.config.source import ConfigError
from gateway.store.shared import SharedStore
from tests.gateway.store.servers import Redis, Sentinel, cluster_of_three
from tests.gateway.store.test_store import admits, lease
from tests.processes import eventually, free_port

pytestmark = pytest.mark.slow


class Address:
    """A port that leads to `target`. When that changes, open connections stay where they are."""

    def __init__(self, target):
        self.target, self.passing = target, asyncio.Event()
        self.passing.set()

    async def open(self, rig):
        server = await rig.enter_async_context(await asyncio.start_server(self._connect, "127.0.0.1", 0))
        return f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def _connect(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target.port)
        with suppress(asyncio.CancelledError, ConnectionError):
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        try:
            while data := await reader.read(65536):
                await self.passing.wait()
                writer.write(data)
        finally:
            writer.close()


def open_store(rig, **section):
    store = SharedStore(StoreSettings(**section))
    rig.push_async_callback(store.close)
    return store


async def writes_to(server, store, key="{b}"):
    """Waits until what the store is given lands on `server`."""
    async with asyncio.timeout(90):
        while True:
            await store.put(key, value := str(time.monotonic()).encode(), 60)
            if store.up:
                with suppress(Exception):
                    if server.client.get(f"weir:v1:{key}") == value:
                        return
            await asyncio.sleep(0.1)


async def test_a_demoted_primary_is_left_and_no_command_fails(rig, log):
    old, new = rig.enter_context(Redis()), rig.enter_context(Redis())
    address = Address(old)
    store = open_store(rig, redis=await address.open(rig), timeout=30)
    await asyncio.gather(*(store.admit(lease("earlier")) for _ in range(20)))
    address.target = new
    old.client.replicaof("127.0.0.1", new.port)
    counts = await asyncio.gather(*(store.admit(lease(requests=5)) for _ in range(20)))
    assert sum(each.admitted for each in counts) == new.client.zcard("weir:v1:{a}:leases") == 5
    assert log == []


async def test_an_address_that_moves_from_a_frozen_primary_is_followed(rig):
    old, new = rig.enter_context(Redis()), rig.enter_context(Redis())
    address = Address(old)
    store = open_store(rig, redis=await address.open(rig))
    await writes_to(old, store)
    address.target = new
    old.process.send_signal(signal.SIGSTOP)
    await writes_to(new, store)
    assert store.up


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_sentinel_is_followed_past_a_dead_and_a_frozen_sentinel(rig, blow):
    old = rig.enter_context(Redis(password="data"))
    new = Redis(options=["--replicaof", "127.0.0.1", old.port, "--masterauth", "data"], password="data")
    eventually(rig.enter_context(new).follows_its_primary)
    sentinel, frozen = rig.enter_context(Sentinel(old, "data", "watch")), rig.enter_context(Redis())
    frozen.process.send_signal(signal.SIGSTOP)
    eventually(lambda: sentinel.client.sentinel_slaves("Main"))
    others = [f"127.0.0.1:{frozen.port}", f"127.0.0.1:{sentinel.port}"]
    section = {"primary": "Main", "others": others, "password": "watch"}
    store = open_store(rig, redis=f"redis://:data@127.0.0.1:{free_port()}", sentinel=section, timeout=2)
    await writes_to(old, store)
    assert await admits(store, lease(requests=2)) == [True]
    eventually(lambda: new.client.exists("weir:v1:{a}:window"))
    old.process.send_signal(blow)
    eventually(lambda: new.client.info("replication")["role"] == "master")
    await writes_to(new, store)
    assert await admits(store, lease(requests=2), lease(requests=2)) == [True, False]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_cluster_of_three_shares_limits_and_outlives_the_node_in_the_url(rig, blow):
    first, second, third, replica = rig.enter_context(cluster_of_three())
    one, two = (open_store(rig, redis=f"redis://127.0.0.1:{first.port}", cluster=True, timeout=2) for _ in range(2))
    owners = ["b", "c", "a"]  # Their slots lie on the first, the second and the third.
    for store in (one, two):
        await writes_to(first, store)
    for owner in owners:
        counts = await asyncio.gather(*(store.admit(lease(owner, requests=7)) for store in [one, two] * 10))
        assert sum(each.admitted for each in counts) == 7
        await one.put(f"{{{owner}}}", owner.encode(), 60)
    assert await two.get(["{a}", "{b}", "{c}"]) == [b"a", b"b", b"c"]
    assert await two.size_of(["{a}", "{b}", "{c}"]) == 3
    for node, owner in zip((first, second, third), owners, strict=True):
        assert node.client.zcard(f"weir:v1:{{{owner}}}:leases") == 7
    assert first.client.wait(1, 30_000) == 1
    first.process.send_signal(blow)
    eventually(lambda: replica.client.info("replication")["role"] == "master")
    eventually(lambda: all(node.cluster_is_ok() for node in (second, third, replica)))
    await writes_to(replica, one)
    assert await admits(one, *(lease(owner, requests=8) for owner in owners * 2)) == [True] * 3 + [False] * 3


async def test_a_pause_of_this_process_is_no_outage(rig, redis, log):
    address = Address(redis)
    store = open_store(rig, **redis.section(timeout=1) | {"redis": await address.open(rig)})
    address.passing.clear()
    asking = asyncio.gather(*(store.admit(lease(requests=3)) for _ in range(50)))
    await asyncio.sleep(0.01)
    time.sleep(1.5)  # noqa: ASYNC251 - this is the pause.
    address.passing.set()
    assert (sum(each.admitted for each in await asking), log) == (3, [])


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({}, "needs a Sentinel's address in `redis`"),
        ({"redis": "unix:///run/redis"}, "needs a Sentinel's address in `redis`"),
        ({"redis": "redis://127.0.0.1", "cluster": True}, "not both"),
        ({"redis": "redis://127.0.0.1", "sentinel": {"primary": "m", "others": ["/run/redis"]}}, "needs HOST:PORT"),
    ],
)
def test_a_sentinel_that_cannot_be_reached_is_refused(section, words):
    config = {"backends": {"b": {"url": "127.0.0.1:1"}}, "models": {"m": {"targets": [{"backend": "b"}]}}}
    with pytest.raises(ConfigError, match=words):
        load.from_data(config | {"store": {"sentinel": {"primary": "m"}} | section})


@pytest.mark.parametrize("kind", ["redis", "cluster"])
async def test_tables_and_spending_are_read_back_from_redis_and_are_empty_without_it(rig, request, kind):
    server = request.getfixturevalue(kind)
    store = open_store(rig, **server.section(prefix="tables"))
    absent = open_store(rig, redis=f"redis://127.0.0.1:{free_port()}")
    for each in (store, absent):
        for name, value in (("x", b"old"), ("y", b"2"), ("x", b"1")):
            await each.put_field("t", name, value, 60)
        await each.settle(lease(), 0, 9)
    assert (sorted(await store.get_fields("t")), await store.spent("a", "today")) == ([b"1", b"2"], 9)
    assert 0 < server.client.ttl("tables:v1:t") <= 60
    assert (await absent.get_fields("t"), await absent.spent("a", "today"), absent.up) == ([], 0, False)
