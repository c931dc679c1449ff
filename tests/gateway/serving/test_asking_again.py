"""Empty and off-schema replies are asked for once more, and calls in text can stream."""

import asyncio
import time

import pytest

from tests.harness import DONE, HI, WEATHER, chunk, fail, raw, say

KM = {"type": "object", "properties": {"km": {"type": "integer"}}, "required": ["km"]}
STRICT = {"type": "json_schema", "json_schema": {"name": "far", "schema": KM, "strict": True}}


@pytest.mark.parametrize("stream", [False, True])
async def test_an_empty_reply_is_asked_for_again_and_both_are_counted(rig, log, stream):
    weir = await rig.weir(say(""), say("Hello."))
    reply = await weir.chat(stream=stream)
    assert (reply.content, reply.repairs, len(weir.backend.requests)) == ("Hello.", ["empty_reply"], 2)
    assert log[-1]["prompt_tokens"] == 22


async def test_the_second_is_delivered_and_no_breaker_hears_of_it(rig):
    weir = await rig.weir(say("It is far."))
    for _ in range(6):
        reply = await weir.chat(response_format=STRICT)
        assert (reply.status, reply.content, reply.repairs) == (200, "It is far.", ["strict_schema"])
    [deployment] = weir.service.snapshot.router.require("m").deployments
    assert (len(weir.backend.requests), deployment.backend.available(time.monotonic(), deployment.model)) == (12, True)


async def test_the_first_is_delivered_if_there_is_no_second(rig):
    reply = await (await rig.weir(say("{}"), fail(400, "No."))).chat(response_format=STRICT)
    assert (reply.status, reply.content) == (200, "{}")


async def test_a_reply_that_has_gone_out_is_not_asked_for_again(rig):
    weir = await rig.weir(say("{}"))
    assert ((await weir.chat(response_format=STRICT, stream=True)).content, len(weir.backend.requests)) == ("{}", 1)


@pytest.mark.parametrize("mode", ["observe", "off"])
async def test_nor_is_one_when_the_repair_is_not_on(rig, mode):
    weir = await rig.weir(say(""), repairs={"empty_reply": mode})
    assert ((await weir.chat()).status, len(weir.backend.requests)) == (200, 1)


async def test_a_format_that_was_only_asked_for_in_words_is_then_enforced(rig):
    weir = await rig.weir(say("It is far."), say('{"km": 3}'))
    reply = await weir.chat(tools=[WEATHER], response_format={"type": "json_object"})
    assert reply.content == '{"km": 3}'
    assert ["response_format" in seen.body for seen in weir.backend.requests] == [False, True]


async def test_a_call_in_the_text_begins_before_it_ends(rig):
    seen = asyncio.Event()
    start = chunk(role="assistant", content='<tool_call>{"name": "get_weather", "arguments": {"city": "Os')
    models = {"m": {"targets": [{"backend": "b"}], "stream_text_calls": True}}
    weir = await rig.weir(raw(start, seen, chunk("stop", content='lo"}}</tool_call>'), DONE), models=models)
    body = {"model": "m", "messages": HI, "tools": [WEATHER], "stream": True}
    async with asyncio.timeout(20), weir.http.post(f"{weir.url}/v1/chat/completions", json=body) as response:
        await response.content.readuntil(b"get_weather")
        seen.set()
        assert b'"finish_reason":"tool_calls"' in await response.read()
