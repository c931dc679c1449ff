"""One suite for every store."""

import asyncio
import secrets

import pytest

from gateway.config.schema import StoreSettings
from gateway.store.base import Lease, Quota
from gateway.store.memory import MemoryStore
from gateway.store.redis import RedisStore
from tests.gateway.store.servers import Redis


@pytest.fixture
async def state(store):
    state = RedisStore(StoreSettings(**store)) if store else MemoryStore(1 << 20)
    yield state
    await state.close()


def lease(owner="a", tokens=0, cost=0, ttl=60, period="today", **quota):
    return Lease(secrets.token_hex(4), owner, Quota(**quota), period, tokens, cost, ttl)


async def admits(state, *leases):
    return [(await state.admit(each)).admitted for each in leases]


async def test_values_are_kept_for_their_time(state):
    await state.put("brief", b"1", 0.01)
    await state.put("long", b"\xff", 60)
    await asyncio.sleep(0.05)
    assert await state.get(["brief", "long", "never"]) == [None, b"\xff", None]


async def test_the_size_of_values_is_known_without_reading_them(state):
    await state.put("a", b"12345", 60)
    await state.put("b", b"123", 60)
    assert [await state.size_of(keys) for keys in (["a", "gone", "b"], ["gone"], [])] == [8, 0, 0]


async def test_one_claim_wins_until_it_is_dropped(state):
    assert sum(await asyncio.gather(*(state.claim("c", 60) for _ in range(20)))) == 1
    await state.drop("c")
    assert await state.claim("c", 60)


@pytest.mark.parametrize("limit", [{"requests": 40}, {"concurrency": 40}, {"budget": 400}])
async def test_exactly_the_limit_is_admitted_at_once(state, limit):
    counts = await asyncio.gather(*(state.admit(lease(cost=10, **limit)) for _ in range(200)))
    assert sum(each.admitted for each in counts) == 40


@pytest.mark.parametrize("owner", ["b", "a}:window", "{}", "é \n"])
async def test_owners_are_apart_whatever_their_names(state, owner):
    assert await admits(state, lease(requests=1), lease(owner, requests=1), lease(owner, requests=1)) == [
        True,
        True,
        False,
    ]


async def test_a_reservation_gives_way_to_what_was_used(state):
    first = Lease("1", "a", Quota(tokens=100), "today", 500, 7, 60)
    assert await admits(state, first, first._replace(id="2")) == [True, False]
    await state.settle(first, 30, 3)
    counts = await state.admit(first._replace(id="3"))
    assert (counts.admitted, counts.requests, counts.tokens, counts.leases, counts.held_cost, counts.spent) == (
        True,
        1,
        30,
        0,
        0,
        3,
    )


async def test_a_budget_starts_again_with_its_period(state):
    await state.settle(lease(), 0, 10**15)
    assert await admits(state, lease(budget=10**15), lease(budget=10**15 + 1), lease(budget=1, period="tomorrow")) == [
        False,
        True,
        True,
    ]


async def test_a_lease_expires_unless_it_is_renewed(state):
    lost, kept = lease(tokens=1, ttl=1), lease(tokens=10, ttl=1)
    await admits(state, lost, kept)
    for _ in range(12):
        await asyncio.sleep(0.1)
        await state.renew([kept])
    assert (await state.admit(lease())).held_tokens == 10
    await state.renew([lost])
    await state.settle(lost, 0, 5)
    counts = await state.admit(lease())
    assert (counts.held_tokens, counts.spent) == (10, 5)


async def test_the_window_slides(state, monkeypatch):
    for module in ("memory", "redis"):
        monkeypatch.setattr(f"gateway.store.{module}.WINDOW", 3)
    assert await admits(state, lease(requests=2)) == [True]
    await asyncio.sleep(2)
    assert await admits(state, lease(requests=2)) == [True]
    await asyncio.sleep(1.05)
    assert (await state.admit(lease(requests=2))).requests == 1


async def test_redis_keys_are_versioned_and_expire_and_a_repeated_settlement_counts_once(redis):
    state, used, held = RedisStore(StoreSettings(**redis.section(prefix="format"))), lease(), lease()
    await admits(state, used, held)
    for _ in range(2):
        await state.settle(used, 1, 5)
    await state.close()
    names = {key.decode() for key in redis.client.keys("format*")}
    assert names == {
        f"format:v1:{{a}}:{name}" for name in ("window", "leases", "held", "spent:today", f"paid:{used.id}")
    }
    assert all(redis.client.ttl(name) > 0 for name in names)
    assert redis.client.get("format:v1:{a}:spent:today") == b"5"


async def test_in_memory_what_was_used_longest_ago_makes_room():
    state = MemoryStore(3_000)
    for key in "aab":
        await state.put(key, bytes(1000), 60)
    await state.get(["a"])
    await state.put("c", bytes(1000), 60)
    assert [bool(value) for value in await state.get("abc")] == [True, False, True]


async def test_a_lease_grows_up_to_the_limit_and_is_settled_whole(state):
    first, second = lease(cost=10, budget=100), lease(cost=30, budget=100)
    await admits(state, first, second)
    larger = first._replace(cost=120)
    assert [await state.grow(first, first._replace(cost=121), 150), await state.grow(first, larger, 150)] == [
        False,
        True,
    ]
    await state.renew([first])
    counts = await state.admit(lease(budget=100))
    assert (counts.admitted, counts.leases, counts.held_cost, counts.requests) == (False, 2, 150, 2)
    await state.settle(larger, 0, 7)
    counts = await state.admit(lease(budget=100))
    assert (counts.held_cost, counts.spent) == (30, 7)


async def test_in_memory_whoever_holds_most_makes_room():
    state = MemoryStore(100_000)
    await state.put("quiet", b"x" * 1000, 60, "quiet")
    for at in range(100):
        await state.put(f"noisy{at}", b"x" * 10_000, 60, "noisy")
    for size in (98_900, 200_000):
        await state.put("huge", b"x" * size, 60, "noisy")
    await state.put("late", b"x" * 20_000, 60, "late")
    found = await state.get(["quiet", "late", "noisy99", "noisy0", "huge"])
    assert list(map(bool, found)) == [True, True, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["noeviction", "volatile-ttl", "allkeys-lru"])
async def test_a_flood_of_values_evicts_nothing_of_others_from_redis(policy):
    with Redis(options=["--maxmemory", "16mb", "--maxmemory-policy", policy]) as server:
        state = RedisStore(StoreSettings(**server.section()))
        await state.put("quiet", b"x" * 1000, 30, "quiet")
        await state.settle(lease(), 5, 7)
        for at in range(400):
            await state.put(f"noisy{at}", b"x" * 100_000, 600, "noisy")
        await state.put("huge", b"x" * 20_000_000, 600, "noisy")
        await state.put("late", b"x" * 100_000, 30, "late")
        found = await state.get(["quiet", "late", "noisy399", "noisy0", "huge"])
        counts = await state.admit(lease())
        await state.close()
        assert list(map(bool, found)) == [True, True, True, False, False]
        assert (counts.admitted, counts.spent, counts.tokens) == (True, 7, 5)
        assert server.client.info("stats")["evicted_keys"] == 0
