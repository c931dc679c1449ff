"""Both ends of a link, in one process."""

import asyncio
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from adapters.registry import TYPES
from gateway.backends.queue import QueueLimits, RequestQueue
from gateway.config import load
from gateway.server.workers.link import Link, LinkClosedError
from normalizers.errors import GatewayError


@pytest.fixture
async def ends():
    """The near end, the task that runs it, and the queue that is the far end's subject."""
    near, far = [await Link.over(each) for each in socket.socketpair()]
    far.subject = RequestQueue(QueueLimits(1, 0, 60))
    tasks = [asyncio.create_task(each.run()) for each in (near, far)]
    yield near, tasks, far.subject
    tasks[0].cancel()
    await asyncio.wait(tasks)


async def echo(_, value):
    return value


async def refuse(_):
    raise replace(GatewayError(503, "Full.", code="backend_overloaded"), retry_after=2)


async def unpicklable(_):
    return lambda: None


async def hang(_):
    await asyncio.Event().wait()


@asynccontextmanager
async def place(queue):
    await queue.enter(0)
    try:
        yield queue.inside
    finally:
        queue.leave()


async def test_results_of_any_size_reach_their_own_callers(ends):
    values = [bytes([size % 251]) * size for size in (0, 5 << 20, 1, 70_000)]
    assert await asyncio.gather(*(ends[0].call(echo, value) for value in values)) == values


async def test_an_error_crosses_whole_and_the_link_goes_on(ends):
    with pytest.raises(GatewayError) as raised:
        await ends[0].call(refuse)
    assert (raised.value.status, raised.value.code, raised.value.retry_after) == (503, "backend_overloaded", 2)
    with pytest.raises(Exception, match="local object"):
        await ends[0].call(unpicklable)
    assert await ends[0].call(echo, 1) == 1


async def test_what_is_released_is_free_for_the_very_next_call(ends):
    for _ in range(20):
        async with ends[0].hold(place) as inside:
            assert inside == 1


async def test_a_caller_that_is_cancelled_holds_nothing(ends):
    link, _, queue = ends
    for steps in range(1, 8):
        task = asyncio.create_task(link.acquire(place))
        for _ in range(steps):
            await asyncio.sleep(0)
        if not task.cancel():
            link.release(task.result()[1])
        await asyncio.wait([task])
        await link.call(echo, None)
        assert queue.inside == 0


async def test_when_one_end_closes_all_that_it_held_is_released(ends):
    link, (near, far), queue = ends
    await link.acquire(place)
    waiting = asyncio.create_task(link.call(hang))
    near.cancel()
    await far
    assert queue.inside == 0
    for call in (waiting, link.call(echo, 1)):
        with pytest.raises(LinkClosedError):
            await call


async def test_a_config_with_any_type_of_backend_crosses_whole(ends, tmp_path):
    given = {"url": "http://127.0.0.1:1", "api_key": "k", "region": "r", "project": "p", "path": str(tmp_path)}
    backends = {
        kind: {"type": kind, "concurrency": 3} | {key: given[key] for key in given.keys() & each.settings.model_fields}
        for kind, each in TYPES.items()
    }
    config = load.from_data({"backends": backends, "models": {"m": {"targets": [{"backend": "vllm"}]}}})
    assert await ends[0].call(echo, config) == config


async def enter(queue):
    await queue.enter(0)


async def test_a_call_whose_caller_gave_up_at_once_is_still_made(ends):
    link, _, queue = ends
    task = asyncio.create_task(link.call(enter))
    asyncio.get_running_loop().call_soon(task.cancel)
    await asyncio.wait([task])
    await link.call(echo, None)
    assert (task.cancelled(), queue.inside) == (True, 1)


async def test_the_last_call_of_a_process_that_has_ended_is_still_made():
    ours, theirs = socket.socketpair()
    dying = await Link.over(theirs)
    dying.tell(enter)
    theirs.shutdown(socket.SHUT_WR)
    survivor = await Link.over(ours)
    survivor.subject = RequestQueue(QueueLimits(1, 0, 60))
    for _ in range(5):
        await asyncio.sleep(0)  # The call and the end of the stream have both come before it reads.
    await asyncio.gather(survivor.run(), dying.run())
    assert survivor.subject.inside == 1
