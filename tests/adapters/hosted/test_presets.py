"""The hosts that speak OpenAI's protocol."""

import aiohttp
import pytest

from adapters.client import TransportLimits
from adapters.openai.presets import PRESETS
from adapters.registry import TYPES, type_name
from tests.adapters.hosted import parameter_page
from tests.adapters.hosted.vendors import called, result, through
from tests.harness import HI, WEATHER, answer, fail, say

LOOP = [*HI, called("call_1"), result("call_1")]


@pytest.mark.parametrize("kind", PRESETS)
async def test_a_plain_request_and_unknown_fields_pass_untouched(rig, kind):
    client = await through(rig, kind, say("Hello.", novelty=2), model="some-model")
    fields = {"temperature": 0.5, "tools": [WEATHER], "novelty": {"a.b": 1}}
    reply = await client.chat(**fields)
    assert client.backend.body == {"model": "some-model", "messages": HI, **fields}
    assert (reply.content, reply.message["novelty"], reply.repairs) == ("Hello.", 2, [])


@pytest.mark.parametrize(
    ("kind", "model", "given", "expected", "repairs"),
    [
        ("azure", "o3", {"max_tokens": 5}, {"max_completion_tokens": 5}, ["field_renamed"]),
        ("azure", "gpt-4o", {"max_tokens": 5}, {"max_tokens": 5}, []),
        ("azure", "gpt-4o", {"top_k": 5}, {}, ["field_dropped"]),
        (
            "mistral",
            "m",
            {"seed": 1, "max_completion_tokens": 5},
            {"random_seed": 1, "max_tokens": 5},
            ["field_renamed"],
        ),
        ("mistral", "m", {"seed": 1, "random_seed": 2}, {"random_seed": 2}, ["field_renamed"]),
        ("mistral", "m", {"stream": True}, {"stream": True}, []),
        ("groq", "m", {"n": 1, "logprobs": False}, {}, []),
        ("groq", "m", {"messages": [HI[0] | {"name": "ann"}]}, {}, ["field_dropped"]),
        ("groq", "m", {"messages": [HI[0] | {"refusal": None}]}, {}, []),
        ("xai", "grok-4", {"presence_penalty": 1, "stop": ["X"]}, {}, ["field_dropped"]),
        ("xai", "grok-3", {"presence_penalty": 1}, {"presence_penalty": 1}, []),
        ("openai", "gpt-4o", {"top_k": 5}, {"top_k": 5}, []),  # Not at OpenAI's address, so no preset.
    ],
)
async def test_parameters(rig, kind, model, given, expected, repairs):
    client = await through(rig, kind, model=model)
    reply = await client.chat(**given)
    assert (client.backend.body, reply.repairs) == ({"model": model, "messages": HI, **expected}, repairs)


@pytest.mark.parametrize(("kind", "field", "value"), [("groq", "logprobs", True), ("deepseek", "n", 2)])
async def test_refusals(rig, kind, field, value):
    client = await through(rig, kind)
    reply = await client.chat(**{field: value})
    assert (reply.status, reply.error["param"], client.backend.requests) == (400, field, [])


@pytest.mark.parametrize("kind", sorted(PRESETS.keys() - {"openai"}))
async def test_a_hosts_own_field_from_a_client_reaches_only_that_host(rig, kind):
    client = await through(rig, kind)
    await client.chat(messages=[*HI, called("a", reasoning_details=[{"data": "d"}]), result("a")], tools=[WEATHER])
    assert ("reasoning_details" in client.backend.body["messages"][1]) == (kind == "openrouter")


async def test_a_loop_that_another_vendor_began_goes_on(rig):
    deepseek, google = await through(rig, "deepseek"), await through(rig, "gemini-openai")
    assert (await deepseek.chat(messages=LOOP, tools=[WEATHER])).repairs == ["history_reasoning"]
    assert (await google.chat(messages=LOOP, tools=[WEATHER])).repairs == ["history_seals"]
    assert deepseek.backend.body["messages"][1]["reasoning_content"] == ""
    assert "skip_thought_signature_validator" in repr(google.backend.body["messages"][1]["tool_calls"])


async def test_a_sampling_parameter_that_a_model_rejects_is_learned(rig):
    rejection = fail(400, "Unsupported value: 'temperature' does not support 0 with this model.", param="temperature")
    client = await through(rig, "azure", rejection, say("Hello."))
    assert [(await client.chat(temperature=0)).repairs for _ in range(2)] == [["field_dropped"]] * 2
    assert ["temperature" in seen.body for seen in client.backend.requests] == [True, False, False]


async def test_a_late_system_message_that_a_host_rejects_becomes_the_users(rig):
    rejection = fail(400, "Unexpected role 'system' after role 'assistant'")
    client = await through(rig, "mistral", rejection, say("Hello."), model="some-model")
    reply = await client.chat(
        messages=[*HI, {"role": "assistant", "content": "Yes."}, {"role": "system", "content": "Late."}]
    )
    assert (reply.content, client.backend.body["messages"][-1]) == ("Hello.", {"role": "user", "content": "Late."})


async def test_the_name_on_a_result_is_left_out_without_a_report(rig):
    client = await through(rig, "groq", model="some-model")
    reply = await client.chat(messages=[*LOOP[:2], LOOP[2] | {"name": "get_weather"}], tools=[WEATHER])
    assert (client.backend.body["messages"], reply.repairs) == (LOOP, [])


async def test_thinking_that_shows_only_in_the_total_is_counted(rig):
    choices = [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}
    reply = await (await through(rig, "gemini-openai", answer({"choices": choices, "usage": usage}))).chat()
    assert (reply.usage["completion_tokens"], reply.usage["completion_tokens_details"]) == (
        74,
        {"reasoning_tokens": 62},
    )


@pytest.mark.parametrize("kind", ["auto", "openai"])
async def test_a_vendors_address_brings_its_preset(kind):
    settings = TYPES[kind].settings.model_validate({"type": kind, "url": "https://api.groq.com"})
    async with aiohttp.ClientSession() as session:
        pass  # Closed, it can reach nothing.
    adapter = await TYPES[kind](settings, session, TransportLimits(1, 1, 1), "m").resolve()
    assert (type_name(adapter), adapter.api) == ("groq", "/openai/v1")


def test_the_page_of_parameters_is_in_step_with_the_code():
    assert parameter_page.PATH.read_text("utf-8") == parameter_page.page(), (
        "run python -m tests.adapters.hosted.parameter_page"
    )
