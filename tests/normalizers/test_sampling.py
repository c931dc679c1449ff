"""The stages respect what a server's own sampling parameters mean, and characters reach the client whole."""

import pytest

from normalizers.events import CallDelta, Extra, Logprobs, Reasoning, Refusal, Text
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Repairs
from normalizers.request.kinds import ChatRequest
from normalizers.request.plan import DeploymentTraits, plan
from tests.normalizers.replies import TOOLS, Heard, framed, hear, run

FRANCE = "The capital of France is Paris."


def sent(**body):
    request = ChatRequest({"messages": [{"role": "user", "content": "Hi."}], **body})
    return plan(request, DeploymentTraits(PROFILES["qwen3"]), Repairs({}))[0].body


class TestGrammar:
    @pytest.mark.parametrize(
        "grammar",
        [
            {"structured_outputs": {"choice": ["Paris", "Rome"]}},
            {"structured_outputs": {"regex": "[A-Z][a-z]+"}},
            {"structured_outputs": {"grammar": 'root ::= "Paris"'}},
            {"guided_choice": ["Paris"]},
            {"grammar": 'root ::= "Paris"'},
        ],
    )
    def test_leaves_no_room_for_reasoning(self, grammar):
        assert hear("Paris", opened=True, **grammar) == Heard("Paris")

    @pytest.mark.parametrize("grammar", [{"regex": ".*</think>(Paris|Rome)"}, {"structural_tag": "{}"}, {"json": None}])
    def test_unless_it_makes_room(self, grammar):
        heard = hear("Hm.</think>Paris", opened=True, structured_outputs=grammar)
        assert heard == Heard("Paris", "Hm.", repairs="reasoning_tags")

    @pytest.mark.parametrize("text", ['{"a": "<|im_end|>"}', '{"name": "now", "arguments": {}}', "42"])
    def test_json_under_it_is_the_answer(self, text):
        assert hear(text, opened=True, tools=TOOLS, structured_outputs={"json": {"title": "Any"}}) == Heard(text)

    @pytest.mark.parametrize(("kind", "text"), [("string", '"Paris"'), ("integer", "42")])
    def test_so_is_a_scalar_that_a_format_asks_for(self, kind, text):
        wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": kind}}}
        assert hear(text, opened=True, response_format=wanted) == Heard(text)


class TestMinTokens:
    def test_a_stop_string_within_them_does_not_count(self):
        assert hear(FRANCE, stop="capital", min_tokens=6) == Heard(FRANCE)

    def test_one_after_them_does(self):
        heard = hear(f"{FRANCE} A capital city.", stop="capital", min_tokens=6)
        assert heard == Heard(f"{FRANCE} A ", repairs="stop_string", stop_reason="capital")

    def test_nor_does_the_end_of_the_turn(self):
        heard = hear("a<|im_end|> b c d<|im_end|> e", min_tokens=3)
        assert heard == Heard("a<|im_end|> b c d", repairs="end_of_turn")

    def test_the_server_gets_the_stop_strings_since_it_can_count(self):
        assert "stop" not in sent(stop=["a"])
        assert sent(stop=["a"], min_tokens=6)["stop"] == ["a"]


class TestEndTokens:
    RUN_ON = "Hi.<|im_end|>\n<|im_start|>user\nMore"

    def test_stay_if_the_client_asked_to_go_on_and_to_see_them(self):
        heard = hear(self.RUN_ON, finish="length", ignore_eos=True, skip_special_tokens=False)
        assert heard == Heard(self.RUN_ON, finish="length")

    def test_are_only_stripped_if_it_asked_to_go_on(self):
        heard = hear(self.RUN_ON, finish="length", ignore_eos=True, tools=TOOLS)
        assert heard == Heard("Hi.\nuser\nMore", finish="length", repairs="end_of_turn")

    def test_the_first_stays_if_it_asked_to_see_what_stopped_the_reply(self):
        heard = hear(self.RUN_ON, include_stop_str_in_output=True, skip_special_tokens=False)
        assert heard.content == "Hi.<|im_end|>"


def annotated(tokens, hidden=(), chat=True):
    """One chunk: its ids, its logprobs and its text."""
    every = [token if isinstance(token, bytes) else token.encode() for token in (*tokens, *hidden)]
    entries = [{"token": token.decode(errors="replace"), "bytes": list(token)} for token in every]
    logprobs = {"content": entries, "refusal": None} if chat else {"tokens": [*tokens, *hidden]}
    text = b"".join(every[: len(tokens)]).decode()
    return [Extra(0, "choice", {"token_ids": list(range(len(every)))}), Logprobs(0, logprobs), text]


def counts(heard):
    lists = [e.value.get("content") or e.value.get("tokens") or [] for e in heard.events if isinstance(e, Logprobs)]
    return sum(map(len, lists)), sum(len(e.fields["token_ids"]) for e in heard.events if isinstance(e, Extra))


class TestTokenLists:
    TOKENS = ("<think>", "is", "</think>", "It", " is", " ", "Paris", ",", " it", " is", ".")

    @pytest.mark.parametrize(("stop", "count"), [("is", 5), ("Par", 7), ("Paris,", 8), (".", 11), ("none", 12)])
    def test_end_with_the_token_that_completes_the_stop_string(self, stop, count):
        whole = annotated(self.TOKENS, ["<|im_end|>"])
        streamed = [step for token in self.TOKENS for step in annotated([token])] + annotated([], ["<|im_end|>"])
        for steps in (whole, streamed):
            assert counts(run(framed(steps), stop=stop)) == (count, count)

    def test_end_with_the_end_of_the_turn(self):
        steps = annotated(["a", "<|im_end|>", "\n", "b"], chat=False)
        assert counts(run(framed(steps), prompt="Hi")) == (2, 2)

    def test_a_character_may_be_several_tokens(self):
        steps = annotated([b"\xe4\xbd", b"\xa0", b"\xe5", b"\xa5\xbd", "!"])
        assert counts(run(framed(steps), stop="你")) == (2, 2)

    def test_stay_whole_if_they_do_not_spell_the_text(self):
        *lists, _ = annotated(["token_id:5", "token_id:6"])
        assert counts(run(framed([*lists, "a END b"]), stop="END")) == (2, 2)

    def test_ids_alone_are_cut_by_logprobs_that_the_client_never_sees(self):
        assert sent(stop=["is"], return_token_ids=True)["logprobs"] is True
        heard = run(framed(annotated(self.TOKENS)), profile="qwen3", stop="is", return_token_ids=True)
        assert counts(heard) == (0, 5)


class TestSurrogates:
    @pytest.mark.parametrize("profile", ["chatml", "closed"])
    def test_halves_are_joined_at_any_split(self, profile):
        assert hear("a\ud83d\ude00\ud83d\ude00b", profile=profile) == Heard("a😀😀b")

    @pytest.mark.parametrize("kind", [Text, Reasoning, Refusal])
    def test_no_event_holds_a_half(self, kind):
        assert run(framed([kind(0, "a\ud83d"), kind(0, "\ude00")])).events[1:-1] == [kind(0, "a"), kind(0, "😀")]

    def test_so_are_those_in_arguments(self):
        heard = hear(CallDelta(0, 0, "a", "wx", '{"city": "\ud83d\ude00"}'), split_calls=True, finish="tool_calls")
        assert heard.calls == [("wx", {"city": "😀"})]

    def test_a_stop_string_sees_the_whole_character(self):
        assert hear("a\ud83d\ude00b", stop="😀").content == "a"

    @pytest.mark.parametrize("text", ["a\ud83d", "a\ud83db", "\ude00a"])
    def test_a_half_that_stays_alone_is_not_lost(self, text):
        assert hear(text) == Heard(text)
        assert run(framed([text], None)).content == text
