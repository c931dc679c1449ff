"""Balancing by what the servers report."""

import asyncio

import pytest

from adapters.base import Load
from gateway.backends import load
from tests.gateway.backends.replica import Replica, fleet, vllm_metrics
from tests.gateway.backends.test_backends import until

IDLE, BUSY = {"is_processing": False}, {"is_processing": True, "id_task": 5, "next_token": [{"n_decoded": 2}]}
QUEUED = "llamacpp:requests_processing 1\nllamacpp:requests_deferred 30\nllamacpp:n_decode_total 1.5e+06\n"


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr(load, "INTERVAL", 0.01)


async def informed(rig, *replicas, balance="load"):
    weir = await fleet(rig, *replicas, model={"balance": balance})
    assert [replica.probed for replica in replicas] == [[], []], "Start-up asks nothing."
    await weir.chat()
    await until(lambda: all(replica.probed.count("/metrics") > 2 for replica in replicas))
    return weir


async def answerers(weir):
    replies = [await weir.chat(messages=[{"role": "user", "content": str(topic)}]) for topic in range(20)]
    return {reply.headers["x-weir-backend"] for reply in replies}


@pytest.mark.parametrize("balance", ["load", "prefix"])
@pytest.mark.parametrize(
    ("server", "report"),
    [
        ({"metrics": lambda: vllm_metrics(8, 30, 0.5, 7)}, Load(8, 30, 0.5, 0, 0, 7.5)),
        ({"metrics": lambda: vllm_metrics(8, 0, 0.97) * 2}, Load(16, 0, 0.97, 0, 0, 0.97)),
        ({"kind": "llamacpp", "slots": [BUSY] * 8}, Load(8, 0, 0, 0, 8, 56)),
        ({"kind": "llamacpp", "slots": [BUSY], "metrics": lambda: QUEUED}, Load(1, 30, 0, 0, 1, 1_500_000)),
    ],
    ids=["queue", "two-engines", "slots", "deferred"],
)
async def test_a_server_that_others_keep_busy_is_spared_and_is_not_ill(rig, balance, server, report):
    weir = await informed(rig, Replica(**server), Replica(metrics=vllm_metrics), balance=balance)
    busy = weir.service.backends[0]
    assert (busy.load, busy.healthy, await answerers(weir)) == (report, True, {"b"})
    assert busy.status().state == ("busy" if report.waiting else "healthy")


async def test_a_burst_between_two_reports_fills_the_free_slots_first(rig):
    small, large = Replica("llamacpp", slots=[IDLE]), Replica("llamacpp", slots=[IDLE] * 4)
    weir = await informed(rig, small, large)
    for replica in (small, large):
        replica.gate, replica.bodies = asyncio.Event(), []
    for _ in range(4):
        rig.callback(asyncio.create_task(weir.chat()).cancel)
    await until(lambda: len(small.bodies + large.bodies) == 4)
    assert len(small.bodies) == 1


async def test_when_all_are_full_the_queue_forms_at_the_faster_server(rig):
    slow, fast = (Replica("llamacpp", slots=[IDLE], metrics=lambda: "") for _ in "ab")
    weir = await informed(rig, slow, fast)
    watches = [backend.load_watch for backend in weir.service.backends]
    assert sum(watch.pace is not None for watch in watches) == 1
    for replica, watch, pace in zip((slow, fast), watches, (1, 0.1), strict=True):
        replica.gate, replica.bodies, watch.pace = asyncio.Event(), [], pace
    for _ in range(6):
        rig.callback(asyncio.create_task(weir.chat()).cancel)
    await until(lambda: len(slow.bodies + fast.bodies) == 6)
    assert len(slow.bodies) == 1


@pytest.mark.parametrize("page", ["<html>", "vllm:num_requests_running NaN", "vllm:num_requests_running 1e999", None])
async def test_a_server_with_no_usable_report_gets_its_share(rig, page):
    weir = await informed(rig, Replica(metrics=page and (lambda: page)), Replica(metrics=vllm_metrics))
    assert weir.service.backends[0].load is None
    assert await answerers(weir) | await answerers(weir) == {"a", "b"}


async def test_the_asking_ends_with_the_traffic(rig, monkeypatch):
    weir = await informed(rig, Replica(metrics=vllm_metrics), Replica(metrics=vllm_metrics))
    monkeypatch.setattr(load, "_INTEREST", 0)
    await until(lambda: weir.service.backends[0].load is None)
