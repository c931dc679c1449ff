"""Requests that have not ended: what they wait for, and cancelling them."""

import asyncio
import json

import pytest

from tests.gateway.backends.test_backends import until
from tests.gateway.dashboard.reading import CAPTURE, data, detail, numbers
from tests.gateway.server.workers.pair import pair
from tests.harness import HANG, HI, chunk, raw, say

BEGUN = raw(chunk(role="assistant", content="One"), HANG)


async def in_flight(weir, waits):
    """The list, once its requests wait for these things."""
    async with asyncio.timeout(60):
        while True:
            listed = (await data(weir, "requests"))["longest"]
            if [each["waits_for"] for each in listed] == waits:
                return listed
            await asyncio.sleep(0.02)


async def cancel(weir, number):
    return (await weir.send("POST", f"/ui/data/cancel/{number}")).status


async def test_each_says_what_it_waits_for_and_a_cancelled_one_gives_up_its_place(rig):
    weir = await rig.weir(BEGUN, raw(HANG), say("Free."), settings={"concurrency": 2})
    tasks, waits = [], []
    for wait in ("next_output", "first_output", "queue"):
        tasks.append(asyncio.create_task(weir.chat(stream=True)))
        waits.append(wait)
        listed = await in_flight(weir, waits)
    assert await cancel(weir, listed[1]["number"]) == 200
    refused = await tasks[1]
    assert (refused.status, refused.error["code"], (await tasks[2]).content) == (410, "cancelled_by_admin", "Free.")
    assert (await cancel(weir, listed[1]["number"]), await cancel(weir, listed[0]["number"])) == (404, 200)
    cut = await tasks[0]
    assert (cut.content, cut.error["code"], cut.done) == ("One", "cancelled_by_admin", False)
    (backend,) = (await data(weir, "overview"))["backends"]
    assert (backend["active"], backend["faults"], await in_flight(weir, [])) == (0, {}, [])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"messages": HI, "max_tokens": 9}),
        ("/v1/responses", {"input": "Hi"}),
        ("/api/chat", {"messages": HI}),
    ],
)
async def test_every_api_tells_its_client(rig, path, body, stream):
    weir = await rig.weir(BEGUN if stream else raw(HANG))

    async def ask():
        async with weir.http.post(weir.url + path, json={"model": "m", "stream": stream, **body}) as response:
            return response.status, await response.text()

    asking = asyncio.create_task(ask())
    (listed,) = await in_flight(weir, ["next_output" if stream else "first_output"])
    await cancel(weir, listed["number"])
    status, text = await asking
    assert (status, "An admin of this gateway cancelled" in text) == (200 if stream else 410, True)
    await asyncio.wait_for(weir.backend.hung_up.wait(), 20)


async def test_a_client_that_does_not_read_is_cut_off(rig):
    flood = [chunk(content="word " * 7000)] * 1000
    weir = await rig.weir(raw(chunk(role="assistant"), *flood, HANG), repairs={"runaway": "off"})
    body = {"model": "m", "messages": HI, "stream": True}
    async with weir.http.post(f"{weir.url}/v1/chat/completions", json=body):
        (listed,) = await in_flight(weir, ["client"])
        await cancel(weir, listed["number"])
        await until(lambda: not weir.service.telemetry.open_requests)
    assert (await detail(weir))["outcome"] != "open"


async def test_a_request_keeps_its_number_when_it_ends_and_no_other_gateway_has_it(rig):
    go_on = asyncio.Event()
    weir, other = await rig.weir(raw(go_on, b"{}")), await rig.weir()
    asking = asyncio.create_task(weir.chat())
    (listed,) = await in_flight(weir, ["first_output"])
    go_on.set()
    await asyncio.gather(asking, other.chat())
    assert numbers(weir) == [listed["number"]] != numbers(other)


@pytest.mark.slow
async def test_either_worker_shows_and_cancels_what_the_other_serves(rig):
    backend = await rig.backend(BEGUN, BEGUN, say("Hello."))
    config = {
        "backends": {"b": {"type": "vllm", "url": backend.url}},
        "models": {"m": {"targets": [{"backend": "b"}]}},
        "admin": CAPTURE,
    }
    workers, tasks = await pair(rig, config), []
    for worker in workers:
        tasks.append(asyncio.create_task(worker.chat(stream=True)))
        listed = await in_flight(workers[0], ["next_output"] * len(tasks))
    assert (await data(workers[1], "overview"))["backends"][0]["active"] == 2
    for worker, entry, task in zip(workers[::-1], listed, tasks, strict=True):
        assert (await data(worker, f"requests/{entry['number']}"))["outcome"] == "open"
        assert await cancel(worker, entry["number"]) == 200
        assert (await task).error["code"] == "cancelled_by_admin"
    for worker in workers:
        await worker.chat(user="ann")
    for worker in workers:
        (ann,) = (await data(worker, "usage"))["users"]
        assert (ann["user"], ann["requests"], ann["prompt_tokens"]) == ("ann", 2, 22)
        for entry in (await data(worker, "requests", user="ann"))["requests"]:
            assert "Hello." in json.dumps(await data(worker, f"recording/{entry['number']}"))
