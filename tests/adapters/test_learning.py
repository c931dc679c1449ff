"""What one client's request teaches weir must not change another's, if that one would have worked as it was."""

import pytest

from tests.harness import HI, WEATHER, fail, say

TOOLS = {"tools": [WEATHER]}
CUSTOM = {"tools": [WEATHER, {"type": "custom", "custom": {"name": "shell"}}]}
NO_TEMPERATURE = fail(400, "Unsupported parameter: 'temperature' is not supported.", param="temperature")


def turn(**fields):
    return {"role": "assistant", "content": "So", **fields}


def pattern(expression):
    schema = {"type": "string", "pattern": expression}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}


CASES = {
    "a pattern": ("llamacpp", fail(400, "failed to parse grammar"), pattern("(?<=a)"), pattern("^(?:a|b)$")),
    "a value": (
        "openai",
        fail(400, "Unsupported value: 'service_tier' does not support 'flex' with this model."),
        {"service_tier": "flex"},
        {"service_tier": "priority"},
    ),
    "sampling beside reasoning": (
        "openai",
        NO_TEMPERATURE,
        {"temperature": 0, "reasoning_effort": "high"},
        {"temperature": 0, "reasoning_effort": "none"},
    ),
    "an effort beside a tool": (
        "openai",
        fail(400, "The following tools cannot be used with reasoning.effort 'minimal': web_search."),
        {"reasoning_effort": "minimal", "tools": [{"type": "web_search"}]},
        {"reasoning_effort": "minimal"},
    ),
    "tools beside reasoning": (
        "openai",
        fail(400, "Function tools with reasoning_effort are not supported for novel in /v1/chat/completions."),
        {"reasoning_effort": "high", **TOOLS},
        {"reasoning_effort": "none", "logprobs": True, **TOOLS},
    ),
    "one kind of tool": ("openai", fail(400, "Custom tools are not supported."), CUSTOM, TOOLS),
    "parallel calls": ("openai", fail(400, "Parallel tool calling is not supported."), TOOLS, TOOLS),
    "a parser, without tools": ("llamacpp", fail(500, "Failed to parse input at pos 0: <"), {}, TOOLS),
    "a format beside something else": (
        "openai",
        fail(400, "response_format json_schema is not supported with n > 1"),
        {"n": 2, **pattern("a")},
        pattern("a"),
    ),
    "reasoning of the wrong type": (
        "openai",
        fail(400, "messages.0.assistant.reasoning: Input should be a valid string"),
        {"messages": [turn(reasoning={}), *HI]},
        {"messages": [turn(reasoning="Hm."), *HI]},
    ),
    "a template of its own": (
        "vllm",
        fail(400, "System role not supported"),
        {"chat_template": "{{ messages }}", "messages": [{"role": "system", "content": "Be brief."}, *HI]},
        {"messages": [{"role": "system", "content": "Be brief."}, *HI]},
    ),
    **{
        f"a last turn, and then {name}": (
            "openai",
            fail(400, "Expected last role User or Tool (or Assistant with prefix True)"),
            {"messages": [*HI, turn()]},
            meant,
        )
        for name, meant in {
            "a prefix": {"messages": [*HI, turn(prefix=True)]},
            "a continuation": {"messages": [*HI, turn()], "continue_final_message": True},
        }.items()
    },
}


@pytest.mark.parametrize(("kind", "refusal", "refused", "innocent"), CASES.values(), ids=CASES)
async def test_the_next_client_is_sent_as_it_came(rig, kind, refusal, refused, innocent):
    weir = await rig.weir(refusal, say('"a"'), kind=kind, model="novel")
    await weir.chat(**refused)
    assert (await weir.chat(**innocent)).repairs == []
    assert weir.backend.body.items() >= innocent.items()


async def test_refused_sampling_is_remembered_for_that_effort(rig):
    weir = await rig.weir(NO_TEMPERATURE, say("Hello."), kind="openai")
    for _ in range(2):
        assert (await weir.chat(temperature=0, reasoning_effort="high")).repairs == ["field_dropped"]
    assert ["temperature" in seen.body for seen in weir.backend.requests] == [True, False, False]


async def test_sampling_is_dropped_after_the_effort_itself(rig):
    no_effort = fail(400, "Unsupported parameter: 'reasoning_effort'", param="reasoning_effort")
    weir = await rig.weir(no_effort, NO_TEMPERATURE, say("Hello."), kind="openai")
    assert (await weir.chat(temperature=0, reasoning_effort="high")).content == "Hello."
    assert weir.backend.body.keys() == {"model", "messages"}


@pytest.mark.parametrize(
    "refusal",
    [fail(400, "Invalid value: 'Invalid API key'. Try 'user'."), fail(400, "Unknown: Invalid API key", param="role")],
)
async def test_a_clients_quoted_words_are_not_blamed_on_the_account(rig, refusal):
    weir = await rig.weir(refusal, kind="openai")
    assert (await weir.chat(messages=[{"role": "Invalid API key", "content": "Hi."}])).status == 400
