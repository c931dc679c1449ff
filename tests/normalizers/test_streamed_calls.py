"""With `stream_text_calls`, a call in the text begins once its marker and an offered name are read."""

import json

import pytest

from normalizers.dialects.catalog import DIALECTS
from normalizers.dialects.grammar import Call
from normalizers.events import CallDelta, Start, Text
from normalizers.reply.scanner import Scanner
from tests.normalizers.replies import CALL, OSLO, TOOLS, Heard, framed, hear, run, stages

LINE = 'print("é", {}) \\ <b>\n'
STREAMING = {"profile": "generic", "tools": TOOLS, "streams_calls": True}


def writing(dialect, lines):
    arguments = {"path": "a.py", "append": True, "text": "".join(map(LINE.format, range(lines)))}
    return DIALECTS[dialect].write([Call("write", arguments)]), arguments


def chunked(text, size=4):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize("dialect", ["hermes", "mistral", "qwen_xml", "glm", "deepseek_v4", "gemma_4", "lfm2"])
def test_a_large_file_arrives_as_it_is_written(dialect):
    text, arguments = writing(dialect, 100)
    pipeline, _ = stages(**STREAMING)
    events = pipeline.feed([Start(0), *(Text(0, piece) for piece in chunked(text[: len(text) // 2]))])
    early = [event for event in events if isinstance(event, CallDelta)]
    whole, sent = json.dumps(arguments, ensure_ascii=False), "".join(delta.arguments for delta in early)
    assert early[0].name == "write"
    assert whole.startswith(sent)
    assert len(sent) > 0.4 * len(whole)
    assert run(framed(chunked(text)), **STREAMING) == Heard(calls=[("write", arguments)], repairs="text_tool_call")


@pytest.mark.parametrize("dialect", ["hermes", "qwen_xml", "gemma_4", "lfm2"])
def test_the_result_is_the_same_at_any_split(dialect):
    text, arguments = writing(dialect, 1)
    assert hear(f"So.\n{text}", **STREAMING) == Heard("So.", calls=[("write", arguments)], repairs="text_tool_call")


def test_an_argument_that_a_value_has_swallowed_is_not_sent_as_part_of_it():
    text = "<function=write><parameter=text>a<parameter=append>true</parameter><parameter=path>p</parameter></function>"
    assert hear(text, **STREAMING).calls == [("write", {"text": "a", "append": True, "path": "p"})]


def test_a_draft_that_is_no_call_does_not_end_the_markup():
    text = '<|python_tag|>{"name": "now", "parameters": {}}; {"name": "wx", "with": {"city": "Oslo"}}'
    heard = hear(text, **STREAMING)
    assert (heard.content, heard.finish) == ("", "length")


def test_without_the_setting_nothing_comes_early():
    pipeline, _ = stages(tools=TOOLS)
    assert pipeline.feed([Start(0), Text(0, writing("hermes", 100)[0][:-30])]) == []


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('<tool_call>{"name": "wx", "arguments": {"city": "Os', '{"city": "Os'),
        ('<tool_call>{"name": "wx", "arguments": {"city": Oslo}}', "{"),
        ('<tool_call>{"name": "now", "arguments": {}} is wrong', "{"),
        ("<function=write><parameter=path>a</parameter><parameter=text>", '{"path": "a'),
    ],
)
def test_one_that_then_fails_to_parse_ends_as_a_cut_off_call(text, arguments):
    heard = hear(text, **STREAMING)
    assert ([sent for _, sent in heard.calls], heard.finish) == ([arguments], "length")


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "rm", "arguments": {"a": 1}}</tool_call>',
        '{"name": "wx", "arguments": {"city": "Oslo"}} is the form.',
        f"`{CALL}`",
        f"See `a\n{CALL}`.",
    ],
)
def test_a_lookalike_begins_no_call(text):
    assert hear(text, **STREAMING) == Heard(text)


def test_one_in_reasoning_waits_for_the_end():
    assert hear(f"<think>{CALL} No.</think>Hi.", **STREAMING).calls == []
    assert hear(f"<think>{CALL}", **STREAMING).calls == [OSLO]


def test_the_work_grows_in_step_with_the_file(monkeypatch):
    (text, _), scanned, scan = writing("hermes", 2000), [], Scanner._scan
    monkeypatch.setattr(Scanner, "_scan", lambda self, piece: (scanned.append(len(piece)), scan(self, piece)))
    assert run(framed(chunked(text)), **STREAMING).finish == "tool_calls"
    assert sum(scanned) < 140 * len(text)
