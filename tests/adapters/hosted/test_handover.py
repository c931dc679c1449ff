"""One tool conversation moves from each vendor to each other."""

import json

import pytest

from tests.adapters.hosted.validators import without
from tests.adapters.hosted.vendors import (
    CITIES,
    CLAUDE_CALLS,
    CONVERSE_CALLS,
    IMAGE,
    KEY,
    PIXELS,
    THOUGHT,
    TRANSLATED,
    VENDORS,
    compatible,
    gemini,
    result,
    signature,
    through,
    user,
)
from tests.harness import WEATHER

SIGNERS = (*TRANSLATED, "openrouter", "gemini-openai")
OPENING = [{"role": "system", "content": "Be brief."}, user("Where is this, and how is the weather?", IMAGE)]


def answered(reply, keeps_fields=False):
    """The history after a turn with two calls. The results come in the other order, and one is empty."""
    message = reply.message if keeps_fields else {name: reply.message.get(name) for name in ("role", "content")}
    calls = [{name: call[name] for name in ("id", "type", "function")} for call in reply.message["tool_calls"]]
    return [*OPENING, message | {"tool_calls": calls}, result(calls[1]["id"], ""), result(calls[0]["id"], "Sleet.")]


@pytest.mark.parametrize("keeps_fields", [False, True], ids=["plain client", "echoing client"])
@pytest.mark.parametrize("first", VENDORS)
async def test_every_receiver_gets_a_valid_request_and_only_its_own_signature(rig, first, keeps_fields, stream):
    backends = {
        kind: await rig.backend(*[vendor.calls] * (kind == first), vendor.says) for kind, vendor in VENDORS.items()
    }
    client = await rig.gateway(
        backends={kind: {"type": kind, "url": backend.url, "api_key": KEY} for kind, backend in backends.items()},
        models={kind: {"targets": [{"backend": kind, "model": vendor.model}]} for kind, vendor in VENDORS.items()},
    )
    options = {"tools": [WEATHER], "reasoning_effort": "low", "stream": stream}
    reply = await client.chat(model=first, messages=OPENING, **options)
    assert (reply.calls, reply.finish) == ([("get_weather", city) for city in CITIES], "tool_calls")
    assert signature(first) not in reply.text

    for second, vendor in VENDORS.items():
        last = await client.chat(model=second, messages=answered(reply, keeps_fields), **options)
        assert (last.content, last.finish) == ("Done.", "stop"), second
        vendor.check(backends[second].body)
        text = json.dumps(backends[second].body)
        assert all(fact in text for fact in ("Be brief.", PIXELS, "Oslo", "Lima", "Sleet.")), second
        assert (signature(first) in text) == (first == second and first in SIGNERS), second
        assert "weir_seals" not in text


async def second_request(rig, kind, *replies, stream=False, model=None):
    client = await through(rig, kind, *(replies or [VENDORS[kind].calls]), VENDORS[kind].says, model=model)
    options = {"tools": [WEATHER], "reasoning_effort": "low", "stream": stream}
    reply = await client.chat(messages=OPENING, **options)
    assert reply.repairs == []
    await client.chat(messages=answered(reply), **options)
    return client.backend.body


async def test_anthropic_gets_its_blocks_back_unchanged_and_goes_on_thinking(rig, stream):
    body = await second_request(rig, "anthropic", stream=stream)
    assert body["messages"][1]["content"] == CLAUDE_CALLS
    assert body["thinking"]["type"] == "enabled"


async def test_bedrock_gets_its_blocks_back_unchanged_and_goes_on_thinking(rig, stream):
    body = await second_request(rig, "bedrock", stream=stream)
    assert body["messages"][1]["content"][0] == CONVERSE_CALLS[0]
    assert body["additionalModelRequestFields"]["thinking"]["type"] == "enabled"


async def test_gemini_gets_each_signature_and_id_back_on_its_own_part(rig, stream):
    parts = [
        {"text": "Looking.", "thoughtSignature": "AAAA"},
        {"functionCall": {"name": "get_weather", "args": CITIES[0], "id": "one"}, "thoughtSignature": "BBBB"},
        {"functionCall": {"name": "get_weather", "args": CITIES[1], "id": "two"}},
    ]
    _, turn, results = (await second_request(rig, "gemini", gemini(parts), stream=stream))["contents"]
    assert turn["parts"] == parts
    assert [without(part["functionResponse"], "name") for part in results["parts"]] == [
        {"id": "one", "response": {"output": "Sleet."}},
        {"id": "two", "response": {"output": ""}},
    ]


async def test_deepseek_gets_back_the_reasoning_that_the_client_dropped(rig, stream):
    assert (await second_request(rig, "deepseek", stream=stream))["messages"][2]["reasoning_content"] == THOUGHT


async def test_openrouter_gets_back_whole_blocks_for_the_pieces_that_it_sent(rig, stream):
    pieces = [{"text": "Two "}, {"text": "calls."}, {"signature": "s"}]
    details = [{"type": "reasoning.text", "index": 0} | piece for piece in pieces] + [{"type": "x", "data": "d"}] * 2
    body = await second_request(rig, "openrouter", compatible(["a", "b"], reasoning_details=details), stream=stream)
    whole = {"type": "reasoning.text", "index": 0, "text": "Two calls.", "signature": "s"}
    assert body["messages"][2]["reasoning_details"] == [whole, *details[3:]]


async def test_googles_compatible_endpoint_gets_its_signature_on_the_first_call_only(rig, stream):
    first, second = (await second_request(rig, "gemini-openai", stream=stream))["messages"][2]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": signature("gemini-openai")}}
    assert "extra_content" not in second


@pytest.mark.parametrize(
    ("kind", "same_backend", "model"),
    [("anthropic", False, "MiniMax-M2"), ("bedrock", True, "us.amazon.nova-pro-v1:0")],
    ids=["another host", "another maker"],
)
async def test_a_signature_stays_with_its_issuer_within_one_protocol(rig, kind, same_backend, model):
    vendor = VENDORS[kind]
    one = await rig.backend(vendor.calls, vendor.says)
    other = one if same_backend else await rig.backend(vendor.says)
    client = await rig.gateway(
        backends={name: {"type": kind, "url": b.url, "api_key": KEY} for name, b in (("a", one), ("b", other))},
        models={name: {"targets": [{"backend": name, "model": m}]} for name, m in (("a", vendor.model), ("b", model))},
    )
    reply = await client.chat(model="a", messages=OPENING, tools=[WEATHER])
    last = await client.chat(model="b", messages=answered(reply, keeps_fields=True), tools=[WEATHER])
    assert last.content == "Done."
    assert signature(kind) not in json.dumps(other.body)
