"""Requests that OpenAI or a server of open models takes, and that another vendor would refuse as they stand."""

import base64
import json
import re

import pytest

from adapters.openai.presets import PRESETS
from tests.adapters.hosted.test_requests import CLOSED, HINT, HINTED, at, shaped
from tests.adapters.hosted.vendors import PIXELS, TRANSLATED, claude, converse, gemini, result, sent, through, user
from tests.harness import HI, WEATHER, say

each_vendor = pytest.mark.parametrize("kind", TRANSLATED)
JSON = {"response_format": {"type": "json_object"}}
TEXT = {"type": "string"}


def calling(kind, name, *inputs):
    if kind == "gemini":
        return gemini([{"functionCall": {"name": name, "args": given}} for given in inputs])
    calls = [(f"call_{place}", {"name": name, "input": given}) for place, given in enumerate(inputs)]
    if kind == "anthropic":
        return claude([{"type": "tool_use", "id": call, **fields} for call, fields in calls], "tool_use")
    return converse([{"toolUse": {"toolUseId": call, **fields}} for call, fields in calls], "tool_use")


def tool(name="get_weather", **fields):
    return {"type": "function", "function": {"name": name, **fields}}


def holding(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


@each_vendor
@pytest.mark.parametrize("name", ["3d.render", "maps/find place", "n" * 200])
async def test_a_name_that_the_vendor_refuses_travels_as_a_stand_in(rig, kind, name, stream):
    def names(body):
        return set(re.findall(r'"name": "([^"]+)"', json.dumps(body)))

    async def call_it(request, body):
        return await calling(kind, *names(body), {})(request, body)

    client = await through(rig, kind, call_it)
    history = [*HI, {"role": "assistant", "tool_calls": [tool(name, arguments="{}") | {"id": "a"}]}, result("a")]
    reply = await client.chat(messages=history, tools=[tool(name)], tool_choice=tool(name), stream=stream)
    assert re.fullmatch(r"[a-z][\w-]{,63}", *names(client.backend.body))
    assert reply.calls == [(name, {})]
    assert "tool_schema" in reply.repairs


UNENFORCEABLE = {
    "recursive": holding(next={"$ref": "#"}),
    "mutual": holding(a={"$ref": "#/$defs/a"})
    | {"$defs": {"a": holding(b={"$ref": "#/$defs/b"}), "b": holding(a={"$ref": "#/$defs/a"})}},
    "any value": holding(value={}),
    "intersection": holding(both={"allOf": [holding(a=TEXT), holding(b=TEXT)]}),
    "optional": holding(**{f"p{n}": TEXT for n in range(25)}),
    "unions": holding(**{f"p{n}": {"type": ["string", "null"]} for n in range(17)}),
}


@pytest.mark.parametrize("schema", UNENFORCEABLE.values(), ids=UNENFORCEABLE)
async def test_a_schema_beyond_constrained_decoding_is_only_shown_to_the_model(rig, schema):
    body, repairs = await sent(rig, "anthropic", response_format=shaped(schema))
    assert (at(body, "tools.0.input_schema"), body.get("output_config"), repairs) == (schema, None, ["json_mode"])
    body, repairs = await sent(rig, "anthropic", tools=[tool(parameters=schema, strict=True)])
    assert body["tools"] == [{"name": "get_weather", "input_schema": schema}]
    assert repairs == ["strict_schema", "tool_schema"]  # weir checks the call instead, and the mock's does not fit.


async def test_a_definition_that_is_used_twice_is_no_recursion(rig):
    schema = holding(a={"$ref": "#/$defs/city"}, b={"$ref": "#/$defs/city"}) | {"$defs": {"city": CLOSED}}
    body, repairs = await sent(rig, "anthropic", response_format=shaped(schema))
    assert (at(body, "output_config.format.schema"), repairs) == (schema, [])


@pytest.mark.parametrize(
    ("kind", "path"),
    [("anthropic", "tools.0.input_schema"), ("bedrock", "toolConfig.tools.0.toolSpec.inputSchema.json")],
)
async def test_a_union_at_the_root_of_a_tool_is_flattened(rig, kind, path):
    members = [holding(by={"const": "id"}, id=TEXT), {"$ref": "#/$defs/named"}]
    schema = {"type": "object", "oneOf": members, "$defs": {"named": holding(by={"const": "name"})}}
    body, repairs = await sent(rig, kind, tools=[tool(parameters=schema)])
    root = at(body, path)
    assert root["properties"] == {"by": {"anyOf": [{"const": "id"}, {"const": "name"}]}, "id": TEXT}
    assert ("oneOf" in root, json.loads(root["description"]), repairs) == (False, {"oneOf": members}, ["tool_schema"])


@pytest.mark.parametrize(
    ("model", "choice", "mode", "as_json"),
    [
        ("gemini-2.5-flash", "auto", "ANY", False),
        ("gemini-2.5-flash", "none", None, True),
        ("gemini-3-pro", "required", "ANY", False),
        ("gemini-3-pro", "auto", "AUTO", True),
    ],
)
async def test_gemini_is_asked_for_json_beside_tools_only_where_it_can(rig, model, choice, mode, as_json):
    body, _ = await sent(rig, "gemini", model, tools=[WEATHER], tool_choice=choice, **JSON)
    assert at(body, "toolConfig.functionCallingConfig.mode") == mode
    assert ("responseMimeType" in body["generationConfig"]) == as_json


@each_vendor
async def test_only_the_first_answer_is_content(rig, kind, stream):
    client = await through(rig, kind, calling(kind, "weir_answer", {"a": 1}, {"a": 2}, {}))
    reply = await client.chat(tools=[WEATHER], stream=stream, **JSON)
    assert (json.loads(reply.content), reply.calls, reply.finish) == ({"a": 1}, [], "stop")


@each_vendor
async def test_an_image_goes_by_its_bytes(rig, kind):
    wrapped = base64.encodebytes(base64.b64decode(PIXELS) * 20).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{wrapped}"}}
    body, repairs = await sent(rig, kind, messages=[user(part)])
    assert ("jpeg" in json.dumps(body), repairs) == (False, ["value_adjusted"])
    assert wrapped.replace("\n", "") in json.dumps(body)


@each_vendor
@pytest.mark.parametrize("off", [-1, 0])
async def test_values_that_ask_for_nothing_are_left_out(rig, kind, off):
    assert await sent(rig, kind, top_k=off, top_logprobs=0, logprobs=False) == await sent(rig, kind)


async def test_anthropic_gets_no_email_address(rig):
    body, repairs = await sent(rig, "anthropic", user="ann@example.com")
    assert (body["metadata"]["user_id"].isalnum(), repairs) == (True, ["value_adjusted"])


async def test_a_prefill_with_a_cache_hint_loses_its_trailing_space(rig):
    body, _ = await sent(rig, "anthropic", messages=[*HI, {"role": "assistant", "content": "It is ", **HINT}])
    assert at(body, "messages.1.content") == [{"type": "text", "text": "It is", **HINT}]


async def test_an_old_claude_on_bedrock_gets_no_cache_point(rig):
    model = "anthropic.claude-3-haiku-20240307-v1:0"
    body, repairs = await sent(rig, "bedrock", model, prompt_cache_key="k", tools=[WEATHER | HINT])
    assert ("cachePoint" in json.dumps(body), repairs) == (False, ["field_dropped"])


@pytest.mark.parametrize("kind", ["azure", *sorted(PRESETS.keys() - {"openai"})])
async def test_vllms_fields_reach_no_host(rig, kind):
    client = await through(rig, kind, say("One. Two."))
    assert (await client.chat(stop=["."], include_stop_str_in_output=True)).content == "One."
    assert (await client.chat(guided_regex="a+")).error["param"] == "guided_regex"
    assert [seen.body.keys() for seen in client.backend.requests] == [{"model", "messages"}]


@pytest.mark.parametrize("kind", ["azure", "groq", "mistral", "openrouter"])
async def test_cache_hints_within_a_request_reach_only_a_host_that_takes_them(rig, kind):
    client = await through(rig, kind)
    reply = await client.chat(tools=[WEATHER | HINT], **HINTED)
    kept = json.dumps(client.backend.body).count("cache_control")
    assert (kept, reply.repairs) == ((2, []) if kind == "openrouter" else (0, ["field_dropped"]))
