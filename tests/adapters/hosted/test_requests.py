"""What the translating adapters send. `sent` also holds each request to its vendor's SDK."""

import json

import pytest
from botocore.exceptions import ParamValidationError
from pydantic import ValidationError

from tests.adapters.hosted import validators
from tests.adapters.hosted.vendors import IMAGE, PDF, PIXELS, TRANSLATED, called, result, sent, through, user
from tests.harness import HI, WEATHER

each_vendor = pytest.mark.parametrize("kind", TRANSLATED)
LOOP = [*HI, called("call_1"), result("call_1")]
HINT = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
CITY = WEATHER["function"]["parameters"]
NOVA = "us.amazon.nova-2-lite-v1:0"


def at(body, path):
    for step in path.split("."):
        body = body[int(step)] if isinstance(body, list) else (body or {}).get(step)
    return body


def shaped(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def said(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize(
    ("check", "body"),
    [
        (validators.anthropic, {"model": "m", "max_tokens": 1, "messages": [user({"type": "text", "txt": "a"})]}),
        (validators.anthropic, {"model": "m", "messages": [user("a")]}),
        (validators.anthropic, {"model": "m", "max_tokens": 1, "messages": [user("a"), user("b")]}),
        (validators.gemini, {"contents": [{"role": "user", "parts": [{"txt": "a"}]}]}),
        (validators.bedrock, {"messages": [{"role": "user", "content": [{"text": ""}]}]}),
        (validators.bedrock, {"messages": [], "inferenceConfig": {"topK": 1}}),
        (validators.openai, {"model": "m", "messages": HI, "top_k": 1}),
    ],
)
def test_the_validators_refuse_a_wrong_request(check, body):
    with pytest.raises((AssertionError, ValidationError, ParamValidationError)):
        check(body)


@each_vendor
async def test_a_correct_request_needs_no_repair(rig, kind):
    messages = [
        {"role": "system", "content": "A."},
        {"role": "developer", "content": "B."},
        user("Hi", IMAGE, PDF),
        *HI,
    ]
    idle = {"n": 1, "frequency_penalty": 0, "logprobs": False, "logit_bias": {}, "store": False, "seed": None}
    body, repairs = await sent(rig, kind, messages=messages, tools=[WEATHER], temperature=0.5, stop=["END"], **idle)
    assert repairs == []
    assert all(fact in json.dumps(body) for fact in ("A.", "B.", PIXELS, "JVBERi0=", "END", "0.5"))


NAMED = {"type": "function", "function": {"name": "get_weather"}}
TOOLS = {"tools": [WEATHER]}
STRICT = {"type": "function", "function": WEATHER["function"] | {"strict": True}}
CLOSED = CITY | {"additionalProperties": False}
LOW, OFF = {"reasoning_effort": "low"}, {"reasoning_effort": "none"}
BUDGET = {"type": "enabled", "budget_tokens": 2048}
ADAPTIVE = {"type": "adaptive", "display": "summarized"}
CONFIG, OWN = "generationConfig", "additionalModelRequestFields"
THINKING, MODE = f"{CONFIG}.thinkingConfig", "toolConfig.functionCallingConfig"
LINK = {"type": "image_url", "image_url": {"url": "https://example.com/a.png?x=1"}}
HINTED = {"messages": [{"role": "system", "content": [{"type": "text", "text": "Long.", **HINT}]}, *HI]}

# The model, the request, a place in what is sent, the value there, and the repairs.
ANTHROPIC = [
    (None, {}, "max_tokens", 32000, ""),
    ("claude-3-haiku-20240307", {}, "max_tokens", 4096, ""),
    (None, {"max_tokens": 5, "max_completion_tokens": 9}, "max_tokens", 9, ""),
    (None, {"temperature": 1.5}, "temperature", 1, "value_adjusted"),
    (None, {"temperature": 0, "top_p": 0.5}, "top_p", None, "field_dropped"),
    ("claude-sonnet-4-20250514", {"temperature": 0, "top_p": 0.5}, "top_p", 0.5, ""),
    ("claude-opus-4-7", {"temperature": 0}, "temperature", None, "field_dropped"),
    (None, {"seed": 1}, "seed", None, "field_dropped"),
    (None, {"user": "u"}, "metadata", {"user_id": "u"}, ""),
    (None, {"stop": ["\n", "END"]}, "stop_sequences", ["END"], "stop_withheld"),
    (None, {"stop": ["END"], "include_stop_str_in_output": True}, "stop_sequences", None, "stop_withheld"),
    (None, TOOLS | {"tool_choice": "required"}, "tool_choice", {"type": "any"}, ""),
    (None, TOOLS | {"tool_choice": NAMED}, "tool_choice", {"type": "tool", "name": "get_weather"}, ""),
    (None, {"tools": [STRICT]}, "tools.0.input_schema", CLOSED, "tool_schema"),
    ("claude-sonnet-4-0", {"tools": [STRICT]}, "tools.0.strict", None, "tool_schema"),
    (None, {"tools": [NAMED]}, "tools.0.input_schema", {"type": "object", "properties": {}}, ""),
    (None, {"response_format": shaped(CLOSED)}, "output_config.format.schema", CLOSED, ""),
    (None, {"response_format": {"type": "json_object"}}, "tool_choice.name", "weir_answer", "json_mode"),
    ("claude-opus-4-1", {"response_format": shaped(CITY)}, "tools.0.input_schema", CITY, "json_mode"),
    (None, LOW, "thinking", BUDGET, ""),
    (None, OFF, "thinking", {"type": "disabled"}, ""),
    (None, LOW | {"max_tokens": 1500}, "thinking.budget_tokens", 1024, "value_adjusted"),
    (None, LOW | {"max_tokens": 1024}, "thinking", None, "field_dropped"),
    (None, LOW | {"temperature": 0.2}, "temperature", None, "field_dropped"),
    (None, LOW | TOOLS | {"tool_choice": "required"}, "thinking", None, "field_dropped"),
    (None, LOW | TOOLS | {"messages": LOOP}, "thinking", None, "field_dropped"),
    (None, LOW | TOOLS | {"messages": [*LOOP, said("Sunny."), *HI]}, "thinking", BUDGET, ""),
    ("claude-opus-4-6", LOW | TOOLS | {"messages": LOOP}, "thinking", ADAPTIVE, ""),
    ("claude-opus-4-6", {"reasoning_effort": "xhigh"}, "output_config.effort", "high", "value_adjusted"),
    ("claude-opus-5", {"reasoning_effort": "xhigh"}, "output_config.effort", "xhigh", ""),
    ("claude-fable-5", OFF, "output_config.effort", "low", "value_adjusted"),
    (None, {"thinking": BUDGET | {"budget_tokens": 40000}}, "max_tokens", 44096, ""),
    (None, HINTED, "system.0.cache_control", HINT["cache_control"], ""),
    (None, {"tools": [WEATHER | HINT]}, "tools.0.cache_control", HINT["cache_control"], ""),
    (None, {"prompt_cache_key": "k"}, "messages.0.content.0.cache_control", {"type": "ephemeral"}, ""),
    (None, {"messages": [user(LINK)]}, "messages.0.content.0.source.url", LINK["image_url"]["url"], ""),
    (None, {"messages": [*HI, said("It is ")]}, "messages.1.content.0.text", "It is", "prefill"),
    (None, {"messages": [*HI, said("It is")]}, "messages.-1.role", "assistant", ""),
    ("claude-opus-4-6", {"messages": [*HI, said("It is")]}, "messages.-1.role", "user", "prefill"),
]
GEMINI = [
    (None, {"max_tokens": 9, "top_k": 3, "seed": 7}, CONFIG, {"maxOutputTokens": 9, "topK": 3, "seed": 7}, ""),
    (None, {"seed": 2**31 + 5}, f"{CONFIG}.seed", 5, "value_adjusted"),
    (None, {"presence_penalty": 1}, CONFIG, {}, "field_dropped"),
    ("gemini-2.0-flash", {"presence_penalty": 1}, CONFIG, {"presencePenalty": 1}, ""),
    (None, {"stop": list("123456")}, f"{CONFIG}.stopSequences", list("12345"), "stop_withheld"),
    (None, TOOLS | {"tool_choice": NAMED}, MODE, {"mode": "ANY", "allowedFunctionNames": ["get_weather"]}, ""),
    (None, {"tools": [STRICT]}, MODE, {"mode": "VALIDATED"}, ""),
    (None, TOOLS, "tools.0.functionDeclarations.0.parametersJsonSchema", CITY, ""),
    (None, {"response_format": {"type": "json_object"}}, CONFIG, {"responseMimeType": "application/json"}, ""),
    (
        None,
        {"response_format": shaped({"$schema": "x", "const": 1})},
        f"{CONFIG}.responseJsonSchema",
        {"enum": [1]},
        "",
    ),
    (None, LOW, THINKING, {"thinkingLevel": "LOW", "includeThoughts": True}, ""),
    (None, OFF, THINKING, {"thinkingLevel": "MINIMAL", "includeThoughts": False}, "value_adjusted"),
    ("gemini-2.5-flash", OFF, f"{THINKING}.thinkingBudget", 0, ""),
    ("gemini-2.5-pro", OFF, f"{THINKING}.thinkingBudget", 1024, "value_adjusted"),
    ("gemini-2.0-flash", LOW, THINKING, None, "field_dropped"),
    (None, HINTED, "systemInstruction", {"parts": [{"text": "Long."}]}, "field_dropped"),
    (None, {"messages": [user(LINK)]}, "contents.0.parts.0.fileData.mimeType", "image/png", ""),
    (
        None,
        {"messages": LOOP},
        "contents.1.parts.0.thoughtSignature",
        "skip_thought_signature_validator",
        "history_seals",
    ),
    ("gemini-2.5-flash", {"messages": LOOP}, "contents.1.parts.0.thoughtSignature", None, ""),
]
BEDROCK = [
    (None, {"max_tokens": 9, "top_p": 0.5}, "inferenceConfig", {"maxTokens": 9, "topP": 0.5}, ""),
    (None, {"top_k": 3, OWN: {"a": 1}}, OWN, {"top_k": 3, "a": 1}, ""),
    (NOVA, {"top_k": 3}, OWN, None, "field_dropped"),
    (None, TOOLS | {"tool_choice": NAMED}, "toolConfig.toolChoice", {"tool": {"name": "get_weather"}}, ""),
    (None, TOOLS | {"tool_choice": "required"}, "toolConfig.toolChoice", {"any": {}}, ""),
    (
        None,
        {"messages": LOOP},
        "messages.1.content.0.text",
        'Tool call: get_weather({"city": "Oslo"})',
        "history_content",
    ),
    (
        None,
        TOOLS | {"messages": [*LOOP[:2], result("call_1", " ")]},
        "messages.2.content.0.toolResult.content",
        [{"text": "(empty)"}],
        "history_content",
    ),
    (None, {"response_format": shaped(CLOSED)}, "outputConfig.textFormat.type", "json_schema", ""),
    (NOVA, {"response_format": shaped(CITY)}, "toolConfig.toolChoice.tool.name", "weir_answer", "json_mode"),
    (None, LOW, f"{OWN}.thinking", BUDGET, ""),
    ("global.anthropic.claude-opus-4-7", LOW, "outputConfig", {"effort": "low"}, ""),
    (NOVA, LOW, f"{OWN}.reasoningConfig.maxReasoningEffort", "low", ""),
    ("openai.gpt-oss-120b-1:0", LOW, OWN, LOW, ""),
    ("ai21.jamba-1-5-large-v1:0", LOW, OWN, None, "field_dropped"),
    (None, HINTED, "system.1", {"cachePoint": {"type": "default", "ttl": "1h"}}, ""),
    ("ai21.jamba-1-5-large-v1:0", HINTED, "system", [{"text": "Long."}], "field_dropped"),
    (
        None,
        {"messages": [user(PDF, PDF)]},
        "messages.0.content.1.document.name",
        "report v2 pdf (2)",
        "history_content",
    ),
]


@pytest.mark.parametrize(
    ("kind", "model", "fields", "path", "value", "fired"),
    [(kind, *row) for kind, rows in zip(TRANSLATED, (ANTHROPIC, GEMINI, BEDROCK), strict=True) for row in rows],
)
async def test_translation(rig, kind, model, fields, path, value, fired):
    body, repairs = await sent(rig, kind, model, **fields)
    assert at(body, path) == value
    assert repairs == fired.split()


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [("anthropic", "tool_choice.type", "none"), ("gemini", f"{MODE}.mode", "NONE"), ("bedrock", "toolConfig", None)],
)
async def test_tool_choice_none_with_calls_in_the_history(rig, kind, path, value):
    body, _ = await sent(rig, kind, messages=LOOP, tools=[WEATHER], tool_choice="none")
    assert at(body, path) == value
    assert "Sunny." in json.dumps(body)


async def test_a_schema_is_closed_at_schema_positions_only(rig):
    number = {"type": "integer", "minimum": 1}
    schema = {"type": "object", "properties": {"minimum": {"oneOf": [number]}, "format": {"enum": [number]}}}
    body, repairs = await sent(rig, "anthropic", response_format=shaped(schema))
    told = {"anyOf": [{"type": "integer", "description": '{"minimum": 1}'}]}
    properties = {"minimum": told, "format": {"enum": [number]}}
    assert at(body, "output_config.format.schema") == schema | {"properties": properties, "additionalProperties": False}
    assert repairs == ["tool_schema"]


@each_vendor
@pytest.mark.parametrize(
    ("messages", "repair"),
    [
        ([said("Welcome."), *HI], "role_order"),
        ([{"role": "system", "content": "Only this."}], "role_order"),
        ([*HI, said("Yes."), {"role": "system", "content": "Late."}, *HI], "system_message"),
        ([user(" ")], "history_content"),
        ([*HI, said(""), *HI], "history_content"),
        ([*HI, said("Yes.") | {"reasoning_content": "Hm."}, *HI], "history_reasoning"),
        ([HI[0] | {"name": "ann"}], "field_dropped"),
        ([*HI, called("a"), *HI], "history_pairing"),
        ([*HI, called("a") | {"tool_calls": [NAMED | {"id": "a"}]}, result("a")], "history_arguments"),
    ],
)
async def test_an_awkward_history_is_made_valid(rig, kind, messages, repair):
    _, repairs = await sent(rig, kind, messages=messages, tools=[WEATHER])
    assert set(repairs) - {"history_seals"} == {repair}


@pytest.mark.parametrize("kind", ["anthropic", "bedrock"])
async def test_unfit_and_repeated_call_ids_change_the_same_way_on_every_turn(rig, kind):
    history = [*HI, called("functions.w:0", "fine"), result("functions.w:0"), result("fine")]
    early, repairs = await sent(rig, kind, messages=history, tools=[WEATHER])
    late, _ = await sent(rig, kind, messages=[*history, called("fine"), result("fine")], tools=[WEATHER])
    assert repairs == ["history_call_ids"]
    assert late["messages"][:3] == early["messages"]
    assert json.dumps(late).count('"fine"') == 2


@each_vendor
async def test_an_image_in_a_result_reaches_the_model(rig, kind):
    body, _ = await sent(rig, kind, messages=[*HI, called("a", "b"), result("a", [IMAGE]), result("b")], **TOOLS)
    assert PIXELS in json.dumps(body)


def image(url):
    return {"messages": [user({"type": "image_url", "image_url": {"url": url}})]}


PART = "messages[0].content[0]"


@pytest.mark.parametrize(
    ("kinds", "fields", "param"),
    [
        (TRANSLATED, {"logit_bias": {"1": 5}}, "logit_bias"),
        (TRANSLATED, {"guided_regex": "a+"}, "guided_regex"),
        (TRANSLATED, {"web_search_options": {}}, "web_search_options"),
        (TRANSLATED, {"modalities": ["text", "audio"]}, "modalities"),
        (TRANSLATED, {"tools": [{"type": "custom", "custom": {"name": "patch"}}]}, "tools[0]"),
        (TRANSLATED, {"response_format": {"type": "regex"}}, "response_format"),
        (TRANSLATED, {"reasoning_effort": "lots"}, "reasoning_effort"),
        (TRANSLATED, image("s3://bucket/a.png"), PART),
        (TRANSLATED, image("file:///a.png"), PART),
        (TRANSLATED, image("data:image/png;base64,"), PART),
        (TRANSLATED, image("data:application/zip;base64,AAAA"), PART),
        (TRANSLATED, {"messages": [user({"type": "file", "file": {"file_id": "file-1"}})]}, PART),
        (TRANSLATED, {"messages": [{"role": "system", "content": [IMAGE]}, *HI]}, PART),
        (("bedrock",), image("https://example.com/a.png"), PART),
        (("bedrock",), {OWN: "text"}, OWN),
        (("anthropic", "bedrock"), {"n": 2}, "n"),
        (("anthropic", "bedrock"), {"logprobs": True}, "logprobs"),
        (("anthropic", "bedrock"), {"thinking": True}, "thinking"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_before_any_call(rig, kinds, fields, param):
    for kind in kinds:
        client = await through(rig, kind)
        reply = await client.chat(**fields)
        assert (reply.status, reply.error["param"], client.backend.requests) == (400, param, []), kind


@each_vendor
async def test_a_raw_prompt_is_refused(rig, kind):
    reply = await (await through(rig, kind)).post("/v1/completions", prompt="Once")
    assert reply.status == 400
    assert "/v1/chat/completions" in reply.error["message"]


@pytest.mark.parametrize("kind", ["anthropic", "gemini"])
async def test_a_link_is_handed_on_and_not_fetched(rig, kind):
    site = await rig.backend()
    body, _ = await sent(rig, kind, **image(f"{site.url}/a.png"))
    assert site.url in json.dumps(body)
    assert site.probed == site.requests == []


@each_vendor
async def test_with_the_repair_off_a_field_goes_as_it_came(rig, kind):
    client = await through(rig, kind, repairs={"field_dropped": "off"})
    await client.chat(**{"a.b": 1})
    assert client.backend.body["a.b"] == 1
