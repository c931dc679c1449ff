"""A backend's queue: priorities, and what a reload keeps."""

import asyncio

import pytest

from gateway.backends.queue import QueueLimits, RequestQueue
from normalizers.errors import GatewayError
from tests.gateway.backends.test_backends import until
from tests.harness import chunk, raw


async def lined_up(queue, priorities):
    await queue.enter(0)
    waiters = [asyncio.create_task(queue.enter(priority)) for priority in priorities]
    await asyncio.sleep(0)
    return waiters


async def test_a_full_queue_gives_up_its_least_urgent_request_for_a_more_urgent_one():
    queue = RequestQueue(QueueLimits(1, 2, 60))
    early, late, urgent, equal = await lined_up(queue, [1, 1, 0, 1])
    for refused, words in ((late, "more urgent"), (equal, "is full")):
        with pytest.raises(GatewayError, match=words):
            await refused
    queue.leave()
    await urgent
    assert (early.done(), queue.inside, queue.waiting) == (False, 1, 1)
    early.cancel()


async def test_a_request_that_is_cancelled_as_its_turn_comes_passes_the_place_on():
    queue = RequestQueue(QueueLimits(1, 9, 60))
    first, second = await lined_up(queue, [0, 0])
    first.cancel()
    queue.leave()
    await second
    assert (first.cancelled(), queue.load) == (True, 1)


async def test_a_new_size_holds_at_once_and_drops_no_request():
    queue = RequestQueue(QueueLimits(1, 9, 60))
    *admitted, last = await lined_up(queue, [0, 0, 0])
    queue.resize(QueueLimits(3, 9, 60))
    await asyncio.gather(*admitted)
    queue.resize(QueueLimits(1, 9, 60))
    queue.leave()
    queue.leave()
    assert (queue.inside, queue.waiting) == (1, 1)
    queue.leave()
    await last


async def test_the_key_with_the_lowest_priority_is_served_first(rig):
    go_on, priorities = asyncio.Event(), {"live": -1, "plain": None, "batch": 3}
    keys = {name: {"secret": name, "priority": priority} for name, priority in priorities.items()}
    weir = await rig.weir(raw(go_on, chunk("stop", content="Hi")), settings={"concurrency": 1}, keys=keys)
    tasks = []
    for seed, key in enumerate(["batch", "batch", "plain", "live", "batch", "live"]):
        tasks.append(asyncio.create_task(weir.chat(seed=seed, headers={"x-api-key": key})))
        await until(lambda: weir.service.backends[0].queue.load == len(tasks))
    go_on.set()
    await asyncio.gather(*tasks)
    assert [seen.body["seed"] for seen in weir.backend.requests] == [0, 3, 5, 2, 1, 4]


@pytest.mark.parametrize(("change", "open_at_backend"), [({"breaker_failures": 9}, 1), ({"concurrency": 2}, 2)])
async def test_a_reload_keeps_the_count_of_open_requests(rig, change, open_at_backend):
    go_on = asyncio.Event()
    weir = await rig.weir(raw(go_on, chunk("stop", content="Hi")), settings={"concurrency": 1})
    tasks, config = [asyncio.create_task(weir.chat())], weir.service.snapshot.config
    await weir.backend.called.wait()
    weir.service.load(config.model_copy(update={"backends": {"b": config.backends["b"].model_copy(update=change)}}))
    tasks += [asyncio.create_task(weir.chat()) for _ in range(2)]
    queue = weir.service.backends[0].queue
    await until(lambda: queue.load == 3)
    assert queue.inside == open_at_backend
    go_on.set()
    assert [reply.status for reply in await asyncio.gather(*tasks)] == [200] * 3


async def test_a_reload_that_is_undone_brings_the_old_limit_back(rig):
    go_on = asyncio.Event()
    weir = await rig.weir(raw(go_on, chunk("stop", content="Hi")), settings={"concurrency": 1})
    tasks, config = [asyncio.create_task(weir.chat())], weir.service.snapshot.config
    await weir.backend.called.wait()
    wider = config.backends["b"].model_copy(update={"concurrency": 9})
    weir.service.load(config.model_copy(update={"backends": {"b": wider}}))
    weir.service.load(config)
    tasks.append(asyncio.create_task(weir.chat()))
    queue = weir.service.backends[0].queue
    await until(lambda: queue.load == 2)
    assert queue.inside == 1
    go_on.set()
    await asyncio.gather(*tasks)


async def test_a_backend_whose_alternative_a_reload_takes_away_is_a_lone_one(rig):
    weir = await rig.weir(models={"m": {"targets": [{"backend": "b"}, {"backend": "b", "model": "spare"}]}})
    config, (backend,) = weir.service.snapshot.config, weir.service.backends
    assert backend.has_alternative
    lone = config.models["m"].model_copy(update={"targets": config.models["m"].targets[:1]})
    weir.service.load(config.model_copy(update={"models": {"m": lone}}))
    assert (weir.service.backends, backend.has_alternative) == ([backend], False)
