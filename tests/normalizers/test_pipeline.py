"""Roles, finish reasons, usage, choices, and whether a reply is whole."""

import base64
import struct
import tracemalloc

import pytest

from normalizers.errors import GatewayError, broken
from normalizers.events import (
    CallDelta,
    End,
    Extra,
    Failure,
    Finish,
    Logprobs,
    Reasoning,
    Refusal,
    Seal,
    Start,
    Text,
    Usage,
)
from normalizers.repairs import Repair, Repairs
from normalizers.reply.embeddings import fit_vectors
from normalizers.request.kinds import EmbeddingRequest
from tests.normalizers.replies import NOW, Heard, hear, run, stages

NATIVE = CallDelta(0, 0, "a", "now", "{}")
HI, STOP = Text(0, "Hi."), Finish(0, "stop")


def test_the_role_comes_once_and_first():
    assert run([HI, STOP]) == Heard("Hi.", repairs="role")
    assert hear("H", Start(0), "i.") == Heard("Hi.", repairs="role")
    assert hear("Hi.") == Heard("Hi.")


@pytest.mark.parametrize("mode", ["observe", "off"])
def test_roles_can_be_left_alone(mode):
    assert run([HI, STOP], modes={"role": mode}).events[0] == HI
    assert hear("Hi.", Start(0), modes={"role": mode}).events[:3] == [Start(0), HI, Start(0)]


@pytest.mark.parametrize(
    ("steps", "given", "reason"),
    [
        ([NATIVE], "stop", "tool_calls"),
        (["Hi."], "tool_calls", "stop"),
        (["Hi."], None, "stop"),
        ([NATIVE], None, "tool_calls"),
        (["Hi."], Finish(0, "stop", "eos_token"), "stop"),
        (["Hi.", STOP], "stop", "stop"),
        (["H", STOP, "i."], "length", "length"),
        (["Hi.", Finish(0, "content_filter")], "stop", "content_filter"),
        ([NATIVE, Finish(0, "tool_calls")], "stop", "tool_calls"),
    ],
)
def test_there_is_one_finish_reason_and_it_is_true(steps, given, reason):
    heard = hear(*steps, finish=given)
    assert (heard.finish, heard.repairs) == (reason, "finish_reason")


@pytest.mark.parametrize("reason", ["length", "content_filter", "tool_calls"])
def test_a_right_finish_reason_stays(reason):
    assert hear(NATIVE, Usage(3, 7), finish=reason, max_tokens=7) == Heard(calls=[NOW], finish=reason)


def test_the_backends_own_word_and_stop_reason_are_kept():
    given = Finish(0, "stop", "stop_sequence", "END")
    assert hear("Hi.", finish=given, stop="END").events[-1] == given


@pytest.mark.parametrize("mode", ["observe", "off"])
def test_a_finish_reason_can_be_left_alone(mode):
    assert hear("Hi.", finish=Finish(0, "stop", "eos_token"), modes={"finish_reason": mode}).finish == "eos_token"


THOUGHT = {"completion_tokens_details": {"reasoning_tokens": 10}}


@pytest.mark.parametrize(
    ("given", "usage", "repairs"),
    [
        ([Usage(5, 2, 7)], Usage(5, 2, 7), ""),
        ([Usage(5, 2)], Usage(5, 2, 7), ""),
        ([Usage(5, 12, 17, THOUGHT)], Usage(5, 12, 17, THOUGHT), ""),
        ([Usage(0, 0)], None, ""),
        ([Usage(5, 1, 6), Usage(5, 2, 7)], Usage(5, 2, 7), "usage"),
        ([Usage(5, 0), Usage(0, 2), Usage(0, 0)], Usage(5, 2, 7), "usage"),
        ([Usage(5, 2, 99)], Usage(5, 2, 7), "usage"),
        ([Usage(5, 0, 7)], Usage(5, 2, 7), "usage"),
        ([Usage(0, 2, 7)], Usage(5, 2, 7), "usage"),
        ([Usage(5, 2, 17, THOUGHT)], Usage(5, 12, 17, THOUGHT), "usage"),
    ],
)
def test_usage_is_the_last_word_and_adds_up(given, usage, repairs):
    heard = hear("Hi.", *given)
    assert (heard.usage, heard.repairs) == (usage, repairs)


def test_running_counts_that_take_in_more_prompts_are_no_fault():
    heard = hear("Hi.", Usage(3, 1), Usage(7, 2), Usage(7, 2, 9))
    assert (heard.usage, "usage" in heard.repairs) == (Usage(7, 2, 9), False)


@pytest.mark.parametrize("mode", ["observe", "off"])
def test_usage_can_be_left_alone(mode):
    assert hear("Hi.", Usage(5, 2, 99), modes={"usage": mode}).usage == Usage(5, 2, 99)


def test_each_choice_has_its_own_state():
    events = [Start(0), Start(1), Text(0, "a E"), Text(1, "b N"), Text(0, "ND x"), Text(1, "D"), Finish(1, "length")]
    heard = run([*events, Usage(5, 9)], n=2, stop="END")
    assert (heard.content, heard.finish, heard.usage) == ("a ", "stop", Usage(5, 9, 14))
    assert heard.events[-1] == Finish(1, "length", "length")
    assert "".join(event.text for event in heard.events if isinstance(event, Text) and event.choice) == "b ND"


def test_the_backend_is_needed_until_every_choice_is_cut():
    pipeline, _ = stages(n=2, stop="END")
    pipeline.feed([Text(0, "END")])
    assert not pipeline.cut
    pipeline.feed([Text(1, "END"), Failure(broken("it was cancelled"))])
    assert (pipeline.cut, pipeline.failure) == (True, None)


@pytest.mark.parametrize(
    ("events", "n"),
    [
        ([], 1),
        ([Start(0), End()], 1),
        ([Start(0), HI], 1),
        ([HI, STOP, HI], 1),
        ([HI, STOP, Reasoning(0, "More")], 1),
        ([HI, STOP], 2),
        ([HI, Failure(broken("it fell over")), STOP], 1),
        ([Text(-1, "Hi."), End()], 2),
    ],
)
def test_a_broken_reply_never_passes_as_whole(events, n):
    with pytest.raises(GatewayError, match="broken"):
        run(events, n=n)


def test_nothing_leaves_before_content_or_after_the_end():
    pipeline, _ = stages()
    assert pipeline.feed([Start(0), Extra(0, "reply", {"a": 1})]) == []
    assert pipeline.feed([HI, End(), HI]) == [Start(0), Extra(0, "reply", {"a": 1}), HI]


def test_what_is_not_text_passes_by():
    passing = [Logprobs(0, {"content": []}), Extra(0, "message", {"annotations": []}), Refusal(0, "No.")]
    assert hear(Seal(0, {"a": 1}), *passing).events[1:-1] == [*passing, Seal(0, {"a": 1})]


class TestEmbeddings:
    NUMBERS = [0.5, -2.0]  # noqa: RUF012
    PACKED = base64.b64encode(struct.pack("<2f", *NUMBERS)).decode()

    def fit(self, vector, mode="on", **body):
        repairs = Repairs({Repair.EMBEDDING_FORMAT: mode})
        return *fit_vectors(EmbeddingRequest({"input": "a", **body}), [vector], repairs), repairs.made

    def test_come_in_the_format_asked_for(self):
        assert self.fit(self.NUMBERS, encoding_format="base64") == (self.PACKED, ["embedding_format"])
        assert self.fit(self.PACKED) == (self.NUMBERS, ["embedding_format"])

    def test_are_otherwise_left_alone(self):
        assert self.fit(self.PACKED, encoding_format="base64", dimensions=2) == (self.PACKED, [])
        assert self.fit(self.PACKED, "observe") == self.fit(self.PACKED, "off") == (self.PACKED, [])

    @pytest.mark.parametrize("vector", [[], [None], [[1.0]], [float("nan")], [1e39], "!", "AAA=", None])
    def test_must_be_finite_numbers(self, vector):
        with pytest.raises(GatewayError, match="finite numbers"):
            self.fit(vector)

    def test_must_match_the_request(self):
        with pytest.raises(GatewayError, match="`dimensions` of 3"):
            self.fit(self.NUMBERS, dimensions=3)
        with pytest.raises(GatewayError, match="1 embeddings for 2 inputs"):
            self.fit(self.NUMBERS, input=["a", "b"])


def test_text_that_has_been_passed_on_is_kept_only_once():
    pipeline, _ = stages(modes={"runaway": "off"})
    size, pieces = 100_000, 100
    tracemalloc.start()
    try:
        for _ in range(pieces):
            assert pipeline.feed([Text(0, "x" * size)])
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 1.5 * size * pieces
