"""Three turns with tools and reasoning, on models that weir knows and on models that it has never heard of."""

import json

import pytest

from tests.adapters.hosted import newest
from tests.adapters.hosted.vendors import CITIES, result, through
from tests.harness import HI, WEATHER

UNKNOWN = {
    "openai": ("openai", "aurora-1", newest.Gpt, {"relay": True}),
    "azure": ("azure", "production", newest.Gpt, {}),
    "anthropic": ("anthropic", "claude-saga", newest.Claude, {"relay": False}),
    "bedrock": ("bedrock", "us.anthropic.claude-saga", newest.ClaudeOnBedrock, {}),
    "gemini": ("gemini", "gemini-7-quartz", newest.Gemini, {}),
}
KNOWN = {
    "openai": ("openai", "gpt-6.2-astra", newest.Gpt, {"relay": True}),
    "anthropic": ("anthropic", "claude-opus-5-5", newest.Claude, {}),
    "bedrock": ("bedrock", "us.anthropic.claude-fable-5-1", newest.ClaudeOnBedrock, {}),
}


async def serving(rig, kind, model, mock, settings):
    vendor = mock()
    return await through(rig, kind, vendor, model=model, settings=settings), vendor


async def take_turn(client, messages, city, **options):
    """As a client that keeps no field that it does not know."""
    reply = await client.chat(messages=messages, tools=[WEATHER], **options)
    assert (reply.error, reply.calls) == (None, [("get_weather", city)])
    calls = reply.message["tool_calls"]
    return [*messages, {"role": "assistant", "content": None, "tool_calls": calls}, result(calls[0]["id"])]


@pytest.mark.parametrize("effort", ["none", "low"])
@pytest.mark.parametrize("name", UNKNOWN)
async def test_an_unknown_model_works_from_its_first_request(rig, name, effort, stream):
    client, vendor = await serving(rig, *UNKNOWN[name])
    options = {"reasoning_effort": effort, "temperature": 0.5, "stream": stream}
    messages = await take_turn(client, HI, CITIES[0], **options)
    lessons = vendor.refused
    messages = await take_turn(client, messages, CITIES[1], **options)
    reply = await client.chat(messages=messages, tools=[WEATHER], **options)
    assert (reply.content, reply.finish, len(vendor.signed)) == (newest.ANSWER, "stop", 2)
    assert vendor.refused == lessons > 0


@pytest.mark.parametrize("name", KNOWN)
async def test_a_known_model_refuses_nothing(rig, name, stream):
    client, vendor = await serving(rig, *KNOWN[name])
    options = {"reasoning_effort": "none", "stream": stream}
    messages = await take_turn(client, HI, CITIES[0], tool_choice="required", **options)
    messages = await take_turn(client, messages, CITIES[1], **options)
    reply = await client.chat(messages=messages, tools=[WEATHER], **options)
    assert (reply.content, vendor.refused) == (newest.ANSWER, 0)
    assert vendor.signed


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
async def test_an_unknown_model_that_cannot_be_forced_is_asked(rig, name):
    client, vendor = await serving(rig, *UNKNOWN[name])
    for _ in range(2):
        await take_turn(client, HI, CITIES[0], tool_choice="required")
    assert vendor.refused == 1


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
async def test_a_new_system_prompt_costs_the_signatures_of_that_conversation_only(rig, name, stream):
    client, vendor = await serving(rig, *KNOWN[name])
    messages = await take_turn(client, HI, CITIES[0], stream=stream)
    changed = [{"role": "system", "content": "Be brief."}, *messages]
    reply = await client.chat(messages=changed, tools=[WEATHER], stream=stream)
    assert (reply.calls, reply.repairs) == ([("get_weather", CITIES[1])], ["history_seals"])
    assert (vendor.refused, vendor.signed) == (1, [])
    calls = reply.message["tool_calls"]
    changed += [{"role": "assistant", "tool_calls": calls}, result(calls[0]["id"])]
    assert (await client.chat(messages=changed, tools=[WEATHER])).content == newest.ANSWER
    assert (vendor.refused, len(vendor.signed)) == (1, 1)
    await take_turn(client, await take_turn(client, HI, CITIES[0]), CITIES[1])
    assert (vendor.refused, len(vendor.signed)) == (1, 1)


@pytest.mark.parametrize("name", ["azure", "bedrock", "gemini"])
async def test_a_client_of_the_messages_api(rig, name):
    client, vendor = await serving(rig, *UNKNOWN[name])
    tools = [{"name": "get_weather", "input_schema": WEATHER["function"]["parameters"]}]
    messages = list(HI)
    for _ in range(3):
        reply = await client.post(
            "/v1/messages", messages=messages, tools=tools, max_tokens=4000, thinking={"type": "disabled"}
        )
        blocks = reply.json["content"]
        results = [{"type": "tool_result", "tool_use_id": b["id"], "content": "Sun."} for b in blocks if "input" in b]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    assert (blocks[-1]["text"], len(vendor.signed)) == (newest.ANSWER, 2)


@pytest.mark.parametrize("name", ["azure", "anthropic", "gemini"])
async def test_a_client_of_the_responses_api(rig, name):
    client, vendor = await serving(rig, *UNKNOWN[name])
    options = {"store": False, "include": ["reasoning.encrypted_content"], "reasoning": {"effort": "high"}}
    items = list(HI)
    for _ in range(3):
        reply = await client.post(
            "/v1/responses", input=items, tools=[{"type": "function", **WEATHER["function"]}], **options
        )
        items += reply.json["output"]
        calls = [item["call_id"] for item in reply.json["output"] if item["type"] == "function_call"]
        items += [{"type": "function_call_output", "call_id": call, "output": "Sun."} for call in calls]
    assert newest.ANSWER in json.dumps(reply.json["output"])
    assert len(vendor.signed) == 2
