"""The conversation that a deployment gets."""

import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normalizers.dialects.cursor import Cursor
from normalizers.dialects.grammar import Call
from normalizers.errors import GatewayError
from normalizers.needs import Need
from normalizers.profiles.families import PROFILES
from tests.harness import WEATHER
from tests.normalizers.test_request_rules import CLOCK, NAMED, prepare

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PROMPTED = [Need.TOOLS_IN_PROMPT]


def says(role):
    return lambda content, **fields: {"role": role, "content": content, **fields}


system, developer, user, assistant = map(says, ("system", "developer", "user", "assistant"))


def calls(*ids, arguments='{"city": "Oslo"}', content=None, **fields):
    function = {"name": "get_weather", "arguments": arguments}
    return assistant(
        content, tool_calls=[{"id": each, "type": "function", "function": function} for each in ids], **fields
    )


def result(call, content="Rain."):
    return {"role": "tool", "tool_call_id": call, "content": content}


def text(words):
    return {"type": "text", "text": words}


CASES = [
    ("developer_role", [], [developer("a"), user("b")], [system("a"), user("b")]),
    ("prefill", [], [user("a"), assistant("")], [user("a")]),
    ("history_arguments", [], [calls("1", arguments='{"ci'), result("1")], [calls("1", arguments="{}"), result("1")]),
    ("history_arguments", [], [calls("1", arguments={"city": "Oslo"}), result("1")], [calls("1"), result("1")]),
    ("history_pairing", [], [user("a"), result("1")], [user("a"), user("Tool result:\nRain.")]),
    (
        "history_pairing",
        [],
        [calls("1", "2"), result("9", "Late."), result("2"), user("a")],
        [calls("1", "2"), result("2"), result("1", "(no result)"), user("Tool result:\nLate."), user("a")],
    ),
    (
        "history_pairing",
        [],
        [calls("1"), result("1"), assistant("a"), result("1")],
        [calls("1"), result("1"), assistant("a"), user("Tool result:\nRain.")],
    ),
    (
        "history_call_ids",
        [Need.NUMBERED_CALL_IDS],
        [calls("x", "x"), result("x"), result("x"), calls("x"), result("x")],
        [
            calls("functions.get_weather:0", "functions.get_weather:1"),
            *(result(f"functions.get_weather:{number}") for number in (0, 1)),
            calls("functions.get_weather:2"),
            result("functions.get_weather:2"),
        ],
    ),
    (
        "history_single_calls",
        [Need.SINGLE_CALLS],
        [calls("1", "2", content="Both."), result("2"), result("1")],
        [calls("1", content="Both."), result("1"), calls("2", content=""), result("2")],
    ),
    (
        "history_reasoning",
        [Need.NO_PAST_REASONING],
        [assistant("a", reasoning="b", reasoning_content="b")],
        [assistant("a")],
    ),
    (
        "history_reasoning",
        [Need.PAST_REASONING],
        [calls("1"), result("1")],
        [calls("1", reasoning_content=""), result("1")],
    ),
    ("system_message", [Need.NO_SYSTEM_ROLE], [system("a"), user([IMAGE])], [user([text("a"), IMAGE])]),
    ("system_message", [Need.SYSTEM_FIRST], [system("a"), system("b"), user("c")], [system("a\n\nb"), user("c")]),
    (
        "system_message",
        [Need.SYSTEM_FIRST],
        [user("a"), assistant("b"), system("c"), user("d")],
        [user("a"), assistant("b"), user("c\n\nd")],
    ),
    ("role_order", [Need.ALTERNATING_ROLES], [system("a"), user("b"), user("c")], [system("a"), user("b\n\nc")]),
    (
        "role_order",
        [Need.ALTERNATING_ROLES],
        [assistant("a"), user("b")],
        [user("(no message)"), assistant("a"), user("b")],
    ),
    (
        "role_order",
        [Need.ALTERNATING_ROLES],
        [user("a"), calls("1"), result("1"), user("b")],
        [user("a"), calls("1"), result("1"), assistant("(no message)"), user("b")],
    ),
]


@pytest.mark.parametrize(("repair", "needs", "messages", "wanted"), CASES, ids=[case[0] for case in CASES])
def test_it_fires_and_leaves_its_own_result_alone(repair, needs, messages, wanted):
    sent, repairs = prepare({"messages": messages}, needs=needs)
    assert (sent["messages"], repairs.made) == (wanted, [repair])
    sent, repairs = prepare({"messages": wanted}, needs=needs)
    assert (sent["messages"], repairs.made) == (wanted, [])


def test_short_ids_are_stable_and_still_match():
    messages = [calls("call_abc", "abcDEF123"), result("abcDEF123"), result("call_abc")]
    (turn, second, first), again = (
        prepare({"messages": messages}, needs=[Need.SHORT_CALL_IDS])[0]["messages"] for _ in "ab"
    )
    assert [call["id"] for call in turn["tool_calls"]] == [first["tool_call_id"], "abcDEF123"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", first["tool_call_id"])
    assert [turn, second, first] == again


def test_a_closed_model_gets_what_its_vendor_accepts():
    messages = [developer("a"), user("b"), user("c"), calls("1", arguments='{"ci'), result("1"), assistant("")]
    assert prepare({"messages": messages}, "closed")[0]["messages"] == messages


MESSAGES = st.sampled_from(
    [
        system("s"),
        developer("d"),
        user("u"),
        user([text("t"), IMAGE]),
        assistant("a"),
        calls("1"),
        calls("1", "2"),
        result("1"),
        result("2"),
    ]
)
# With a bypass, the first picture moves the tools from the template into the prompt.
NEEDS = st.sets(st.sampled_from(sorted(set(Need) - {Need.PAST_REASONING, Need.BYPASS_PARSER})))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(MESSAGES, max_size=8), st.lists(MESSAGES, max_size=4), NEEDS)
def test_a_growing_conversation_keeps_its_prefix(earlier, later, needs):
    asked = [*earlier, user("Well?")]
    first, second = (
        prepare({"messages": messages, "tools": [WEATHER]}, needs=needs)[0]["messages"]
        for messages in (asked, [*asked, assistant("So."), *later])
    )
    assert second[: len(first)] == first


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(MESSAGES, min_size=1, max_size=10))
def test_any_conversation_can_be_made_to_alternate_and_no_image_is_lost(messages):
    sent = prepare({"messages": messages}, needs=[*PROMPTED, Need.ALTERNATING_ROLES, Need.NO_SYSTEM_ROLE])[0][
        "messages"
    ]
    assert [message["role"] for message in sent] == (["user", "assistant"] * 20)[: len(sent)]
    assert json.dumps(sent).count("AAAA") == json.dumps(messages).count("AAAA")


def test_tools_and_their_history_are_written_into_the_prompt():
    messages = [
        system("Be brief."),
        user("a"),
        calls("1", "2", content="Both."),
        result("1"),
        result("2", [text("Sun."), IMAGE]),
    ]
    sent, repairs = prepare({"messages": messages, "tools": [WEATHER], "tool_choice": "auto"}, needs=PROMPTED)
    prompt, _, turn, results = sent["messages"]
    call = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    assert prompt["content"].startswith("Be brief.\n\n")
    assert json.dumps([WEATHER]) in prompt["content"]
    assert turn == assistant(f"Both.\n\n{call}\n{call}")
    assert results == user([*(text(f"<tool_response>\n{each}\n</tool_response>") for each in ("Rain.", "Sun.")), IMAGE])
    assert (list(sent), repairs.made) == (["model", "messages"], ["tool_prompt"])


@pytest.mark.parametrize("profile", PROFILES)
def test_each_family_is_shown_its_past_calls_in_a_form_that_it_writes(profile):
    sent, _ = prepare({"messages": [user("a"), calls("1"), result("1")], "tools": [WEATHER]}, profile, PROMPTED)
    *_, turn, results = sent["messages"]
    read = PROFILES[profile].dialects[0].read(Cursor(turn["content"]), {"get_weather": {}})
    assert (read, "Rain." in results["content"]) == ([Call("get_weather", {"city": "Oslo"})], True)


def test_a_schema_is_shown_with_its_type_first():
    sent, _ = prepare({"tools": [tool("f", {"properties": {}, "type": "object"})]}, needs=PROMPTED)
    assert '"parameters": {"type": "object", "properties": {}}' in sent["messages"][0]["content"]


def test_a_stop_string_cannot_cut_a_call_that_the_server_takes_for_text():
    sent, repairs = prepare({"tools": [WEATHER], "stop": ["}"]}, needs=PROMPTED)
    assert ("stop" in sent, repairs.made) == (False, ["tool_prompt", "stop_withheld"])


def test_under_none_the_model_is_told_of_no_tool():
    sent, _ = prepare({"tools": [WEATHER], "tool_choice": "none"}, needs=PROMPTED)
    assert "get_weather" not in json.dumps(sent)


def test_a_tool_that_cannot_be_described_is_refused():
    with pytest.raises(GatewayError, match="web_search"):
        prepare({"tools": [{"type": "web_search"}]}, needs=PROMPTED)


def tool(name, schema):
    return {"type": "function", "function": {"name": name, "parameters": schema}}


@pytest.mark.parametrize(
    ("choice", "name", "arguments", "fits"),
    [
        ("required", "get_weather", {"city": "Oslo"}, True),
        ("required", "get_weather", {}, False),
        ("required", "get_weather", {"city": "Oslo", "invented": 1}, False),
        ("required", "other", {}, False),
        ("required", "a", {"x": 1}, True),
        ("required", "a", {"x": "s"}, False),
        ("required", "b", {"x": "s", "next": {"x": "t"}}, True),
        ("required", "b", {"x": "s", "next": {"x": 1}}, False),
        (NAMED, "get_time", {}, True),
        (NAMED, "get_time", {"invented": 1}, False),
        (NAMED, "get_weather", {"city": "Oslo"}, False),
    ],
)
def test_a_forced_call_has_a_schema_that_admits_only_right_calls(choice, name, arguments, fits):
    tools = [
        WEATHER,
        CLOCK,
        tool("a", {"properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": {"type": "integer"}}}),
        tool(
            "b",
            {
                "properties": {"x": {"$ref": "#/definitions/X"}, "next": {"$ref": "#"}},
                "definitions": {"X": {"type": "string"}},
            },
        ),
    ]
    sent, repairs = prepare({"tools": tools, "tool_choice": choice}, needs=[Need.FORCE_BY_SCHEMA])
    validator = jsonschema.Draft202012Validator(sent["response_format"]["json_schema"]["schema"])
    assert validator.is_valid({"name": name, "arguments": arguments}) == fits
    assert repairs.made == ["tool_prompt", "forced_tool"]
