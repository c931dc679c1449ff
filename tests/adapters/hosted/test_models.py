"""What weir guesses from a model's name, and what it learns from a refusal."""

import json

import pytest

from tests.adapters.hosted import validators
from tests.adapters.hosted.newest import NO_FORCING, invalid_on_bedrock
from tests.adapters.hosted.vendors import (
    IMAGE,
    PDF,
    TRANSLATED,
    VENDORS,
    called,
    claude,
    converse,
    result,
    sent,
    through,
    user,
)
from tests.harness import HI, WEATHER, fail, say

OWN = "additionalModelRequestFields"
ANY_JSON = {"response_format": {"type": "json_object"}}
CLOSED = {"type": "object", "properties": {"a": {"type": "integer"}}, "additionalProperties": False}
CSV = {"type": "file", "file": {"filename": "a.csv", "file_data": "data:text/csv;base64,YSxi"}}
LOOKED = [*HI, called("call_1"), result("call_1", [IMAGE])]


def shaped(schema, **fields):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, **fields}}}


def kinds(body):
    return [[kind for block in message["content"] for kind in block] for message in body["messages"]]


@pytest.mark.parametrize(
    ("model", "forced"),
    [
        *((model, True) for model in ("claude-opus-5", "claude-fable-5", "claude-haiku-5-5")),
        *((model, False) for model in ("claude-opus-5-5", "claude-sonnet-5-5", "claude-mythos-5-1", "claude-opus-6")),
    ],
)
async def test_a_model_that_cannot_be_forced_is_asked_and_goes_on_thinking(rig, model, forced):
    other = {"type": "function", "function": {"name": "other"}}
    choice = {"type": "function", "function": {"name": "get_weather"}}
    body, repairs = await sent(
        rig, "anthropic", model, tools=[WEATHER, other], tool_choice=choice, reasoning_effort="low"
    )
    assert (len(body["tools"]), "system" in body) == (2, False)
    if forced:
        assert (body["tool_choice"]["type"], len(body["messages"][0]["content"])) == ("tool", 1)
    else:
        assert (body["tool_choice"]["type"], body["thinking"]["type"], repairs) == ("auto", "adaptive", ["forced_tool"])
        assert "`get_weather`" in body["messages"][-1]["content"][-1]["text"]


async def test_an_ignored_instruction_is_tried_again(rig):
    vendor = VENDORS["anthropic"]
    client = await through(rig, "anthropic", vendor.says, vendor.calls, model="claude-opus-5-5")
    assert (await client.chat(tools=[WEATHER], tool_choice="required")).finish == "tool_calls"


@pytest.mark.parametrize("messages", [HI, [*HI, called("a"), result("a")]])
async def test_a_router_in_front_of_such_a_model(rig, messages, stream):
    refusal = fail(400, "Provider returned error", metadata={"raw": json.dumps({"error": {"message": NO_FORCING}})})
    client = await through(rig, "openrouter", refusal, VENDORS["openrouter"].calls, model="anthropic/claude-opus-5.5")
    reply = await client.chat(messages=messages, tools=[WEATHER], tool_choice="required", stream=stream)
    assert (reply.finish, reply.repairs, client.backend.body["tool_choice"]) == ("tool_calls", ["forced_tool"], "auto")
    assert client.backend.body["messages"][-1]["content"].endswith("write no text.")


def unforced_reply(kind, text, answer=None):
    if kind == "anthropic":
        call = {"type": "tool_use", "id": "t", "name": "weir_answer", "input": answer}
        return claude([{"type": "text", "text": text}, *[call] * bool(answer)], "tool_use" if answer else "end_turn")
    call = {"toolUse": {"toolUseId": "t", "name": "weir_answer", "input": answer}}
    return converse([{"text": text}, *[call] * bool(answer)], "tool_use" if answer else "end_turn")


@pytest.mark.parametrize("kind", ["anthropic", "bedrock"])
@pytest.mark.parametrize(
    ("text", "answer"), [("Here:", {"a": 1}), ('{"a": 1}', None), ('```json\n{"a": 1}\n```', None)]
)
async def test_json_from_a_model_that_cannot_be_forced(rig, kind, text, answer, stream):
    replies = unforced_reply(kind, "Prose."), unforced_reply(kind, text, answer)
    client = await through(rig, kind, *replies, model="us.anthropic.claude-opus-5-5")
    reply = await client.chat(stream=stream, **ANY_JSON)
    assert (json.loads(reply.content), reply.finish) == ({"a": 1}, "stop")
    VENDORS[kind].check(client.backend.body)


async def test_text_beside_a_real_call_or_at_the_limit_is_not_lost(rig, stream):
    call = {"type": "tool_use", "id": "t", "name": "get_weather", "input": {"city": "Oslo"}}
    text = {"type": "text", "text": "Well."}
    replies = claude([text, call], "tool_use"), claude([text], "max_tokens")
    client = await through(rig, "anthropic", *replies, model="claude-opus-5-5")
    for finish in ("tool_calls", "length"):
        reply = await client.chat(stream=stream, tools=[WEATHER], **ANY_JSON)
        assert (reply.content, reply.finish) == ("Well.", finish)


@pytest.mark.parametrize(
    ("model", "kind"),
    [("claude-haiku-5-5", "disabled"), ("claude-sonnet-5-5", "between_tools"), ("claude-opus-5-5", "adaptive")],
)
async def test_how_claude_stops_thinking(rig, model, kind):
    body, _ = await sent(rig, "anthropic", model, reasoning_effort="none")
    assert body["thinking"]["type"] == kind


@pytest.mark.parametrize(
    ("model", "effort", "level"),
    [
        ("gemini-3.5-flash-lite", "none", "MINIMAL"),
        ("gemini-3.7-flash", "none", "LOW"),
        ("gemini-4-neon", "minimal", "LOW"),
        ("gemini-3.1-flash-image", "low", "MINIMAL"),
        ("gemma-4-31b-it", "medium", "HIGH"),
    ],
)
async def test_geminis_levels(rig, model, effort, level):
    body, repairs = await sent(rig, "gemini", model, reasoning_effort=effort)
    assert (body["generationConfig"]["thinkingConfig"]["thinkingLevel"], repairs) == (level, ["value_adjusted"])


@pytest.mark.parametrize(
    ("model", "effort", "own", "samples"),
    [
        ("openai.gpt-oss-120b-1:0", "none", {"reasoning_effort": "low"}, True),
        ("us.openai.gpt-6-sol", "none", {"reasoning": {"effort": "none"}}, False),
        ("us.openai.gpt-6-astra", "none", {"reasoning": {"effort": "low"}}, False),
        ("us.xai.grok-4.6", "max", {"reasoning": {"effort": "xhigh"}}, False),
    ],
)
async def test_effort_and_sampling_on_bedrock(rig, model, effort, own, samples):
    body, _ = await sent(rig, "bedrock", model, reasoning_effort=effort, temperature=0.5, top_p=0.5)
    assert (body[OWN], "inferenceConfig" in body) == (own, samples)


@pytest.mark.parametrize(
    ("model", "messages", "last"),
    [
        ("amazon.nova-pro-v1:0", LOOKED, [["toolResult"]]),
        ("us.openai.gpt-6-sol", LOOKED, [["toolResult", "text", "image"]]),
        ("mistral.pixtral-large-2502-v1:0", LOOKED, [["toolResult"], ["text"], ["text", "image"]]),
        (None, [*LOOKED, user("And this.", IMAGE)], [["toolResult", "text", "image"]]),
        (None, [*LOOKED, user("And this.", PDF)], [["toolResult"], ["text"], ["text", "document"]]),
    ],
)
async def test_media_in_and_beside_a_result_on_bedrock(rig, model, messages, last):
    body, _ = await sent(rig, "bedrock", model, messages=messages, tools=[WEATHER])
    assert kinds(body)[2:] == last


@pytest.mark.parametrize(
    ("parts", "order"),
    [(["Read.", CSV], ["document", "text"]), ([CSV], ["document", "text"]), (["Read.", PDF], ["text", "document"])],
)
async def test_a_cache_point_follows_no_document_but_a_pdf(rig, parts, order):
    body, _ = await sent(rig, "bedrock", messages=[user(*parts)], prompt_cache_key="k")
    assert kinds(body) == [[*order, "cachePoint"]]


@pytest.mark.parametrize(("kind", "native"), [("anthropic", True), ("bedrock", False)])
async def test_fable_enforces_no_schema_on_bedrock(rig, kind, native):
    body, _ = await sent(rig, kind, "anthropic.claude-fable-5", **shaped(CLOSED))
    assert ("weir_answer" not in json.dumps(body)) == native


LESSONS = [
    (
        "gemini-openai",
        "gemini-x",
        {"reasoning_effort": "minimal"},
        "minimal",
        "Thinking level MINIMAL is not supported.",
    ),
    ("anthropic", "claude-x", {"reasoning_effort": "none"}, '"disabled"', 'Not "disabled". Use "between_tools".'),
    (
        "anthropic",
        "claude-opus-9",
        {"reasoning_effort": "xhigh"},
        "xhigh",
        "This model does not support effort level 'xhigh'.",
    ),
    (
        "anthropic",
        "claude-opus-9",
        {"reasoning_effort": "low"},
        "adaptive",
        "adaptive thinking is not supported on this model",
    ),
    (
        "anthropic",
        "claude-x",
        {"temperature": 0, "top_p": 0.5},
        "top_p",
        "`temperature` and `top_p` cannot both be specified",
    ),
    ("anthropic", "claude-opus-5", shaped(CLOSED), "json_schema", "'claude-opus-5' does not support output format."),
    (
        "anthropic",
        "claude-x",
        {"messages": [*HI, {"role": "assistant", "content": "So"}]},
        '"So"}]}]',
        "This model does not support assistant message prefill.",
    ),
    (
        "gemini",
        "gemini-x-latest",
        {"reasoning_effort": "none"},
        'Budget": 0',
        "This model only works in thinking mode.",
    ),
    (
        "gemini",
        "gemini-3.5-flash",
        {"reasoning_effort": "none"},
        "MINIMAL",
        "Thinking level is not supported for this model.",
    ),
    ("gemini", "gemini-x", {"reasoning_effort": "none"}, 'Budget": 0', "Thinking can't be disabled for this model."),
    ("gemini", "gemini-2.0-x", {"presence_penalty": 1}, "Penalty", "Penalty is not enabled for this model"),
    ("bedrock", "new.model", {"temperature": 0}, "temperature", "This model doesn't support the temperature field."),
    (
        "bedrock",
        "arn:aws:bedrock:::x/y",
        {"temperature": 0},
        "temperature",
        "`temperature` is deprecated for this model.",
    ),
    ("bedrock", "new.model", shaped(CLOSED), "outputConfig", "This model doesn't support the outputConfig field."),
    (
        "bedrock",
        "openai.gpt-oss-2",
        {"reasoning_effort": "low"},
        "reasoning_effort",
        "Unknown parameter: 'reasoning_effort'.",
    ),
    (
        "bedrock",
        "new.model",
        {"messages": LOOKED, "tools": [WEATHER]},
        '"content": [{"image"',
        "This model doesn't support the image field for user messages.",
    ),
    (
        "openai",
        "novel",
        {"messages": LOOKED},
        '"call_1", "content": [{"type": "image_url"',
        "Image URLs are only allowed for messages with role 'user'.",
    ),
]


@pytest.mark.parametrize(("kind", "model", "given", "offence", "words"), LESSONS, ids=[each[-1] for each in LESSONS])
async def test_a_refusal_is_learned(rig, kind, model, given, offence, words):
    vendor = VENDORS.get(kind, VENDORS["azure"])
    refusal = invalid_on_bedrock(words) if kind == "bedrock" else fail(400, words)

    async def picky(request, body):
        reply = unforced_reply(kind, '{"a": 1}') if "response_format" in given else vendor.says
        return await (refusal if offence in json.dumps(body) else reply)(request, body)

    client = await through(rig, kind, picky, model=model)
    assert [(await client.chat(**given)).status for _ in range(2)] == [200, 200]
    assert len(client.backend.requests) == 3
    vendor.check(client.backend.body)


async def test_a_refusal_of_the_clients_own_field_stands(rig):
    client = await through(rig, "anthropic", fail(400, '"thinking.type.enabled" is not supported for this model.'))
    reply = await client.chat(thinking={"type": "enabled", "budget_tokens": 2000})
    assert (reply.status, len(client.backend.requests)) == (400, 1)


async def test_media_move_behind_all_results_of_a_turn(rig):
    messages = [*HI, called("a", "b"), result("a", [PDF]), result("b"), *HI]
    body, repairs = await sent(rig, "azure", "production", messages=messages)
    assert [message["role"] for message in body["messages"][2:]] == ["tool", "tool", "user", "user"]
    assert (body["messages"][4]["content"][-1], repairs) == (PDF, ["history_content"])


OPEN = validators.without(CLOSED, "additionalProperties")


@pytest.mark.parametrize(
    ("schema", "missing", "strict", "fitted"),
    [
        (OPEN | {"required": ["a"]}, "additionalProperties", True, CLOSED | {"required": ["a"]}),
        (OPEN, "additionalProperties", False, OPEN),
        (CLOSED, "required", False, CLOSED),
        ({"type": "object"}, "additionalProperties", False, {"type": "object"}),
    ],
)
async def test_a_strict_schema_that_openai_refuses_keeps_its_meaning(rig, schema, missing, strict, fitted):
    refusal = fail(400, f"Invalid schema for response_format 'n': '{missing}' is required to be supplied and to be so.")
    client = await through(rig, "azure", refusal, say('{"a": 1}'))
    assert (await client.chat(**shaped(schema, strict=True))).repairs == ["tool_schema"]
    assert client.backend.body["response_format"] == shaped(fitted, strict=strict)["response_format"]
    assert (await client.chat(**shaped(schema, strict=True))).repairs == []


@pytest.mark.parametrize(
    ("kind", "given", "param"),
    [
        *((kind, {"messages": [{"role": "ipython", "content": "1"}]}, "messages[0].role") for kind in TRANSLATED),
        ("gemini", {"logprobs": 2}, "logprobs"),
    ],
)
async def test_another_servers_spelling_is_refused_by_name(rig, kind, given, param):
    client = await through(rig, kind)
    reply = await client.chat(**given)
    assert (reply.status, reply.error["param"], client.backend.requests) == (400, param, [])


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
async def test_a_limit_of_zero_is_not_taken_for_none(rig, name):
    body, _ = await sent(rig, "anthropic", **{name: 0})
    assert body["max_tokens"] == 0
