"""Slips in markup that are forgiven, and lookalikes that are not. `hear` runs each case at every split."""

import pytest

from normalizers.events import CallDelta
from tests.normalizers.replies import CALL, NOW, OSLO, TOOLS, Heard, hear, tool

ORDERS = tool("orders", zip="string", limit="integer", tags="array", filter={"properties": {"ids": {"type": "array"}}})
MORE_TOOLS = [*TOOLS, ORDERS]
JSON_CALL = '{"name": "wx", "arguments": {"city": "Oslo"}}'
NOW_CALL = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
GLM_PATH = "<tool_call>write<arg_key>path</arg_key><arg_value>a</arg_value>"
DSML = '<｜DSML｜invoke name="wx"><｜DSML｜parameter name="{}" string="false">{}</｜DSML｜parameter></｜DSML｜invoke>'


@pytest.mark.parametrize(
    ("profile", "text", "call"),
    [
        ("qwen3.5", "<tool_call>\n<function=wx>\n<parameter=city>\nOslo\n</parameter>\n</tool_call>", OSLO),
        ("qwen3.5", "<function=wx>\n<parameter=city>\nOslo\n</parameter>", OSLO),
        ("qwen3.5", "<function=wx><parameter = city>Oslo</parameter ></function>", OSLO),
        (
            "qwen3.5",
            "<function=write><parameter=path>a<parameter=text>b<parameter=append>0</parameter></function>",
            ("write", {"path": "a", "text": "b", "append": False}),
        ),
        ("glm", "<tool_call>wx<arg_key>city</arg_key><arg_value>Oslo</tool_call>", OSLO),
        ("glm", "<tool_call>wx<arg_key>city</arg_key>Oslo</arg_value></tool_call>", OSLO),
        ("deepseek-v4", f"<｜DSML｜toolcalls>{DSML.format('input', JSON_CALL[28:-1])}</｜DSML｜tool_calls>", OSLO),
        ("kimi-k2", "<|tool_call_begin|>now:0<|tool_call_argument_begin|>{}<|tool_calls_section_end|>", NOW),
        ("chatml", f"<tool_call>{JSON_CALL}}}</tool_call>", OSLO),
        ("chatml", f"{CALL}\n</tool_call>", OSLO),
        ("chatml", '<tool_call>{"name": "write", "arguments": {"text": "a\nb"}}', ("write", {"text": "a\nb"})),
        ("mistral", f"[TOOL_CALLS][TOOL_CALLS][{JSON_CALL}]", OSLO),
        ("llama-3", "<|python_tag|>" + JSON_CALL.replace('"', "'"), OSLO),
        ("lfm2", '<|tool_call_start|>wx(city=f"Oslo")<|tool_call_end|>', OSLO),
        ("llama-4", r'[write(path=r"D:\new")]', ("write", {"path": r"D:\new"})),
        ("llama-4", '[orders(zip=150, limit="2", tags={1})]', ("orders", {"zip": "150", "limit": 2, "tags": [1]})),
        ("gemma-4", "<|tool_call>:wx{city:Oslo}<tool_call|><tool_call|>", OSLO),
        ("gemma-4", '<|tool_call>call:orders{zip:0150,limit:<|"|>2<|"|>}', ("orders", {"zip": "0150", "limit": 2})),
    ],
)
def test_a_slip_is_forgiven(profile, text, call):
    assert hear(text, profile=profile, tools=MORE_TOOLS) == Heard(calls=[call], repairs="text_tool_call")


@pytest.mark.parametrize(
    ("profile", "text", "finish"),
    [
        ("glm", GLM_PATH, "length"),
        ("glm", f"{GLM_PATH}<arg_key>text</arg_key><arg_value>The first half", "stop"),
        ("glm", f"{GLM_PATH}<arg_key>text</arg_key><arg_value>End with </tool_call> and", "stop"),
        ("glm", "<tool_call>wx<arg_key>days</arg_key><arg_value>3</arg_value>", "stop"),
        ("glm", "It begins <tool_call>now", "stop"),
        ("llama-4", '[wx(city=f"{town}")]', "stop"),
        ("llama-4", "[wx(city=town)]", "stop"),
        ("llama-4", 'wx(city="Oslo")', "stop"),
        ("chatml", JSON_CALL.replace('"', "'"), "stop"),
    ],
)
def test_a_call_that_may_be_unfinished_or_unmeant_stays_text(profile, text, finish):
    assert hear(text, profile=profile, tools=TOOLS, finish=finish) == Heard(text, finish=finish)


@pytest.mark.parametrize("value", ["Use <parameter=colour> here", "Use <parameter=append> here", "a<parameter=path>b"])
def test_a_tag_in_a_value_is_data_unless_it_begins_a_missing_argument(value):
    text = f"<function=write><parameter=text>{value}</parameter><parameter=path>p</parameter></function>"
    assert hear(text, profile="qwen3.5", tools=TOOLS).calls == [("write", {"text": value, "path": "p"})]


def test_a_tag_that_is_data_begins_no_further_argument():
    value = "Use <parameter=append> and <parameter=path>b"
    text = f"<function=write><parameter=text>{value}</parameter></function>"
    assert hear(text, profile="qwen3.5", tools=TOOLS).calls == [("write", {"text": value})]


class TestUnclosedReasoning:
    @pytest.mark.parametrize("ending", ["", "\n", "<|im_end|>"])
    def test_calls_that_end_the_reply_count(self, ending):
        heard = hear(f"<think>Hm.\n{CALL}\n{NOW_CALL}{ending}", tools=TOOLS)
        assert (heard.content, heard.reasoning, heard.calls) == ("", "Hm.", [OSLO, NOW])

    @pytest.mark.parametrize(
        ("thought", "finish"), [(f"{CALL} No.", "stop"), (CALL, "length"), (f"```\n{CALL}", "stop")]
    )
    def test_any_others_are_only_considered(self, thought, finish):
        assert hear(f"<think>{thought}", tools=TOOLS, finish=finish) == Heard("", thought, [], finish, "reasoning_tags")

    def test_markup_that_never_closes_does_not_hide_the_closer(self):
        heard = hear("<think><function=wx><parameter=city></think>Hi.", tools=TOOLS)
        assert heard == Heard("Hi.", "<function=wx><parameter=city>", repairs="reasoning_tags")


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize(("text", "reasoning"), [("</think>Hi.", ""), ("<think>a</think>\n</think>\nHi.", "a")])
def test_a_spare_closer_is_dropped(text, reasoning, opened):
    assert hear(text, opened=opened) == Heard("Hi.", reasoning, repairs="reasoning_tags")


@pytest.mark.parametrize(
    ("before", "after", "left"), [(" ", "\n", " "), ("", "\n\n", "\n\n"), ("", "", "\n"), ("", f" {NOW_CALL}\n", " ")]
)
def test_a_call_between_two_texts_leaves_whitespace(before, after, left):
    assert hear(f"One.{before}{CALL}{after}Two.", tools=TOOLS).content == f"One.{left}Two."


def test_a_section_marker_goes_wherever_it_stands_outside_code():
    text = "One.<|close|>response<|sep|><|open|>response<|sep|>Two `<|close|>message<|sep|>`<|close|>message<|sep|>"
    assert hear(text, profile="kimi-k3") == Heard("One.\nTwo `<|close|>message<|sep|>`", repairs="role_header")


class TestInlineCode:
    @pytest.mark.parametrize("text", [f"See `step 4:\n{CALL}` there.", f"See ``a\n{CALL}\n{CALL}\nb`` there."])
    def test_may_span_lines_round_a_call(self, text):
        assert hear(text, tools=TOOLS) == Heard(text)

    @pytest.mark.parametrize(
        "text", [f"It`s\n\n{CALL} `", f"It`s\n{CALL}\n\n`", f"It`s\n{CALL} ``a``", f"`a\nb`\n{CALL} `c`"]
    )
    def test_but_only_if_it_closes_in_the_same_paragraph(self, text):
        assert hear(text, tools=TOOLS).calls == [OSLO]


def parsed(name, arguments, tools=MORE_TOOLS, **setup):
    return hear(CallDelta(0, 0, "a", name, arguments), split_calls=True, finish="tool_calls", tools=tools, **setup)


class TestParsedCalls:
    @pytest.mark.parametrize("name", ["Get-Time", "get_time", "functions.GET_TIME"])
    def test_a_name_is_matched_but_for_case_and_separators(self, name):
        assert parsed(name, "{}", [tool("get-time")]) == Heard(calls=[("get-time", {})], repairs="call_name")

    @pytest.mark.parametrize("name", ["Reset", "preset"])
    def test_one_that_fits_two_tools_or_none_stays(self, name):
        assert parsed(name, "{}", [tool("reset"), tool("RESET")]) == Heard(calls=[(name, {})])

    def test_raw_control_characters_are_escaped(self):
        heard = parsed("write", '{\n\t"text": "a\\\\\n\tb\x1b"\n}')
        assert heard == Heard(calls=[("write", {"text": "a\\\n\tb\x1b"})], repairs="call_arguments")

    def test_those_between_values_stay(self):
        laid_out = '{\n\t"path": "C:\\\\",\n\t"text": "\\""\n}'
        heard = parsed("write", laid_out)
        assert ("".join(delta.arguments for delta in heard.deltas), heard.repairs) == (laid_out, "")

    def test_a_string_becomes_the_declared_list(self):
        heard = parsed("orders", '{"zip": "[1]", "tags": "[\\"a\\"]", "filter": {"ids": "[2]"}}')
        wanted = {"zip": "[1]", "tags": ["a"], "filter": {"ids": [2]}}
        assert heard == Heard(calls=[("orders", wanted)], repairs="call_arguments")

    def test_so_does_one_in_a_call_in_the_text(self):
        heard = hear('<tool_call>{"name": "orders", "arguments": {"tags": "[1]"}}', tools=MORE_TOOLS)
        assert heard == Heard(calls=[("orders", {"tags": [1]})], repairs="call_arguments text_tool_call")

    @pytest.mark.parametrize("value", ["late", "{}", "[1"])
    def test_one_that_spells_no_list_stays(self, value):
        assert parsed("orders", f'{{"tags": "{value}"}}') == Heard(calls=[("orders", {"tags": value})])

    def test_it_can_be_observed(self):
        heard = parsed("orders", '{"tags": "[1]"}', modes={"call_arguments": "observe"})
        assert heard == Heard(calls=[("orders", {"tags": "[1]"})], observed="call_arguments")
