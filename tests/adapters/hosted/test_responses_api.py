"""A chat that OpenAI's models take only on the Responses API."""

import json

import pytest

from tests.adapters.hosted import newest, validators
from tests.adapters.hosted.vendors import (
    IMAGE,
    KEY,
    PDF,
    called,
    compatible,
    response,
    response_frames,
    result,
    said,
    through,
    user,
)
from tests.gateway.recording import studio
from tests.harness import HI, WEATHER, fail, raw

TOOLS = {"tools": [WEATHER]}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
JSON = {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}


async def by_route(request, body):
    return await (response(said("Done.")) if "input" in body else compatible(text="Done."))(request, body)


async def sent(rig, model="gpt-5.5-pro", **body):
    client = await through(rig, "azure", by_route, model=model)
    reply = await client.chat(**body)
    assert (reply.error, reply.content) == (None, "Done.")
    (validators.responses if "input" in client.backend.body else validators.openai)(client.backend.body)
    return client.backend.body, reply.repairs


@pytest.mark.parametrize(
    ("model", "given", "api", "effort"),
    [
        ("gpt-daybreak-blue-latest", {}, "responses", None),
        ("gpt-6.2-astra-law", {}, "responses", None),
        ("gpt-4.1", TOOLS, "chat", None),
        ("gpt-5.2", TOOLS | {"reasoning_effort": "minimal"}, "chat", "low"),
        ("gpt-5-mini", {"reasoning_effort": "none"}, "chat", "minimal"),
        ("gpt-5.4-mini", TOOLS, "chat", None),
        ("gpt-5.4-mini", TOOLS | {"reasoning_effort": "high"}, "responses", "high"),
        ("gpt-5.6-sol", {"reasoning_effort": "high"}, "chat", "high"),
        ("gpt-5.6-sol", {"reasoning_effort": "max"}, "responses", "max"),
        ("gpt-5.6-sol", TOOLS, "responses", None),
        ("gpt-6-sol", TOOLS | {"reasoning_effort": "none"}, "chat", "none"),
        ("gpt-6.1-sol", TOOLS | {"reasoning_effort": "none"}, "responses", "low"),
        ("gpt-5.1-codex-max", {}, "responses", None),
        ("o3-pro", {}, "responses", None),
        ("gpt-5-production", {}, "chat", None),
    ],
)
async def test_the_name_chooses_the_api_and_the_effort(rig, model, given, api, effort):
    body, repairs = await sent(rig, model, **given)
    assert ("responses" if "input" in body else "chat") == api
    assert (body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")) == effort
    assert repairs == ["value_adjusted"] * (effort != given.get("reasoning_effort"))


async def test_another_host_is_not_second_guessed(rig):
    client = await through(rig, "openai", by_route, model="gpt-6-astra")
    await client.chat(reasoning_effort="none", **TOOLS)
    assert client.backend.body == {"model": "gpt-6-astra", "messages": HI, "reasoning_effort": "none", **TOOLS}


@pytest.mark.parametrize(
    "refusal",
    [
        fail(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        fail(400, "The requested operation is unsupported."),
    ],
)
async def test_a_model_that_takes_no_chats_is_learned(rig, refusal, stream):
    client = await through(rig, "openai", refusal, by_route, model="novel")
    assert [(await client.chat(stream=stream)).content for _ in range(2)] == ["Done."] * 2
    assert [seen.path for seen in client.backend.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]


async def test_what_is_learned_of_tools_leaves_other_chats_where_they_were(rig):
    client = await through(rig, "openai", newest.Gpt(), model="novel")
    assert (await client.chat(**TOOLS)).finish == "tool_calls"
    assert (await client.chat(logprobs=True)).content == newest.ANSWER
    assert client.backend.requests[-1].path == "/v1/chat/completions"


async def test_a_whole_conversation(rig):
    messages = [
        {"role": "developer", "content": "Be brief."},
        user("Look.", IMAGE, PDF),
        called("call_1", content="One moment."),
        result("call_1", [{"type": "text", "text": "Sunny."}, IMAGE]),
        {"role": "assistant", "content": [{"type": "text", "text": "Fine."}]},
        *HI,
    ]
    choice = {"type": "function", "function": {"name": "get_weather"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [choice]}}
    body, repairs = await sent(
        rig, messages=messages, tool_choice=allowed, response_format=JSON, verbosity="low", max_tokens=99, **TOOLS
    )
    image = {"type": "input_image", "image_url": IMAGE["image_url"]["url"], "detail": "auto"}
    look, sunny = ({"type": "input_text", "text": text} for text in ("Look.", "Sunny."))
    assert repairs == []
    assert body == {
        "model": "gpt-5.5-pro",
        "input": [
            messages[0],
            {"role": "user", "content": [look, image, {"type": "input_file", **PDF["file"]}]},
            {"role": "assistant", "content": "One moment.", "phase": "commentary"},
            {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": '{"city": "Oslo"}'},
            {"type": "function_call_output", "call_id": "call_1", "output": [sunny, image]},
            {"role": "assistant", "content": "Fine."},
            *HI,
        ],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "tools": [{"type": "function", "strict": False, **WEATHER["function"]}],
        "tool_choice": {
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [{"type": "function", "name": "get_weather"}],
        },
        "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}, "verbosity": "low"},
        "max_output_tokens": 99,
    }


async def test_a_custom_tool_there_and_back(rig, stream):
    call = {"type": "custom_tool_call", "call_id": "call_1", "name": "run", "input": "l"}
    client = await through(rig, "azure", response(call), by_route, model="o3-pro")
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "l+"}}
    tools = [{"type": "custom", "custom": {"name": "run", "format": grammar}}]
    if stream:
        async with client.http.post(
            f"{client.url}/v1/chat/completions", json={"model": "m", "messages": HI, "tools": tools, "stream": True}
        ) as streamed:
            assert '"custom":{"input":"l"}' in await streamed.text()
        return
    message = (await client.chat(tools=tools)).message
    assert message["tool_calls"] == [{"id": "call_1", "type": "custom", "custom": {"name": "run", "input": "l"}}]
    await client.chat(messages=[*HI, message, result("call_1")], tools=tools)
    validators.responses(client.backend.body)
    assert client.backend.body["input"][1] == call


async def test_limits_and_stop_strings(rig, stream):
    client = await through(rig, "azure", by_route, model="o3-pro")
    reply = await client.chat(max_tokens=1, stop=["ne"], seed=1, stream=stream)
    validators.responses(client.backend.body)
    assert (reply.content, client.backend.body["max_output_tokens"]) == ("Do", 16)


@pytest.mark.parametrize("given", [{"n": 2}, {"logprobs": True}, {"logit_bias": {"1": 1}}])
async def test_what_the_api_lacks_is_refused(rig, given):
    client = await through(rig, "azure", model="o3-pro")
    reply = await client.chat(**given)
    assert (reply.status, [reply.error["param"]], client.backend.requests) == (400, list(given), [])


@pytest.mark.parametrize(
    ("given", "content", "reasoning"), [({}, "Well.\n\n{}", None), ({"response_format": JSON}, "{}", "Well.")]
)
async def test_a_remark_before_the_answer(rig, stream, given, content, reasoning):
    reply = response(said("Well.", phase="commentary"), said("{}", phase="final_answer"))
    got = await (await through(rig, "azure", reply, model="o3-pro")).chat(stream=stream, **given)
    assert (got.content, got.message.get("reasoning_content")) == (content, reasoning)


async def test_a_reply_that_reached_its_limit(rig, stream):
    cut = response(said("Do"), status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    client = await through(rig, "azure", cut, model="o3-pro")
    reply = await client.chat(stream=stream, stream_options={"include_usage": True})
    assert (reply.content, reply.finish, reply.usage["total_tokens"]) == ("Do", "length", 18)


@pytest.mark.parametrize("ending", [[], [b'data: {"type": "error", "code": "server_error", "message": "Oh."}\n\n']])
async def test_a_broken_stream_never_passes_as_whole(rig, ending):
    frames = response_frames({"status": "completed", "output": [said("Done.")]})
    reply = await (await through(rig, "azure", raw(*frames[:4], 0.05, *ending), model="o3-pro")).chat(stream=True)
    assert reply.error
    assert (reply.finish, reply.done) == (None, False)


async def test_an_error_names_the_clients_own_field(rig):
    client = await through(rig, "azure", fail(400, "No.", param="text.format.schema"), model="o3-pro")
    assert (await client.chat(response_format=JSON)).error["param"] == "response_format"


async def test_reasoning_of_another_account_is_left_out(rig):
    refusal = fail(400, "The encrypted content could not be verified.", code="invalid_encrypted_content")
    vendor = newest.Gpt()
    client = await through(rig, "azure", vendor, refusal, vendor, model="gpt-6-sol")
    messages = [*HI, (await client.chat(**TOOLS)).message, result("call_0")]
    reply = await client.chat(messages=messages, **TOOLS)
    assert (reply.finish, reply.repairs, vendor.signed) == ("tool_calls", ["history_seals"], [])


@pytest.mark.parametrize(("kind", "settings"), [("azure", {}), ("openai", {"relay": True})])
async def test_no_seal_reaches_chat_completions(rig, kind, settings):
    client = await through(rig, kind, newest.Gpt(), by_route, model="gpt-6-sol", settings=settings)
    messages = [*HI, (await client.chat(**TOOLS)).message, result("call_0")]
    assert "weir_seals" in messages[1]
    await client.chat(messages=messages, reasoning_effort="none", **TOOLS)
    validators.openai(client.backend.body)


async def test_a_deployment_in_azures_url_goes_into_the_body(rig):
    backend = await rig.backend(by_route)
    url = f"{backend.url}/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    client = await rig.gateway(
        backends={"b": {"type": "azure", "url": url, "api_key": KEY}},
        models={"m": {"targets": [{"backend": "b", "model": "o3-pro"}]}},
    )
    await client.chat()
    assert (backend.requests[0].path, backend.body["model"]) == ("/openai/v1/responses?api-version=v1", "mine")


async def test_a_host_without_that_api_is_explained(rig):
    refusal = fail(400, newest.NO_TOOLS_IN_CHATS.format("novel"))
    reply = await (await through(rig, "openai", refusal, fail(404, "Not found."), model="novel")).chat(**TOOLS)
    assert reply.error["code"] == "backend_not_found"
    assert "Responses API" in reply.error["message"]


@pytest.mark.parametrize(("kind", "model"), [("azure", "gpt-6-sol"), ("openai", "novel")])
async def test_a_tool_loop_replays(rig, tmp_path, kind, model, stream):
    tapes = studio.Studio(rig, tmp_path)
    live = await studio.tool_loop(await through(rig, kind, newest.Gpt(), model=model, **tapes.setting()), stream)
    played = await studio.tool_loop(await tapes.player(2), stream)
    assert list(map(studio.result, played)) == list(map(studio.result, live))


async def test_a_recording_of_openais_own_host_replays_with_its_seals_and_repairs(rig, tmp_path):
    tapes = studio.Studio(rig, tmp_path)
    recorder = await through(rig, "azure", newest.Gpt(), model="gpt-6-sol", **tapes.setting())
    live = await recorder.chat(reasoning_effort="minimal", **TOOLS)
    recording = await tapes.recording()
    recording["attempts"][0] |= {"type": "openai", "issuer": "openai"}  # No test may call that host.
    (await tapes.files())[0].write_text(json.dumps(recording))
    played = await (await tapes.player(1)).chat(reasoning_effort="minimal", **TOOLS)
    assert played.repairs == live.repairs == ["value_adjusted"]
    assert played.message.keys() == live.message.keys() >= {"weir_seals"}
