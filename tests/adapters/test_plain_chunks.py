"""A decoder gives the same events whether or not it takes the short way through plain chunks."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import llamacpp
from adapters.framing import Frames
from adapters.openai import reply
from adapters.vllm.reply import VllmDecoder
from normalizers.errors import broken
from normalizers.events import CallDelta, Failure, Reasoning, Text, Usage
from normalizers.request.kinds import ChatRequest, CompletionRequest

HOLE = "@"
CALL = {"index": 0, "function": {"arguments": HOLE}}


def frame(delta, top=None, **choice):
    return json.dumps({"id": "a", **(top or {}), "choices": [{"index": 0, "delta": delta, **choice}]})


USUAL = {
    "text": frame({"content": HOLE}),
    "second choice": frame({"content": HOLE}, index=1),
    "reasoning": frame({"content": None, "reasoning_content": HOLE}),
    "arguments": frame({"tool_calls": [CALL]}),
    "fingerprint": frame({"content": HOLE}, {"system_fingerprint": "a"}),
    "padding": frame({"content": HOLE}, {"obfuscation": HOLE, "usage": None}, logprobs=None, finish_reason=None),
    "completion": json.dumps({"choices": [{"index": 0, "text": HOLE}]}),
}
ODD = [
    frame({"content": HOLE}, {"system_fingerprint": "b"}),
    frame({"content": HOLE}, {"usage": {"prompt_tokens": 1, "completion_tokens": 1}}),
    frame({"content": "fixed"}, {"meta": {"content": HOLE}}),
    frame({"content": "fixed"}, {"citations": [{"text": HOLE}]}),
    frame({"content": HOLE}, {"citations": [{"text": "fixed"}]}),
    frame({"content": HOLE}, finish_reason="stop"),
    frame({"content": HOLE}, {"object": "error", "service_tier": "a"}),
    frame({"content": HOLE}, {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}),
    frame({"content": HOLE, "reasoning_content": ""}),
    frame({"content": HOLE, "tool_calls": [CALL]}),
    frame({"tool_calls": [CALL, CALL]}),
    json.dumps({"choices": [{"delta": {"content": HOLE}}, {"index": 1, "delta": {"content": "fixed"}}]}),
    frame({"role": "assistant", "content": HOLE}),
    frame({"reasoning": HOLE, "reasoning_content": "fixed"}),
    frame({"reasoning_content": HOLE, "reasoning": "fixed"}),
    frame({"content": [{"type": "text", "text": HOLE}]}),
    frame({"tool_calls": [CALL | {"id": "c"}]}),
    frame({"tool_calls": [CALL | {"more": 1}]}),
    frame({"function_call": {"arguments": HOLE}}),
    json.dumps({"choices": [{"text": HOLE, "delta": {"content": "fixed"}}]}),
]
FILLINGS = [
    '""',
    "null",
    "7",
    '"a", "role": "x"',
    '"a"}, "logprobs": {"b": "c"',
    '"\\ud83d"',
    '"a\\"',
    ' "a" ',
    '"',
    "",
]


def decoded(frames, kind, short_way, together=True):
    request = kind({"stream": short_way})
    decoder = reply.ChunkDecoder(request, Frames(10_000, 100_000), lambda _: broken("it failed"))
    pieces = [f"data: {each}\n\n".encode() for each in frames]
    events = [event for data in ([b"".join(pieces)] if together else pieces) for event in decoder.feed(data)]
    return [event.error.message if isinstance(event, Failure) else event for event in merged(events)]


def merged(events):
    """The short way joins more pieces than the long one."""
    runs = []
    for event in events:
        last = runs[-1] if runs else None
        alike = type(last) is type(event) and isinstance(event, Text | Reasoning | CallDelta)
        if alike and isinstance(event, Text | Reasoning) and last.choice == event.choice:
            last.text += event.text
        elif alike and event == CallDelta(
            last.choice, getattr(last, "index", -1), arguments=getattr(event, "arguments", "")
        ):
            last.arguments += event.arguments
        else:
            runs.append(event)
    return runs


def filled(template, filling):
    return template.replace(f'"{HOLE}"', filling)


STRINGS = st.builds(json.dumps, st.text(max_size=3), ensure_ascii=st.booleans())
RUNS = st.builds(
    lambda template, fillings: [filled(template, filling) for filling in fillings],
    st.sampled_from([*USUAL.values(), *ODD]),
    st.lists(st.one_of(STRINGS, STRINGS, STRINGS, st.sampled_from(FILLINGS)), min_size=1, max_size=5),
)


@pytest.mark.slow
@given(st.lists(RUNS, min_size=1, max_size=4), st.sampled_from([ChatRequest, CompletionRequest]), st.booleans())
def test_any_stream_reads_the_same(runs, kind, together):
    frames = [each for run in runs for each in run]
    assert decoded(frames, kind, short_way=True, together=together) == decoded(
        frames, kind, short_way=False, together=together
    )


@pytest.mark.parametrize("template", [*USUAL.values(), *ODD])
@pytest.mark.parametrize("filling", FILLINGS)
@pytest.mark.parametrize("together", [True, False])
def test_a_frame_that_only_looks_as_if_it_fits_is_read_in_full(template, filling, together):
    frames = [filled(template, each) for each in ('"a"', '"a"', '"a"', '"b"', filling, '"c"')]
    assert decoded(frames, ChatRequest, True, together) == decoded(frames, ChatRequest, False, together)


@pytest.mark.parametrize("template", [*USUAL.values(), *ODD])
@pytest.mark.parametrize("filling", ['"b"', *FILLINGS])
def test_a_burst_of_text_ends_at_the_first_frame_that_holds_anything_else(template, filling):
    run = [filled(USUAL["text"], '"a"')] * 9
    frames = [*run, filled(template, filling), *run]
    assert decoded(frames, ChatRequest, short_way=True) == decoded(frames, ChatRequest, short_way=False)


@pytest.fixture
def parsed(monkeypatch):
    seen = []
    monkeypatch.setattr(reply, "loads_reply", lambda data: seen.append(data) or json.loads(data))
    return seen


@pytest.mark.parametrize("template", USUAL.values(), ids=USUAL)
def test_of_plain_chunks_at_most_the_first_is_parsed_in_full(parsed, template):
    frames = [filled(template, f'" w{number}\\n"') for number in range(100)]
    events = decoded(frames, ChatRequest, short_way=True)
    assert len(parsed) <= 1
    assert events == decoded(frames, ChatRequest, short_way=False)


def test_running_counts_make_one_usage_for_a_read(parsed):
    request = ChatRequest({"stream": True, "stream_options": {"continuous_usage_stats": True}})
    counts = [{"prompt_tokens": 3, "completion_tokens": n, "total_tokens": 3 + n} for n in range(1, 5)]
    data = "".join(f"data: {frame({'content': 'a'}, {'usage': each})}\n\n" for each in counts)
    events = VllmDecoder(request, Frames(10_000, 100_000), broken, has_bypass=False).feed(data.encode())
    assert (events, parsed) == ([Usage(3, 4), Text(0, "aaaa")], [])


def test_a_fragment_that_may_begin_the_arguments_again_keeps_its_bounds():
    fragments = ['{"a":', '"b', 'c"}', '{"a":', '"bc"}']
    decoder = reply.ChunkDecoder(ChatRequest({"stream": True}), Frames(10_000, 100_000), broken)
    data = "".join(f"data: {filled(USUAL['arguments'], json.dumps(each))}\n\n" for each in fragments)
    assert [event.arguments for event in decoder.feed(data.encode())] == ['{"a":', '"bc"}', '{"a":', '"bc"}']


def test_usage_beside_text_is_counted_once():
    request, usage = ChatRequest({"stream": True, "n": 2}), {"usage": {"prompt_tokens": 1, "completion_tokens": 5}}
    decoder = llamacpp.LlamaCpp.decoder_type(request, Frames(10_000, 100_000), broken)
    events = decoder.feed("".join(f"data: {frame({'content': 'a'}, usage, index=n)}\n\n" for n in range(2)).encode())
    assert [event.completion for event in events if isinstance(event, Usage)] == [5, 10]
