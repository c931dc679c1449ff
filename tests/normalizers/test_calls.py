"""Repairs to calls that the server parsed. A fragment is written `part(index, id, name, arguments)`."""

import pytest

from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Refusal, Start, Usage
from normalizers.needs import Need
from tests.normalizers.replies import CALL, LIMA, NOW, OSLO, TOOLS, WAIT, Heard, hear, stages, tool

O, L, S = '{"city":"Oslo"}', '{"city":"Lima"}', '{"s":5}'  # noqa: E741 - Oslo, Lima and seconds.


def part(index, call_id="", name="", arguments="", **more):
    return CallDelta(0, index, call_id, name, arguments, **more)


def more(index, arguments):
    return part(index, arguments=arguments)


def calls(*steps, finish="tool_calls", **setup):
    return hear(*steps, finish=finish, **{"tools": TOOLS} | setup)


RIGHT = {
    "one fragment": ([part(0, "a", "wx", O)], [OSLO]),
    "name first": ([part(0, "a", "wx"), more(0, O), part(1, "b", "wait"), more(1, S)], [OSLO, WAIT]),
    "interleaved": (
        [part(0, "a", "wx", O[:8]), part(1, "b", "wx", L[:8]), more(0, O[8:]), more(1, L[8:])],
        [OSLO, LIMA],
    ),
    "the same call twice": ([part(0, "a", "now", "{}"), part(1, "b", "now", "{}")], [NOW, NOW]),
    "a tool that was not offered": ([part(0, "a", "rm<x>", "{}")], [("rm<x>", {})]),
    "repeated fragments": (
        [part(0, "a", "wait", '{"s":18'), more(0, "3"), more(0, "3"), more(0, "}")],
        [("wait", {"s": 1833})],
    ),
    "a value that begins like the whole": (
        [part(0, "a", "wx", '{"a":'), more(0, '{"a":1}'), more(0, "}")],
        [("wx", {"a": {"a": 1}})],
    ),
    "a string that holds JSON": ([part(0, "a", "write", '{"text":"{\\"a\\":1}"}')], [("write", {"text": '{"a":1}'})]),
    "markers in a string": ([part(0, "a", "wx", '{"city":"<|im_end|>}"}')], [("wx", {"city": "<|im_end|>}"})]),
    "whitespace all round": ([part(0, "a", "wx", f"\n {O} \n")], [OSLO]),
}


@pytest.mark.parametrize(("steps", "made"), RIGHT.values(), ids=RIGHT)
def test_right_calls_pass_to_the_letter(steps, made):
    heard = calls(*steps, split_calls=True)
    assert heard == Heard(calls=made)
    assert heard.ids == [step.id for step in steps if step.id]
    for index in range(len(made)):
        sent, given = ("".join(d.arguments for d in deltas if d.index == index) for deltas in (heard.deltas, steps))
        assert sent == given


def test_arguments_flow_as_they_come():
    pipeline, _ = stages(tools=TOOLS)
    assert pipeline.feed([Start(0), part(0, "a", "wx")]) == [Start(0), part(0, "a", "wx")]
    assert pipeline.feed([more(0, '{"ci')]) == [more(0, '{"ci')]
    assert pipeline.feed([more(0, 'ty":1}')]) == [more(0, 'ty":1}')]


DELTAS = {
    "no index": ([part(None, "a", "wx", O[:5]), more(None, O[5:]), part(None, "b", "wx", L)], [OSLO, LIMA]),
    "all at index 0": ([part(0, "a", "wx", O), part(0, "b", "wx", O), part(0, "c", "wait", S)], [OSLO, OSLO, WAIT]),
    "indexes of content blocks": ([part(1, "a", "wx", O), part(3, "b", "wait"), more(3, S)], [OSLO, WAIT]),
    "index counts fragments": ([part(0, "a", "wx"), more(1, O[:5]), more(2, O[5:])], [OSLO]),
    "one id under two indexes": ([part(0, "a", "wx"), part(1, "a", "", O)], [OSLO]),
    "one call under two indexes": ([part(0, "a", "wx", O[:5]), part(1, "a", "wx", O[5:])], [OSLO]),
    "interleaved by id": (
        [part(0, "a", "wx", O[:5]), part(0, "b", "wait"), part(0, "a", "", O[5:]), part(0, "b", "", S)],
        [OSLO, WAIT],
    ),
    "name and id on every fragment": (
        [part(0, "a", "wx", O[:5]), part(0, "a", "wx", O[5:]), part(0, "a", "wx")],
        [OSLO],
    ),
    "a new id on every fragment": ([part(0, "a", "wx"), part(0, "b", "", O[:5]), part(0, "c", "", O[5:])], [OSLO]),
    "a new id and the name on each": (
        [part(0, "a", "wx"), part(0, "b", "wx", O[:5]), part(0, "c", "wx", O[5:])],
        [OSLO],
    ),
    "name in pieces": ([part(0, "a", "wa"), part(0, "", "it"), more(0, S)], [WAIT]),
    "name that grows": ([part(0, "a", "wa"), part(0, "", "wait"), more(0, S)], [WAIT]),
    "name after arguments": ([part(0, "a", "", O[:5]), part(0, "", "wx", O[5:])], [OSLO]),
    "late name at a used index": (
        [part(0, "a", "wx", O), part(0, "b", "", S[:3]), part(0, "", "wait", S[3:])],
        [OSLO, WAIT],
    ),
}


@pytest.mark.parametrize(("steps", "made"), DELTAS.values(), ids=DELTAS)
def test_fragments_find_their_call(steps, made):
    assert calls(*steps) == Heard(calls=made, repairs="call_deltas")


@pytest.mark.parametrize(
    "steps",
    [
        [part(0, "", "wx", O), part(0, "", "wx", L)],
        [part(0, "", "wx"), more(0, O), part(0, "", "wx"), more(0, L[:5]), more(0, L[5:])],
        [part(0, "a", "wx"), more(0, O), part(0, "a", "wx"), more(0, L)],
    ],
)
def test_only_the_arguments_tell_two_calls_apart(steps):
    assert calls(*steps) == Heard(calls=[OSLO, LIMA], repairs="call_deltas call_id")


def test_a_name_waits_while_it_may_be_the_start_of_another():
    tools = [tool("get"), tool("get_time"), tool("now")]
    assert calls(part(0, "a", "get"), part(0, "", "_time", "{}"), tools=tools).calls == [("get_time", {})]
    assert calls(part(0, "a", "get"), part(0, "", "now"), tools=tools).calls == [("get", {}), NOW]


@pytest.mark.parametrize("ids", [("", ""), ("a", ""), ("a", "a"), ("a", "old")])
def test_ids_are_made_where_missing_or_taken(ids):
    past = {"role": "assistant", "tool_calls": [{"id": "old", "type": "function", "function": {"name": "now"}}]}
    heard = calls(part(0, ids[0], "wx", O), part(1, ids[1], "wx", L), history=[past], split_calls=True)
    assert heard == Heard(calls=[OSLO, LIMA], repairs="call_id")
    assert heard.ids[0].startswith(ids[0] or "call_")
    assert heard.ids[1].startswith("call_")


@pytest.mark.parametrize("name", ["wx<|channel|>commentary", "functions.wx", "functions.wx:0", " wx\n"])
def test_residue_comes_off_a_name(name):
    assert calls(part(0, "a", name, O), split_calls=True) == Heard(calls=[OSLO], repairs="call_name")
    assert calls(part(0, "a", name, O), part(0, "a", name)).calls == [OSLO]


def test_a_call_without_a_name_is_never_sent():
    assert calls(part(0, "a", "wx", O), part(1, "b")) == Heard(calls=[OSLO], repairs="call_name")
    assert calls("Hi.", part(0, "a", "", "{}")) == Heard("Hi.", repairs="call_name finish_reason")
    with pytest.raises(GatewayError, match="arguments but no name"):
        calls(part(0, "a", "", O))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        *((empty, {}) for empty in ("", " ", "null", '""', "[]", "{}{}", '"{}"')),
        *((text, OSLO[1]) for text in (O + O, '{"city": "Oslo"}' + O, "{}" + O, O + "{}", '"{\\"city\\":\\"Oslo\\"}"')),
        *((text, OSLO[1]) for text in (O + "<|call|>", O + "\n</tool_call><|im_end|>", "<|message|>" + O)),
    ],
)
def test_arguments_become_the_object_that_they_prove(given, meant):
    assert calls(part(0, "a", "wx", given), split_calls=True) == Heard(calls=[("wx", meant)], repairs="call_arguments")


@pytest.mark.parametrize("name", ["", "wx"])
@pytest.mark.parametrize("ends", [(5, 9, 15), (1, 5, 15), (1, 15, 15), (15, 15, 15)])
def test_arguments_may_be_sent_from_the_start_each_time(ends, name):
    heard = calls(part(0, "a", "wx"), *(part(0, "", name, O[:end]) for end in ends))
    assert (heard.calls, heard.finish) == ([OSLO], "tool_calls")


@pytest.mark.parametrize("given", ['{"city":"Os', "{", O + L, O + "}", "[1]", '"Oslo"', '"{\\"city\\":'])
def test_broken_arguments_are_never_completed(given):
    heard = calls(part(0, "a", "wx", given), split_calls=True)
    assert heard == Heard(calls=[("wx", given)], finish="length", repairs="finish_reason")


def test_what_the_limit_cut_off_is_not_guessed():
    assert calls(part(0, "a", "wx"), finish="length") == Heard(calls=[("wx", "")], finish="length")
    assert calls(part(0, "a", "wx"), Usage(3, 7), max_tokens=7).calls == [("wx", "")]
    nested = calls(part(0, "a", "wx", '{"a":'), more(0, '{"a":1}'), finish="length")
    assert nested == Heard(calls=[("wx", '{"a":{"a":1}')], finish="length")


@pytest.mark.parametrize("arguments", [O, "{}", ""])
def test_a_call_in_both_text_and_structure_is_sent_once(arguments):
    native, once = part(0, "a", "wx", arguments), Heard(calls=[OSLO], repairs="duplicate_call text_tool_call")
    assert calls(CALL, native, split_calls=True) == once
    assert calls(native, CALL, split_calls=True) == once


def test_different_calls_in_text_and_structure_are_both_sent():
    assert calls(part(0, "a", "wx", L), CALL) == Heard(calls=[LIMA, OSLO], repairs="text_tool_call")
    assert calls(CALL, part(0, "a", "wx", L)).calls == [OSLO, LIMA]
    assert calls(CALL + CALL) == Heard(calls=[OSLO, OSLO], repairs="text_tool_call")


def test_calls_that_the_request_ruled_out_are_dropped():
    both = part(0, "a", "wx", O), part(1, "b", "wait", S)
    assert calls(*both, parallel_tool_calls=False, split_calls=True) == Heard(calls=[OSLO], repairs="unwanted_call")
    assert calls(*both, tool_choice=TOOLS[0]) == Heard(calls=[OSLO], repairs="unwanted_call")
    assert calls("No.", *both, tool_choice="none") == Heard("No.", repairs="finish_reason unwanted_call")
    assert calls(both[0], parallel_tool_calls=False, tool_choice=TOOLS[0]) == Heard(calls=[OSLO])


def test_text_in_place_of_a_demanded_call_fails_before_anything_is_sent():
    with pytest.raises(GatewayError) as failure:
        calls("No.", finish="stop", tool_choice="required")
    assert (failure.value.code, failure.value.cure) == ("tool_choice_ignored", Need.FORCE_BY_SCHEMA)
    assert calls(Refusal(0, "No."), finish="stop", tool_choice="required") == Heard()
    assert calls("Hm", finish="length", tool_choice="required") == Heard("Hm", finish="length")


def test_unknown_fields_and_freeform_input_pass():
    signed = calls(part(0, "a", "wx", O), part(0, extra={"signature": "x"}))
    assert [delta.extra for delta in signed.deltas if delta.extra] == [{"signature": "x"}]
    assert calls(part(0, "a", "sql", "SELECT {", freeform=True), more(0, " 1")) == Heard(calls=[("sql", "SELECT { 1")])


FAULTS = {
    "call_deltas": ([part(1, "a", "wx", O[:5]), part(1, "a", "wx", O[5:])], [("wxwx", OSLO[1])], {}),
    "call_id": ([part(0, "", "wx", O)], [OSLO], {}),
    "call_name": ([part(0, "a", "functions.wx", O)], [("functions.wx", OSLO[1])], {}),
    "call_arguments": ([part(0, "a", "wx", O + O)], [("wx", O + O)], {}),
    "duplicate_call": ([part(0, "a", "wx", O), CALL], [OSLO, OSLO], {}),
    "unwanted_call": ([part(0, "a", "wx", O)], [OSLO], {"tool_choice": "none"}),
}


@pytest.mark.parametrize("mode", ["observe", "off"])
@pytest.mark.parametrize("repair", FAULTS)
def test_a_repair_that_is_not_on_leaves_the_calls(repair, mode):
    steps, sent, setup = FAULTS[repair]
    heard = calls(*steps, modes={repair: mode}, **setup)
    assert (heard.calls, heard.observed) == (sent, repair if mode == "observe" else "")
    assert heard.ids[:1] == [step.id for step in steps[:1] if step.id]
    assert repair not in heard.repairs


def test_fragments_that_pass_as_they_came_report_no_other_repair():
    given = part(0, "", "functions.wx", O)
    heard = calls(given, modes={"call_deltas": "off"})
    assert (heard.deltas, heard.repairs) == ([given], "")
