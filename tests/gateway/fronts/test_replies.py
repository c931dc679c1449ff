"""One reply, on all three fronts, streamed and whole."""

import asyncio
import json

import anthropic
import openai
import pytest

from tests.gateway.fronts.apis import (
    FUNCTION,
    LEAST,
    PATHS,
    TOOL,
    TOOLS,
    anthropic_sdk,
    as_text,
    ask,
    call,
    openai_sdk,
    streamed,
    summarize,
    whole,
)
from tests.harness import DONE, HANG, HI, RESET, USAGE, WEATHER, chunk, fail, raw, say, sse

PARIS, ROME = ("get_weather", {"city": "Paris"}), ("get_weather", {"city": "Rome"})
REPLIES = {
    "text": (say("Caf\u00e9 \u2028 open.<|im_end|>"), ("", "Caf\u00e9 \u2028 open.", [], "stop")),
    "empty": (say("", "length"), ("", "", [], "length")),
    "filtered": (say("So", "content_filter"), ("", "So", [], "content_filter")),
    "reasoning": (say("<think>Hm.</think>Four."), ("Hm.", "Four.", [], "stop")),
    "text calls": (
        say(f"<think>Hm.</think>Wait.{as_text('get_weather', city='Paris')}{as_text('get_weather', city='Rome')}"),
        ("Hm.", "Wait.", [PARIS, ROME], "tool_calls"),
    ),
    "interleaved": (
        streamed(
            call(0, '{"city":', "get_weather"),
            chunk(content="One"),
            call(1, '{"city": "Ro', "get_weather"),
            call(0, ' "Paris"'),
            chunk(content=" moment."),
            call(1, 'me"}'),
            call(0, "}"),
            finish="tool_calls",
        ),
        ("", "One moment.", [PARIS, ROME], "tool_calls"),
    ),
    "no arguments": (
        streamed(call(0, "", "get_weather"), call(1, '{"city": "Rome"} ', "get_weather"), call(2, "", "get_weather")),
        ("", "", [("get_weather", {}), ROME, ("get_weather", {})], "tool_calls"),
    ),
    "cut off": (
        streamed(call(0, '{"city": "Paris"}', "get_weather"), call(1, '{"city": "Ro', "get_weather"), finish="length"),
        ("", "", [PARIS, ("get_weather", {})], "length"),
    ),
    "not JSON": (streamed(call(0, "{'city': 'Rome'}", "get_weather")), ("", "", [("get_weather", {})], "length")),
    "not an object": (streamed(call(0, "Paris", "get_weather")), ("", "", [("get_weather", {})], "length")),
}
each_reply = pytest.mark.parametrize(("reply", "expected"), REPLIES.values(), ids=REPLIES)
each_api = pytest.mark.parametrize("api", PATHS)


@each_reply
async def test_all_fronts_agree(rig, reply, expected):
    weir = await rig.weir(reply, model="Qwen/Qwen3-8B")
    for stream in (False, True):
        chat = await weir.chat(tools=[WEATHER], stream=stream)
        functions = [each["function"] for each in chat.message.get("tool_calls", [])]
        calls = [(function["name"], whole(function["arguments"].strip())) for function in functions]
        assert (chat.message.get("reasoning_content", ""), chat.content, calls, chat.finish) == expected
        for api in PATHS:
            got = await ask(weir, api, tools=TOOLS[api], stream=stream)
            assert summarize(api, got.body) == expected, (api, stream)
            assert (got.body["usage"]["input_tokens"], got.body["usage"]["output_tokens"]) == (11, 7)


def _without_ids(model):
    left_out = ("id", "call_id", "created_at", "completed_at", "parsed", "parsed_arguments", "parsed_output")
    return json.loads(
        model.model_dump_json(exclude_none=True, warnings=False),
        object_hook=lambda fields: {name: value for name, value in fields.items() if name not in left_out},
    )


@each_reply
async def test_the_sdks_helpers_assemble_the_unstreamed_result(rig, reply, expected):
    weir = await rig.weir(reply, model="Qwen/Qwen3-8B")
    async with anthropic_sdk(weir) as client:
        asked = {"model": "m", "tools": [TOOL], **LEAST["messages"]}
        async with client.messages.stream(**asked) as stream:
            assembled = await stream.get_final_message()
        assert _without_ids(assembled) == _without_ids(await client.messages.create(**asked))
    async with openai_sdk(weir) as client:
        asked = {"model": "m", "tools": [FUNCTION], "input": "Hi."}
        async with client.responses.stream(**asked) as stream:
            last = [event async for event in stream][-1]
        assert _without_ids(last.response) == _without_ids(await client.responses.create(**asked))


async def test_a_cut_off_call_keeps_what_arrived(rig):
    weir = await rig.weir(streamed(call(0, '{"days": 2, "city": "Ro', "get_weather"), finish="length"))
    item = (await ask(weir, "responses", tools=[FUNCTION], stream=True)).body["output"][0]
    assert (item["arguments"], item["status"]) == ('{"days": 2, "city": "Ro', "incomplete")
    async with anthropic_sdk(weir) as client:
        asked = {"model": "m", "tools": [TOOL], **LEAST["messages"]}
        async with client.messages.stream(**asked) as stream:
            for message in (await stream.get_final_message(), await client.messages.create(**asked)):
                assert (message.content[0].input, message.stop_reason) == ({"days": 2}, "max_tokens")


@pytest.mark.parametrize("end", [RESET, sse({"error": {"message": "It fell over."}}), b""])
async def test_a_broken_stream_ends_in_each_fronts_failure(rig, end):
    weir = await rig.weir(raw(chunk(role="assistant", content="So"), call(0, '{"city": "', "get_weather"), 0.01, end))
    chat = await weir.chat(tools=[WEATHER], stream=True)
    responses, messages = [await ask(weir, api, tools=TOOLS[api], stream=True) for api in PATHS]
    assert chat.error["message"] == responses.error["message"] == messages.error["message"]
    assert chat.content == summarize("responses", responses.body)[1] == summarize("messages", messages.body)[1] == "So"
    assert responses.kinds[-3:] == ["response.function_call_arguments.delta", "error", "response.failed"]
    assert messages.kinds[-2:] == ["content_block_delta", "error"]
    assert [(await ask(weir, api)).status for api in PATHS] == [502, 502]
    async with anthropic_sdk(weir) as client, client.messages.stream(model="m", **LEAST["messages"]) as stream:
        with pytest.raises(anthropic.APIStatusError):
            await stream.get_final_message()
    async with openai_sdk(weir) as client:
        with pytest.raises(openai.APIError) as raised:
            _ = [event async for event in await client.responses.create(model="m", input="Hi.", stream=True)]
    assert raised.value.message == chat.error["message"]


async def test_the_whole_sequence_of_a_response(rig):
    weir = await rig.weir(streamed(chunk(reasoning_content="Hm."), chunk(content="So."), call(0, "{}", "get_weather")))
    got = await ask(weir, "responses", tools=[FUNCTION], stream=True)
    assert " ".join(kind.removeprefix("response.") for kind in got.kinds) == (
        "created in_progress output_item.added reasoning_summary_part.added reasoning_summary_text.delta"
        " reasoning_summary_text.done reasoning_summary_part.done output_item.done output_item.added content_part.added"
        " output_text.delta output_text.done content_part.done output_item.done output_item.added"
        " function_call_arguments.delta function_call_arguments.done output_item.done completed"
    )


@each_api
async def test_text_and_arguments_leave_as_they_come(rig, api):
    pieces = (
        chunk(role="assistant", content="So"),
        call(0, '{"a": 1}', "get_weather"),
        call(1, '{"b": "Ro', "get_weather"),
    )
    weir = await rig.weir(raw(*pieces, HANG))
    body = {"model": "m", "stream": True, "tools": TOOLS[api], **LEAST[api]}
    async with weir.http.post(weir.url + PATHS[api], json=body) as response, asyncio.timeout(5):
        assert b'"So"' in await response.content.readuntil(b'\\"Ro')
    await asyncio.wait_for(weir.backend.hung_up.wait(), 5)


@each_api
async def test_pings_fill_a_silence_before_content_and_while_blocks_wait(rig, api):
    waiting = [step for _ in range(15) for step in (chunk(content="a"), 0.01)]
    steps = 0.1, call(0, '{"city": "', "get_weather"), *waiting, call(0, 'Rome"}'), chunk("tool_calls"), DONE
    weir = await rig.weir(raw(*steps), keep_alive={"first": 0.02, "every": 0.03})
    got = await ask(weir, api, tools=TOOLS[api], stream=True)
    ping, first = (
        ("ping", "content_block_start") if api == "messages" else ("response.in_progress", "response.output_item.added")
    )
    at = got.kinds.index(first)
    assert ping in got.kinds[:at] and ping in got.kinds[at:]
    assert summarize(api, got.body) == ("", "a" * 15, [ROME], "tool_calls")


@each_api
async def test_a_failure_before_content_is_retried_or_gets_a_status(rig, api):
    weir = await rig.weir(fail(503, "Busy."), say("Hello."), fail(400, "The maximum context length is 8 tokens."))
    assert summarize(api, (await ask(weir, api, stream=True)).body)[1] == "Hello."
    got = await ask(weir, api, stream=True)
    assert got.status == 400
    if api == "messages":
        assert got.error["message"].startswith("prompt is too long")
    else:
        assert got.error["code"] == "context_length_exceeded"


@each_api
async def test_a_failure_after_a_ping_is_an_event(rig, api):
    weir = await rig.weir(raw(0.1, b"{}", status=400), keep_alive={"first": 0.02})
    got = await ask(weir, api, stream=True)
    assert (got.status, "error" in got.kinds) == (200, True)


async def test_usage_in_each_apis_terms(rig):
    details = {
        "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2},
        "completion_tokens_details": {"reasoning_tokens": 3},
    }
    weir = await rig.weir(streamed(chunk(content="So."), usage=USAGE | details))
    assert (await ask(weir, "messages", stream=True)).body["usage"] == {
        "input_tokens": 5,
        "cache_read_input_tokens": 4,
        "cache_creation_input_tokens": 2,
        "output_tokens": 7,
        "output_tokens_details": {"thinking_tokens": 3},
    }
    assert (await ask(weir, "responses", stream=True)).body["usage"] == {
        "input_tokens": 11,
        "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": 18,
    }


@pytest.mark.parametrize("stream", [False, True])
async def test_stop_sequences_and_refusals(rig, stream):
    weir = await rig.weir(say("one END two"), say(None, refusal="No."))
    body = (await ask(weir, "messages", stop_sequences=["END"], stream=stream)).body
    assert (body["content"][0]["text"], body["stop_reason"], body["stop_sequence"]) == ("one ", "stop_sequence", "END")
    assert summarize("messages", (await ask(weir, "messages", stream=stream)).body) == ("", "No.", [], "content_filter")
    item = (await ask(weir, "responses", stream=stream)).body["output"][0]
    assert item["content"] == [{"type": "refusal", "refusal": "No."}]


@each_api
async def test_the_cache_and_limits_are_chats(rig, api):
    models = {"m": {"targets": [{"backend": "b", "model": "x"}], "cache_ttl": 60}}
    weir = await rig.weir(models=models, keys={"ann": {"secret": "ann-" + "k" * 30, "requests_per_minute": 3}})
    key = {"x-api-key": "ann-" + "k" * 30}
    assert (await ask(weir, api)).status == 401
    first, second = await ask(weir, api, key), await ask(weir, api, key, stream=True)
    assert (second.headers["x-weir-cache"], summarize(api, second.body)) == ("hit", summarize(api, first.body))
    assert first.body["id"] != second.body["id"]
    assert (await weir.post("/v1/chat/completions", key, messages=HI)).status == 200
    refused = await ask(weir, api, key)
    assert (refused.status, refused.error["type"]) == (429, "rate_limit_error")
