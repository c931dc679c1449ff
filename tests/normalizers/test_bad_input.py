"""Hostile or degenerate replies come out as they were, for work that is linear in their size."""

from functools import partial

import pytest

from normalizers.dialects import cursor
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Start, Text
from normalizers.reply import scanner
from normalizers.reply.arguments import Arguments
from normalizers.reply.calls import MAX_CALLS
from normalizers.reply.scanner import Scanner
from tests.normalizers import replies
from tests.normalizers.replies import CALL, OSLO, TOOLS, Heard, framed, stages

run = partial(replies.run, modes={"runaway": "off"})  # It would end most of these early.

OPEN_CALL = '<tool_call>{"name": "wx", "arguments": {"a": '
OPEN_VALUE = "<function=write><parameter=text>"

# A profile, a beginning, and what repeats after it.
FLOODS = [
    ("generic", "", "<tool_call>"),
    ("generic", "", '<tool_call>{"'),
    ("generic", "", OPEN_VALUE),
    ("generic", "a", "<"),
    ("generic", "", " "),
    ("generic", "a", "\n"),
    ("generic", "<tool_call>", " "),
    ("generic", "", "`"),
    ("chatml", "```\n", "<|im_end|>"),
    ("chatml", OPEN_CALL + '"', "x"),
    ("chatml", OPEN_CALL, "["),
    ("chatml", OPEN_CALL + "[", "[],"),
    ("chatml", OPEN_VALUE, "</parameter>x"),
    ("chatml", "<function=write>", "<parameter=k>v</parameter>"),
    ("mistral", "a", "</s>"),
    ("mistral", "", "[TOOL_CALLS]"),
    ("llama-4", "[wx(a=", "["),
    ("llama-4", "[wx(a=[", "1,"),
    ("gpt-oss", "", "commentary "),
    ("minimax-m3", ']<]minimax[>[<invoke name="wx">', "]<]minimax[>[<a>"),
]


def chunked(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize(("profile", "beginning", "unit"), FLOODS)
def test_a_flood_comes_out_as_it_was(profile, beginning, unit, monkeypatch):
    text, scanned, scan = beginning + unit * (20_000 // len(unit)) + ".", [], Scanner._scan
    assert run(framed([text]), profile=profile, tools=TOOLS) == Heard(text)
    monkeypatch.setattr(Scanner, "_scan", lambda self, piece: (scanned.append(len(piece)), scan(self, piece)))
    assert run(framed(chunked(text, 16)), profile=profile, tools=TOOLS) == Heard(text)
    assert 0 < sum(scanned) < 8 * len(text)


def test_ten_megabytes_of_openers_are_not_each_tried(monkeypatch):
    text, tried, lift = "<tool_call>" * 1_000_000, [], Scanner._lift
    monkeypatch.setattr(Scanner, "_lift", lambda self, dialects: tried.append(1) or lift(self, dialects))
    assert run(framed([text]), tools=TOOLS) == Heard(text)
    assert len(tried) < 20_000


@pytest.mark.parametrize(
    ("profile", "beginning", "unit"),
    [("chatml", "<think>", OPEN_VALUE), ("glm", "", "<tool_call>wx<arg_key>city</arg_key><arg_value>a</tool_call>")],
)
@pytest.mark.slow
def test_markup_that_is_searched_to_the_end_is_not_searched_often(profile, beginning, unit, monkeypatch):
    searched, exhausted = [], cursor.Cursor.exhausted
    monkeypatch.setattr(cursor.Cursor, "exhausted", lambda self: searched.append(1) or exhausted(self))
    run(framed([beginning + unit * 5000]), profile=profile, tools=TOOLS)
    assert len(searched) < 300


def test_costly_markup_is_read_only_so_far(monkeypatch):
    monkeypatch.setattr(cursor, "MAX_READS", 500)
    monkeypatch.setattr(scanner, "MAX_WORK", 2000)
    costly = f"<|python_tag|>[wx(a=[{'1,' * 500}])]\n"
    for size in (16, 10_000):
        once, often = (run(framed(chunked(costly * n + CALL, size)), profile="llama-3", tools=TOOLS) for n in (1, 5))
        assert (once.content, once.calls) == (costly.rstrip(), [OSLO])
        assert often == Heard(costly * 5 + CALL)


@pytest.mark.parametrize("beginning", [OPEN_CALL + '"', OPEN_VALUE, "<tool_call>"])
def test_markup_that_never_closes_is_not_held_for_ever(beginning, monkeypatch):
    monkeypatch.setattr(cursor, "MAX_MARKUP", 4096)
    pipeline, _ = stages(tools=TOOLS)
    events = pipeline.feed([Start(0), Text(0, beginning), *[Text(0, " " * 64)] * 200])
    assert sum(len(event.text) for event in events[1:]) > 64 * 200 - 2048


def test_a_call_is_found_after_markup_that_was_too_long(monkeypatch):
    monkeypatch.setattr(cursor, "MAX_MARKUP", 4096)
    long = OPEN_CALL + f'"{"x" * 5000}"}}}}</tool_call>'
    for size in (7, 4096, 10_000):
        assert run(framed(chunked(long + CALL, size)), tools=TOOLS) == Heard(long, "", [OSLO], "", "text_tool_call")


@pytest.mark.parametrize(
    ("profile", "form"),
    [
        ("chatml", OPEN_CALL + "DEEP}}</tool_call>"),
        ("chatml", '<tool_call>{"name": "wx", "arguments": "{\\"a\\": DEEP}"}</tool_call>'),
        ("llama-4", "[wx(a=DEEP)]"),
        ("gemma-4", "<|tool_call>call:wx{a:DEEP}<tool_call|>"),
    ],
)
def test_deeply_nested_arguments_are_text(profile, form):
    assert run(framed([form.replace("DEEP", "[" * 40 + "]" * 40)]), profile=profile, tools=TOOLS).calls
    for depth in (100, 950, 100_000):
        text = form.replace("DEEP", "[" * depth + "]" * depth)
        assert run(framed([text]), profile=profile, tools=TOOLS) == Heard(text)


def test_the_servers_deeply_nested_arguments_pass_as_they_are():
    deep = '{"a":' + "[" * 100_000 + "]" * 100_000 + "}"
    heard = run(framed([CallDelta(0, 0, "a", "wx", deep)], "tool_calls"), tools=TOOLS)
    assert (heard.calls, heard.finish) == ([("wx", deep)], "length")


def test_arguments_in_tiny_fragments_are_not_joined_each_time(monkeypatch):
    given, joined, text = f'{{"text":"{"x" * 20_000}"}}', [], Arguments.text.fget
    monkeypatch.setattr(Arguments, "text", property(lambda self: joined.append(self.length) or text(self)))
    heard = run(framed([CallDelta(0, 0, "a", "write", char) for char in given], "tool_calls"), tools=TOOLS)
    assert heard.calls == [("write", {"text": "x" * 20_000})]
    assert sum(joined) < 8 * len(given)


def test_endless_calls_and_names_break_the_reply():
    with pytest.raises(GatewayError, match=f"more than {MAX_CALLS} tool calls"):
        run(framed([CALL * (MAX_CALLS + 1)]), tools=TOOLS)
    with pytest.raises(GatewayError, match="name is longer"):
        run(framed([CallDelta(0, 0, "a", "x"), *[CallDelta(0, 0, "", "y")] * 2000]), tools=TOOLS)
