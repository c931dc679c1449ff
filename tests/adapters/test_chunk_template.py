"""A decoder gives the same events whether or not it makes templates."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import llamacpp
from adapters.framing import Frames
from adapters.openai import chunk_template, reply
from normalizers.errors import broken
from normalizers.events import Failure, Usage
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
    "completion": json.dumps({"choices": [{"index": 0, "text": HOLE}]}),
}
ODD = [
    frame({"content": HOLE}, {"system_fingerprint": "b"}),
    frame({"content": HOLE}, {"usage": {"prompt_tokens": 1, "completion_tokens": 1}}),
    frame({"content": "fixed"}, {"meta": {"content": HOLE}}),
    frame({"content": "fixed"}, {"citations": [{"text": HOLE}]}),
    frame({"content": HOLE}, {"citations": [{"text": "fixed"}]}),
    frame({"content": HOLE}, finish_reason="stop"),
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


def decoded(frames, kind, templated, together=True):
    request = kind({"stream": templated})
    decoder = reply.ChunkDecoder(request, Frames(10_000, 100_000), lambda _: broken("it failed"))
    pieces = [f"data: {each}\n\n".encode() for each in frames]
    events = [event for data in ([b"".join(pieces)] if together else pieces) for event in decoder.feed(data)]
    return [event.error.message if isinstance(event, Failure) else event for event in events]


def filled(template, filling):
    return template.replace(f'"{HOLE}"', filling)


STRINGS = st.builds(json.dumps, st.text(max_size=3), ensure_ascii=st.booleans())
RUNS = st.builds(
    lambda template, fillings: [filled(template, filling) for filling in fillings],
    st.sampled_from([*USUAL.values(), *ODD]),
    st.lists(st.one_of(STRINGS, STRINGS, STRINGS, st.sampled_from(FILLINGS)), min_size=1, max_size=5),
)


@given(st.lists(RUNS, min_size=1, max_size=4), st.sampled_from([ChatRequest, CompletionRequest]), st.booleans())
def test_any_stream_reads_the_same(runs, kind, together):
    frames = [each for run in runs for each in run]
    assert decoded(frames, kind, templated=True, together=together) == decoded(
        frames, kind, templated=False, together=together
    )


@pytest.mark.parametrize("template", [*USUAL.values(), *ODD])
@pytest.mark.parametrize("filling", FILLINGS)
@pytest.mark.parametrize("together", [True, False])
def test_a_frame_that_only_looks_as_if_it_fits_is_read_in_full(template, filling, together):
    frames = [filled(template, each) for each in ('"a"', '"a"', '"a"', '"b"', filling, '"c"')]
    assert decoded(frames, ChatRequest, True, together) == decoded(frames, ChatRequest, False, together)


@pytest.fixture
def parsed(monkeypatch):
    seen = []
    for module in (reply, chunk_template):
        monkeypatch.setattr(module, "loads", lambda data: seen.append(data) or json.loads(data))
    return seen


@pytest.mark.parametrize("template", USUAL.values(), ids=USUAL)
def test_of_like_chunks_only_the_first_few_are_parsed_in_full(parsed, template):
    frames = [filled(template, f'" w{number}\\n"') for number in range(100)]
    events = decoded(frames, ChatRequest, templated=True)
    assert len(parsed) <= 3
    assert events == decoded(frames, ChatRequest, templated=False)


def test_chunks_that_all_differ_cost_few_tries(parsed):
    decoded(
        [frame({"content": "a"}, {"obfuscation": str(number)}) for number in range(100)], ChatRequest, templated=True
    )
    assert len(parsed) == 107


def test_usage_beside_text_is_counted_once():
    request, usage = ChatRequest({"stream": True, "n": 2}), {"usage": {"prompt_tokens": 1, "completion_tokens": 5}}
    decoder = llamacpp.LlamaCpp.decoder_type(request, Frames(10_000, 100_000), broken)
    events = decoder.feed("".join(f"data: {frame({'content': 'a'}, usage, index=n)}\n\n" for n in range(2)).encode())
    assert [event.completion for event in events if isinstance(event, Usage)] == [5, 10]
