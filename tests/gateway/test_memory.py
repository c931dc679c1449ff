"""The memory budget by itself."""

import asyncio
import math

import pytest

from gateway.memory import MemoryBudget, container_limit
from normalizers.errors import GatewayError

MIB = 1 << 20


@pytest.fixture(autouse=True)
def collections(monkeypatch):
    """A real one takes seconds in a process that has run many tests."""
    calls = []
    monkeypatch.setattr("gateway.memory.gc.collect", lambda: calls.append(True))
    return calls


def budget_of(mib, container=math.inf):
    budget = MemoryBudget()
    budget.resize(mib and mib * MIB, container * MIB)
    return budget


def filled(budget, size):
    """The requests that get room for `size` without waiting."""
    requests = []
    while (request := budget.reserve()).body.try_hold(size):
        requests.append(request)
    return requests


async def test_large_requests_leave_room_for_small_ones():
    budget = budget_of(80)
    assert len(filled(budget, 10 * MIB)) == 6 + 1  # Three quarters, and one that overdraws.
    assert len(filled(budget, MIB)) == 10
    assert len(filled(budget, MIB // 8)) == 80


async def test_a_short_reply_needs_no_room_even_when_there_is_none():
    budget = budget_of(80)
    first, *_ = filled(budget, MIB // 8)
    filled(budget, 1)
    assert (first.reply.try_hold(10_000), first.reply.try_hold(100_000)) == (True, False)


async def test_requests_that_each_hold_half_of_what_they_need_all_finish():
    budget, peak = budget_of(80), 0

    async def request():
        nonlocal peak
        memory = budget.reserve()
        await memory.body.hold(20 * MIB)
        await asyncio.sleep(0)
        await memory.reply.hold(100 * MIB)
        peak = max(peak, budget.held)
        memory.release()

    await asyncio.gather(*(request() for _ in range(12)))
    assert (budget.held, round(peak / MIB)) == (0, 60 + 120)


async def test_in_a_container_the_youngest_give_way_at_once(monkeypatch):
    monkeypatch.setattr("gateway.memory.PATIENCE", 3600)
    budget = budget_of(None, container=512)

    async def request():
        memory = budget.reserve()
        try:
            await memory.body.hold(22 * MIB)
            await asyncio.sleep(0)
            await memory.reply.hold(150 * MIB)
        except GatewayError as error:
            return error.status
        finally:
            memory.release()
        return 200

    statuses = await asyncio.wait_for(asyncio.gather(*(request() for _ in range(6))), 30)
    assert (statuses, budget.held) == ([200, 200, 200, 503, 503, 503], 0)


async def test_a_waiter_that_holds_little_need_not_give_way(monkeypatch):
    monkeypatch.setattr("gateway.memory.PATIENCE", 3600)
    budget = budget_of(None, container=512)

    async def request(body):
        memory = budget.reserve()
        try:
            await memory.body.hold(body)
            await asyncio.sleep(0)
            await memory.reply.hold(180 * MIB)
        finally:
            memory.release()

    outcomes = await asyncio.gather(*map(request, [40 * MIB, 40 * MIB, 1000, 1000]), return_exceptions=True)
    assert [outcome and outcome.status for outcome in outcomes] == [None, 503, None, None]


async def test_a_deadlock_is_seen_when_only_the_other_requests_overhead_is_in_the_way(monkeypatch):
    monkeypatch.setattr("gateway.memory.PATIENCE", 3600)
    budget = budget_of(None, container=512)
    older, younger = budget.reserve(), budget.reserve()
    await older.body.hold(50 * MIB)
    await younger.body.hold(40 * MIB)
    growing = asyncio.create_task(older.body.hold(int(budget.most_for_one) - younger.held))
    with pytest.raises(GatewayError, match="no memory free"):
        await asyncio.wait_for(younger.body.hold(200 * MIB), 30)
    younger.release()
    await growing


async def test_a_request_that_finds_no_room_in_time_gets_a_503(monkeypatch):
    monkeypatch.setattr("gateway.memory.PATIENCE", 0.01)
    budget = budget_of(80)
    holders, late = filled(budget, 30 * MIB), budget.reserve()
    with pytest.raises(GatewayError) as refusal:
        await late.body.hold(30 * MIB)
    assert (refusal.value.status, refusal.value.retry_after) == (503, 1)
    for request in holders:
        request.release()
    assert budget.held == 0


async def test_garbage_is_collected_once_large_requests_have_freed_a_whole_budget(collections):
    budget = budget_of(80)
    for size in [MIB] * 200 + [30 * MIB] * 7:
        request = budget.reserve()
        await request.body.hold(size)
        request.release()
    assert len(collections) == 2


async def test_a_request_that_leaves_while_it_waits_is_given_nothing():
    budget = budget_of(80)
    holders = filled(budget, 30 * MIB)
    waiting = asyncio.create_task(budget.reserve().body.hold(30 * MIB))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    for request in holders:
        request.release()
    assert budget.held == 0


async def test_a_container_bounds_the_overdraft_and_the_open_requests():
    budget = budget_of(None, container=512)
    assert 150 * MIB < budget.size < 256 * MIB
    with pytest.raises(GatewayError, match="Raise the container's limit") as refusal:
        await budget.reserve().body.hold(300 * MIB)
    assert refusal.value.status == 413
    assert 5000 < len(filled(budget, 1000)) < 7000


def test_workers_divide_the_default_among_them():
    budget = MemoryBudget()
    budget.resize(None, math.inf, workers=4)
    assert budget.size == 96 * MIB


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": "536870912\n"}, 512 * MIB),
        ("0::/", {"memory.max": "max\n"}, math.inf),
        ("0::/pod/app", {"pod/memory.max": "1000", "pod/app/memory.max": "max"}, 1000),
        ("4:cpu,memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": "2000"}, 2000),
        ("", {}, math.inf),
    ],
)
def test_a_containers_limit_is_read_from_its_control_group(tmp_path, groups, files, limit):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{at}": files[at] for at in files}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert container_limit(tmp_path) == limit


@pytest.mark.parametrize(("given", "limit", "warned"), [(" 1000\n", 1000, False), ("512Mi", math.inf, True)])
def test_the_limit_may_be_given_in_a_variable(tmp_path, monkeypatch, log, given, limit, warned):
    monkeypatch.setenv("WEIR_CONTAINER_MEMORY", given)
    assert (container_limit(tmp_path), bool(log)) == (limit, warned)
