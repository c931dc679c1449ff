import asyncio

import pytest

from gateway.config.values import hashed
from gateway.serving.cache_format import pack_events, unpack_events
from normalizers.events import CallDelta, Finish, Start, Text, Usage
from tests.gateway.store.servers import KEY, keys
from tests.harness import HANG, HI, RESET, WEATHER, answer, chunk, fail, raw, say

CACHED = {"m": {"targets": [{"backend": "b"}], "cache_ttl": 60}}
RICH = '<think>Hm.</think>So \ud83d.<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'


async def test_a_reply_is_served_again_streamed_and_whole(rig, store, stream):
    weir = await rig.weir(say(RICH), say("Other."), store=store, models=CACHED)
    replies = [await weir.chat(tools=[WEATHER], stream=each) for each in (stream, False, True)]
    assert [reply.headers["x-weir-cache"] for reply in replies] == ["miss", "hit", "hit"]
    assert (
        len({repr([each.content, each.message["reasoning_content"], each.calls, each.finish]) for each in replies}) == 1
    )
    assert (replies[1].usage["total_tokens"], replies[2].done, len(weir.backend.requests)) == (18, True, 1)


async def test_embeddings_are_cached(rig, store):
    weir = await rig.weir(answer({"data": [{"embedding": [0.5]}]}), store=store, models=CACHED)
    first, second = [await weir.post("/v1/embeddings", input="a") for _ in range(2)]
    assert (first.json, len(weir.backend.requests)) == (second.json, 1)


@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"headers": {"x-api-key": "other"}}, {"headers": KEY | {"Cache-Control": "no-cache"}}]
)
async def test_another_request_or_key_does_not_share_it(rig, other):
    weir = await rig.weir(say("a"), say("b"), models=CACHED, keys=keys() | {"two": {"hash": hashed("other")}})
    assert [(await weir.chat(**options)).content for options in ({"headers": KEY}, {"headers": KEY} | other)] == [
        "a",
        "b",
    ]


async def test_it_is_off_unless_asked_for(rig):
    weir = await rig.weir(say("a"), say("b"))
    assert [(await weir.chat()).content for _ in range(2)] == ["a", "b"]


async def test_a_broken_reply_is_not_kept(rig, store):
    weir = await rig.weir(raw(chunk(content="Half"), RESET), say("Whole."), store=store, models=CACHED)
    assert (await weir.chat(stream=True)).error
    assert (await weir.chat(stream=True)).content == "Whole."


async def test_a_hit_counts_as_a_request_but_costs_no_tokens(rig):
    weir = await rig.weir(models=CACHED, keys=keys(requests_per_minute=4, tokens_per_minute=19))
    assert [(await weir.chat(headers=KEY)).status for _ in range(5)] == [200] * 4 + [429]


def slowly(reply):
    async def slow(request, body):
        await asyncio.sleep(0.5)
        return await reply(request, body)

    return slow


@pytest.mark.parametrize(("reply", "status"), [(say("Once."), 200), (fail(400, "No."), 400)])
async def test_identical_requests_in_flight_reach_the_backend_once(rig, store, reply, status):
    weir = await rig.weir(slowly(reply), store=store, models=CACHED)
    replies = await asyncio.gather(*(weir.chat(stream=number % 2 == 0) for number in range(20)))
    assert ({(each.status, each.content) for each in replies}, len(weir.backend.requests)) == (
        {(status, "Once." * (status == 200))},
        1,
    )


async def test_also_across_replicas(rig, redis):
    backend = await rig.backend(slowly(say("Once.")))
    config = {"backends": {"b": {"url": backend.url}}, "models": CACHED, "store": redis.section()}
    replicas = [await rig.gateway(**config) for _ in range(2)]
    replies = await asyncio.gather(*(replica.chat() for replica in replicas * 5))
    assert ({reply.content for reply in replies}, len(backend.requests)) == ({"Once."}, 1)


async def test_a_waiting_request_takes_over_from_a_client_that_leaves(rig, store):
    weir = await rig.weir(raw(HANG), say("Mine."), store=store, models=CACHED)
    first = asyncio.create_task(weir.chat(messages=HI))
    await weir.backend.called.wait()
    second = asyncio.create_task(weir.chat(messages=HI))
    await asyncio.sleep(0.1)
    first.cancel()
    assert (await second).content == "Mine."


@pytest.mark.parametrize("ending", [[0.3, RESET], [HANG]], ids=["breaks", "stalls"])
async def test_a_waiting_request_does_not_share_the_fate_of_a_stream(rig, store, ending):
    backend = raw(chunk(content="Half"), *ending)
    weir = await rig.weir(backend, say("Mine."), store=store, models=CACHED, timeouts={"first_event": 0.6})
    rig.callback(asyncio.create_task(weir.chat(stream=True)).cancel)
    await weir.backend.called.wait()
    assert (await weir.chat()).content == "Mine."


def test_the_stored_format_of_version_1_is_read():
    stored = (
        b'[["Start",{"choice":0}],["Text",{"choice":0,"text":"a"}],["CallDelta",{"choice":0,"index":0,"id":"c",'
        b'"name":"f","arguments":"{}","extra":null,"whole":false,"freeform":false}],["Finish",{"choice":0,"reason":'
        b'"tool_calls","raw":"","stop_reason":null,"natural":false}],["Usage",{"prompt":1,"completion":2,"total":3,'
        b'"extra":{}}]]'
    )
    events = [Start(0), Text(0, "a"), CallDelta(0, 0, "c", "f", "{}"), Finish(0, "tool_calls"), Usage(1, 2, 3)]
    assert unpack_events(stored) == unpack_events(pack_events(events)) == events
