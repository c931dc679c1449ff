"""What some server takes is taken."""

import pytest

from normalizers.errors import GatewayError
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import Bounds, admit
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest
from tests.harness import HI, WEATHER

CALL = {"function": {"name": "get_weather", "arguments": "{}"}}
RESULT = {"role": "tool", "content": "Rain."}
PICTURE = {"image_url": {"url": "data:image/png;base64,AAAA"}}


def admitted(fields, modes=None):
    repairs = Repairs(modes or {})
    return admit(ChatRequest({"messages": HI} | fields), Bounds(), repairs).body, repairs.made


def user(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


def turn(calls, *results):
    return {"messages": [{"role": "assistant", "tool_calls": calls}, *results]}


@pytest.mark.parametrize(
    ("given", "standard"),
    [
        ({"max_tokens": -1}, {}),
        ({"max_completion_tokens": "-1", "temperature": "0.7", "seed": "3"}, {"temperature": 0.7, "seed": 3}),
        ({"stream": 1}, {"stream": True}),
        ({"tools": [WEATHER], "tool_choice": "any"}, {"tools": [WEATHER], "tool_choice": "required"}),
        ({"tools": [{"function": WEATHER["function"]}]}, {"tools": [WEATHER]}),
        (
            {"response_format": {"type": "json_schema", "schema": {}}},
            {"response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": {}}}},
        ),
        ({"response_format": {}}, {"response_format": {"type": "text"}}),
        (user("a", PICTURE), user({"type": "text", "text": "a"}, PICTURE | {"type": "image_url"})),
        (
            turn([CALL, CALL], RESULT, RESULT | {"tool_call_id": "b"}),
            turn(
                [CALL | {"id": "call_0_0"}, CALL | {"id": "b"}],
                RESULT | {"tool_call_id": "call_0_0"},
                RESULT | {"tool_call_id": "b"},
            ),
        ),
        ({"messages": [RESULT]}, {"messages": [RESULT | {"tool_call_id": "call_0"}]}),
    ],
)
def test_a_servers_own_spelling_becomes_the_standard_one(given, standard):
    assert admitted(given) == ({"messages": HI} | standard, ["spelling"])
    with pytest.raises(GatewayError):
        admitted(given, {Repair.SPELLING: "off"})


@pytest.mark.parametrize(
    "given",
    [
        {"temperature": -1, "top_p": 2, "presence_penalty": 3, "max_tokens": 0, "top_logprobs": -1},
        {"logprobs": 3, "n": 3, "best_of": 2, "continue_final_message": "reasoning_content"},
        {"messages": [{"role": "ipython", "content": "any"}]},
        user({"type": "text", "text": "-1", "image_url": None}),
    ],
)
def test_a_range_or_a_role_is_left_to_the_target(given):
    assert admitted(given) == ({"messages": HI} | given, [])


@pytest.mark.parametrize("given", [{"seed": "true"}, {"top_p": "NaN"}, {"stream": 2}, user({"a": 1}), turn([5])])
def test_what_means_nothing_is_still_refused(given):
    with pytest.raises(GatewayError):
        admitted(given)


@pytest.mark.parametrize(("prompt", "count"), [(["a", 1, "b"], 1), (["a", [1, "b"]], 2), ([[1], [2], [3]], 3)])
def test_a_prompt_may_mix_tokens_and_text(prompt, count):
    request = admit(CompletionRequest({"prompt": prompt, "max_tokens": -1}), Bounds(), Repairs({}))
    assert (request.choices, request.max_tokens, request.body["max_tokens"]) == (count, None, -1)


def test_a_conversation_can_be_embedded():
    request = admit(EmbeddingRequest({"messages": HI}), Bounds(), Repairs({}))
    assert (len(request.inputs), list(request.texts())) == (1, ["Hi."])


def test_a_prompt_may_come_as_embeddings():
    assert admit(CompletionRequest({"prompt_embeds": ["AAAA", "AAAA"]}), Bounds(), Repairs({})).choices == 2
