"""Each request repair fires, and leaves a right request alone."""

import copy

import pytest

from normalizers.needs import Need, Without
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import Bounds, admit, settle_search
from normalizers.request.kinds import ChatRequest
from normalizers.request.plan import DeploymentTraits, plan
from tests.harness import HI, WEATHER

CLOCK = {"type": "function", "function": {"name": "get_time"}}
NAMED = {"type": "function", "function": {"name": "get_time"}}
GONE = object()


def prepare(fields, profile="chatml", needs=(), modes=None):
    body, repairs = {"model": "m", "messages": HI} | fields, Repairs(modes or {})
    before = copy.deepcopy(body)
    request = settle_search(admit(ChatRequest(body), Bounds(), repairs), False, repairs)
    sent, _ = plan(request, DeploymentTraits(PROFILES[profile], frozenset(needs)), repairs)
    assert body == before
    return sent.body, repairs


FIRES = [
    ("string_boolean", {"logprobs": "TRUE", "echo": "false"}, {}, {"logprobs": True, "echo": False}),
    (
        "string_boolean",
        {"chat_template_kwargs": {"enable_thinking": "False"}},
        {},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ),
    ("bare_stop", {"stop": "END"}, {}, {"stop": ["END"]}),
    ("bare_stop", {"stop": ["", "END"]}, {}, {"stop": ["END"]}),
    (
        "idle_field",
        {"tools": [], "tool_choice": NAMED, "parallel_tool_calls": True},
        {},
        dict.fromkeys(["tools", "tool_choice", "parallel_tool_calls"], GONE),
    ),
    ("idle_field", {"stream_options": {"include_usage": True}}, {}, {"stream_options": GONE}),
    ("greedy_best_of", {"best_of": 3, "temperature": 0}, {}, {"best_of": GONE}),
    (
        "field_renamed",
        {"max_tokens": 5},
        {"needs": [Need.MAX_COMPLETION_TOKENS]},
        {"max_tokens": GONE, "max_completion_tokens": 5},
    ),
    ("field_dropped", {"user": "u"}, {"needs": [Without("user")]}, {"user": GONE}),
    (
        "output_limit",
        {"max_completion_tokens": 5},
        {"needs": [Need.NO_OUTPUT_LIMIT]},
        {"max_completion_tokens": GONE, "max_tokens": None},
    ),
    ("stop_withheld", {"stop": ["END"]}, {"profile": "qwen3"}, {"stop": GONE}),
    (
        "named_tool",
        {"tools": [WEATHER, CLOCK], "tool_choice": NAMED},
        {"needs": [Need.NO_NAMED_CHOICE]},
        {"tools": [CLOCK], "tool_choice": "required"},
    ),
    (
        "named_tool",
        {
            "tools": [WEATHER, CLOCK],
            "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}},
        },
        {"needs": [Need.NO_NAMED_CHOICE]},
        {"tools": [CLOCK], "tool_choice": "auto"},
    ),
]


@pytest.mark.parametrize(("repair", "fields", "setting", "changes"), FIRES, ids=[case[0] for case in FIRES])
def test_it_fires(repair, fields, setting, changes):
    sent, repairs = prepare(fields, **setting)
    assert {name: sent.get(name, GONE) for name in changes} == changes
    assert repairs.made == [repair]


@pytest.mark.parametrize(("repair", "fields", "setting", "changes"), FIRES[1:], ids=[case[0] for case in FIRES[1:]])
def test_it_only_reports_when_it_observes(repair, fields, setting, changes):
    sent, repairs = prepare(fields, modes={Repair(repair): "observe"}, **setting)
    assert (sent.items() >= fields.items(), repairs.made, repairs.observed) == (True, [], [repair])


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"user": "true", "stop": ["false"], "metadata": {"stream": "true"}}, {}),
        ({"stop": ["END"], "tools": [WEATHER, CLOCK], "tool_choice": NAMED, "parallel_tool_calls": False}, {}),
        (
            {"stream": True, "stream_options": {"include_usage": True}, "use_beam_search": False, "best_of": 2, "n": 2},
            {},
        ),
        ({"best_of": 3, "temperature": 0.5}, {}),
        ({"best_of": 3, "temperature": 0, "use_beam_search": True}, {}),
        ({"max_completion_tokens": 5}, {"needs": [Need.MAX_COMPLETION_TOKENS, Without("user")]}),
        ({"max_tokens": None}, {"needs": [Need.NO_OUTPUT_LIMIT]}),
        ({"stop": ["END"], "chat_template_kwargs": {"enable_thinking": False}}, {"profile": "qwen3"}),
        ({"tools": [WEATHER], "tool_choice": "required"}, {"needs": [Need.NO_NAMED_CHOICE]}),
        ({"tools": [WEATHER], "tool_choice": "auto"}, {"needs": [Need.FORCE_BY_SCHEMA]}),
        ({}, {"needs": [Need.TOOLS_IN_PROMPT]}),
    ],
)
def test_a_lookalike_is_sent_as_it_came(fields, setting):
    sent, repairs = prepare(fields, **setting)
    assert (sent, repairs.made) == ({"model": "m", "messages": HI} | fields, [])


def test_a_whole_number_may_be_written_with_a_point():
    sent, _ = prepare({"max_tokens": 100.0})
    assert repr(sent["max_tokens"]) == "100"
