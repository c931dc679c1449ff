"""What a backend is sent for a translated request."""

import json
import re
from pathlib import Path

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from gateway.fronts.messages import request as messages
from gateway.fronts.responses import request as responses
from gateway.fronts.shared.builder import FieldRule
from tests.adapters.hosted.vendors import VENDORS, through
from tests.gateway.fronts.apis import (
    FUNCTION,
    PATHS,
    SCHEMA,
    TOOLS,
    anthropic_sdk,
    as_text,
    ask,
    call,
    send,
    streamed,
    summarize,
)
from tests.gateway.fronts.samples import BUILTIN, HINT, IMAGE, PATCH, RICH
from tests.harness import HI, WEATHER, chunk, fail, say

each_api = pytest.mark.parametrize("api", PATHS)


@each_api
async def test_a_rich_request_becomes_the_same_chat(rig, api):
    weir = await rig.weir(kind="openai")
    assert (await ask(weir, api, **RICH[api])).repairs == []
    calls = [
        {"id": name, "type": "function", "function": {"name": "get_weather", "arguments": json.dumps({"city": city})}}
        for name, city in (("a", "Oslo"), ("b", "Lima"))
    ]
    assert weir.backend.body == {
        "model": "Qwen/Qwen2.5-7B-Instruct",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Where?"}, IMAGE]},
            {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "a", "content": "(attached below)"},
            {"role": "tool", "tool_call_id": "b", "content": "Sun."},
            {"role": "user", "content": [{"type": "text", "text": "From the result of the call a:"}, IMAGE]},
        ],
        "tools": [WEATHER],
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}},
        "reasoning_effort": "low",
        "max_tokens": 4000,
        "temperature": 0.5,
        "user": "u",
    }


@pytest.mark.parametrize("kind", VENDORS)
async def test_every_backend_gets_a_request_that_it_takes(rig, kind):
    weir = await through(rig, kind, settings={"relay": False} if kind == "anthropic" else None)
    for api in PATHS:
        assert summarize(api, (await ask(weir, api, **RICH[api])).body)[1] == "Done."
        VENDORS[kind].check(weir.backend.body)


@pytest.mark.parametrize(
    ("api", "fields", "known"),
    [("responses", responses.FIELDS, ResponseCreateParamsBase), ("messages", messages.FIELDS, MessageCreateParamsBase)],
)
def test_the_table_has_each_field_of_the_sdk_and_the_docs_have_the_table(api, fields, known):
    assert set(known.__annotations__) - {"betas"} <= set(fields)
    page = (Path(__file__).parents[3] / "docs/reference" / f"{api}.md").read_text()
    rows = re.findall(r"^\| (Mapped|Dropped|Refused)[^|]* \| (.*) \|$", page, re.MULTILINE)
    documented = {name: row for row, names in rows for name in re.findall(r"`(\w+)`", names)}
    words = {FieldRule.DROPPED: "Dropped", FieldRule.REFUSED: "Refused"}
    assert documented == {name: words.get(fate, "Mapped") for name, fate in fields.items()}


@each_api
async def test_a_builtin_tool_is_dropped_with_its_past_calls(rig, api):
    weir = await rig.weir()
    past = {
        "responses": {
            "input": [*HI, {"type": "web_search_call", "id": "ws_1"}, {"role": "assistant", "content": "So."}, *HI]
        },
        "messages": {
            "messages": [
                *HI,
                {"role": "assistant", "content": [{"type": "server_tool_use"}, {"type": "text", "text": "So."}]},
                *HI,
            ]
        },
    }
    got = await ask(weir, api, tools=[BUILTIN[api], *TOOLS[api]], **past[api])
    assert (got.repairs, weir.backend.body["tools"]) == (["builtin_tool"], [WEATHER])
    assert weir.backend.body["messages"] == [*HI, {"role": "assistant", "content": "So."}, *HI]


@each_api
async def test_a_function_with_a_builtin_tools_name_stays(rig, api):
    weir = await rig.weir()
    assert (await ask(weir, api, tools=[TOOLS[api][0] | {"name": "web_search"}])).repairs == []
    assert weir.backend.body["tools"][0]["function"]["name"] == "web_search"


@each_api
async def test_a_reply_without_the_builtin_tool_is_the_same_at_every_split(rig, api):
    text = "<think>Hm.</think>So." + as_text("get_weather", city="Oslo")
    splits = [streamed(chunk(content=text[:at]), chunk(content=text[at:])) for at in range(len(text))]
    weir = await rig.weir(*splits, model="Qwen/Qwen3-8B")
    for _ in splits:
        got = await ask(weir, api, tools=[BUILTIN[api], *TOOLS[api]], stream=True)
        assert summarize(api, got.body) == ("Hm.", "So.", [("get_weather", {"city": "Oslo"})], "tool_calls")
        assert "builtin_tool" in got.repairs


@each_api
async def test_a_builtin_tool_is_refused_if_it_is_demanded_or_may_not_be_dropped(rig, api):
    choices = {
        "responses": ["required", {"type": "web_search"}],
        "messages": [{"type": "any"}, {"type": "tool", "name": "web_search"}],
    }
    weir, strict = await rig.weir(), await rig.weir(repairs={"builtin_tool": "off"})
    refusals = [await ask(weir, api, tools=[BUILTIN[api]], tool_choice=choice) for choice in choices[api]]
    for got in (*refusals, await ask(strict, api, tools=[BUILTIN[api]])):
        assert (got.status, "web_search" in got.error["message"]) == (400, True)
    assert not weir.backend.requests and not strict.backend.requests


async def test_a_custom_tool_takes_raw_text_in_both_directions(rig, stream):
    text = '*** Begin\n+say "hi"\n'
    weir = await rig.weir(say(as_text("patch", input=text)))
    got = await ask(weir, "responses", tools=[PATCH], stream=stream)
    (item,) = got.body["output"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "patch", text)
    assert "start: LINE+" in weir.backend.body["tools"][0]["function"]["description"]
    assert "tool_schema" in got.repairs
    output = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "Done."}
    await ask(weir, "responses", tools=[PATCH], input=[*HI, item, output])
    _, turn, result = weir.backend.body["messages"]
    assert (json.loads(turn["tool_calls"][0]["function"]["arguments"]), result["content"]) == ({"input": text}, "Done.")


@pytest.mark.parametrize(
    ("arguments", "text", "status"), [('{"patch": "a"}', "a", "completed"), ('{"input": "rm -r bu', "", "incomplete")]
)
async def test_a_custom_tools_input_may_be_misnamed_but_not_cut_off(rig, arguments, text, status):
    weir = await rig.weir(streamed(call(0, arguments, "patch")))
    body = (await ask(weir, "responses", tools=[PATCH], stream=True)).body
    assert (body["output"][0]["input"], body["status"]) == (text, status)


async def test_namespaces_keep_tools_of_one_name_apart(rig):
    spaces = [
        {"type": "namespace", "name": name, "description": f"At {name}.", "tools": [FUNCTION]}
        for name in ("sea", "land")
    ]
    weir = await rig.weir(say(as_text("land__get_weather", city="Oslo")))
    (item,) = (await ask(weir, "responses", tools=spaces)).body["output"]
    assert (item["namespace"], item["name"]) == ("land", "get_weather")
    await ask(weir, "responses", tools=spaces, input=[*HI, item])
    assert weir.backend.body["messages"][1]["tool_calls"][0]["function"]["name"] == "land__get_weather"


@pytest.mark.parametrize(
    ("api", "choice"),
    [
        ("responses", {"type": "function", "name": "get_weather"}),
        (
            "responses",
            {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "get_weather"}]},
        ),
        ("messages", {"type": "tool", "name": "get_weather"}),
    ],
)
async def test_a_choice_narrows_the_tools(rig, api, choice):
    weir = await rig.weir(streamed(call(0, "{}", "other"), call(1, "{}", "get_weather")))
    got = await ask(weir, api, tools=[*TOOLS[api], TOOLS[api][0] | {"name": "other"}], tool_choice=choice)
    assert summarize(api, got.body)[2] == [("get_weather", {})]


async def test_a_choice_may_allow_a_whole_namespace(rig):
    tools = [{"type": "namespace", "name": "sea", "description": "", "tools": [FUNCTION]}, FUNCTION | {"name": "other"}]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "namespace", "name": "sea"}]}
    weir = await rig.weir(streamed(call(0, "{}", "other"), call(1, "{}", "get_weather")))
    got = await ask(weir, "responses", tools=tools, tool_choice=choice)
    assert summarize("responses", got.body)[2] == [("get_weather", {})]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("role", ["user", "system"])
async def test_results_follow_their_calls_whatever_was_said_meanwhile(rig, place, role):
    weir, note = await rig.weir(kind="openai"), {"role": role, "content": "Approved."}
    question, *turn, first, second = RICH["responses"]["input"]
    await ask(weir, "responses", tools=[FUNCTION], input=[question, *turn, first, second, note])
    expected, results = weir.backend.body, [first, second]
    results.insert(place, note)
    got = await ask(weir, "responses", tools=[FUNCTION], input=[question, *turn, *results])
    assert (weir.backend.body, got.repairs) == (expected, [])
    assert [message["role"] for message in expected["messages"]] == ["user", "assistant", "tool", "tool", "user", role]


async def test_a_call_that_is_never_answered_holds_nothing_back(rig):
    weir, asked = await rig.weir(), {"type": "function_call", "call_id": "a", "name": "get_weather", "arguments": "{}"}
    one, two, three = ({"role": role, "content": role} for role in ("user", "assistant", "user"))
    await ask(weir, "responses", tools=[FUNCTION], input=[*HI, asked, one, two, asked | {"call_id": "b"}, three])
    roles = [message["role"] for message in weir.backend.body["messages"]]
    assert roles == ["user", *["assistant", "tool", "user"] * 2]


@each_api
async def test_a_reply_of_nothing_but_reasoning_is_no_prefill(rig, api):
    weir = await rig.weir(say("<think>Hm.", "length"), model="Qwen/Qwen3-8B")
    body = (await ask(weir, api)).body
    again = [*HI, *body["output"]] if api == "responses" else [*HI, {"role": "assistant", "content": body["content"]}]
    got = await ask(weir, api, **{"input" if api == "responses" else "messages": again})
    assert (weir.backend.body["messages"], "history_reasoning" in got.repairs) == (HI, True)


async def test_what_claude_code_sends_is_fitted(rig):
    system = [
        {"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
        {"type": "text", "text": "Be brief.", **HINT},
    ]
    asked = {"system": system, "thinking": {"type": "adaptive"}, "context_management": {"edits": [1]}}
    asked["messages"] = [
        *HI,
        {"role": "system", "content": "Hurry."},
        {"role": "system", "content": [], "output_config": {}},
    ]
    weir, bedrock = await rig.weir(), await through(rig, "bedrock")
    assert (await ask(weir, "messages", **asked, metadata={"user_id": "u" * 200})).repairs == ["field_dropped"]
    body = weir.backend.body
    assert body["messages"] == [
        {"role": "system", "content": "Be brief."},
        *HI,
        {"role": "system", "content": "Hurry."},
    ]
    assert (body["reasoning_effort"], len(body["user"]), "context_management" in body) == ("medium", 64, False)
    await ask(bedrock, "messages", **asked)
    assert bedrock.backend.body["system"] == [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}]


async def test_documents_failed_results_and_a_prefill(rig):
    weir = await rig.weir()
    notes = {
        "type": "document",
        "title": "Notes",
        "source": {"type": "text", "media_type": "text/plain", "data": "Rain."},
    }
    use = {"type": "tool_use", "id": "a", "name": "get_weather", "input": {}}
    failure = {"type": "tool_result", "tool_use_id": "a", "content": "No city.", "is_error": True}
    turns = zip(["user", "assistant"] * 2, [[notes], [use], [failure], "It is"], strict=True)
    await ask(weir, "messages", messages=[{"role": role, "content": content} for role, content in turns])
    contents = [message["content"] for message in weir.backend.body["messages"]]
    assert contents == ["Notes\n\nRain.", "", "The call failed.\n\nNo city.", "It is"]
    assert weir.backend.body["continue_final_message"] is True


async def test_a_model_that_cannot_think_is_not_asked_to_again_except_by_a_chat(rig):
    weir = await rig.weir(fail(400, "`reasoning_effort` is not supported with this model"), say("So."))
    for _ in range(2):
        assert (await ask(weir, "messages", thinking={"type": "adaptive"})).repairs == ["field_dropped"]
    await weir.chat(reasoning_effort="medium")
    assert [seen.body.get("reasoning_effort") for seen in weir.backend.requests] == ["medium", None, None, "medium"]


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens", 200),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 200),
        ("temperature must be at most 2", 400),
    ],
)
async def test_a_limit_above_the_models_own_is_lifted(rig, words, status):
    weir = await rig.weir(fail(400, words), say("So."), kind="openai")
    got = await ask(weir, "messages", max_tokens=32000)
    assert (got.status, "output_limit" in got.repairs) == (status, status == 200)
    assert weir.backend.body["max_tokens"] == (None if status == 200 else 32000)


async def test_tokens_are_estimated_without_a_backend_call(rig):
    weir = await rig.weir()
    asked = [{"model": "m", "messages": [{"role": "user", "content": "word " * n}]} for n in (100, 1000)]
    short, long = [await send(weir, "/v1/messages/count_tokens", body) for body in asked]
    assert 100 <= short.body["input_tokens"] <= 150 and 1000 <= long.body["input_tokens"] <= 1500
    assert (short.repairs, weir.backend.requests) == (["usage_estimate"], [])


async def test_the_anthropic_sdk_lists_models(rig):
    weir = await rig.weir()
    async with anthropic_sdk(weir).with_options(_extra_kwargs={"_strict_response_validation": True}) as client:
        assert [model.display_name async for model in client.models.list()] == ["m"]
        assert (await client.models.retrieve("m")).type == "model"
    assert "type" not in (await weir.send("GET", "/v1/models")).json["data"][0]
    missing = await weir.send("GET", "/v1/models/x", headers={"anthropic-version": "2023-06-01"})
    assert (missing.status, missing.error["type"]) == (404, "not_found_error")
