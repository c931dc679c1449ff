"""Repairs to a reply's text. `hear` runs each case at every split, and a result with no `repairs` reported none."""

import pytest

from normalizers.events import CallDelta, Finish, Reasoning, Start, Text
from tests.normalizers.replies import CALL, NOW, OSLO, TOOLS, Heard, framed, hear, run, stages

JSON = {"type": "json_object"}
LLAMA_PROMPT = "<|begin_of_text|>Repeat this."
BARE_CALL = '{"name": "wx", "arguments": {"city": "Oslo"}}'
NATIVE_NOW = CallDelta(0, 0, "a", "now", "{}", whole=True)


def stopped(content, stop, **more):
    return Heard(content, stop_reason=stop, **{"repairs": "stop_string"} | more)


class TestStopString:
    @pytest.mark.parametrize(
        ("text", "stops", "content", "matched"),
        [
            ("one two END three", ["END"], "one two ", "END"),
            ("END", ["END"], "", "END"),
            ("xx abcd yy", ["abcd", "bc"], "xx a", "bc"),
            ("xx abc", ["bc", "abc"], "xx ", "abc"),
            ("aaaab rest", ["aab"], "aa", "aab"),
            ("`END` in code", ["END"], "`", "END"),
            ("\n\nlate", ["\n\n"], "", "\n\n"),
            ("你好。再见", ["。"], "你好", "。"),
        ],
    )
    @pytest.mark.parametrize("offer", [{}, {"tools": TOOLS}, {"profile": "closed"}])
    def test_cuts_at_the_match_that_ends_first(self, text, stops, content, matched, offer):
        assert hear(text, finish="length", stop=stops, **offer) == stopped(content, matched)

    def test_is_kept_on_request(self):
        assert hear("a END b", stop="END", include_stop_str_in_output=True) == stopped("a END", "END")

    def test_is_not_sought_in_reasoning_or_calls(self):
        heard = hear(f"<think>Oslo</think>{CALL}", stop="Oslo", tools=TOOLS)
        assert heard == Heard("", "Oslo", [OSLO], repairs="reasoning_tags text_tool_call")
        assert hear(Reasoning(0, "END"), "Four.", stop="END") == Heard("Four.", "END")

    def test_nothing_after_it_counts_or_is_reported(self):
        assert hear(f"a END {CALL}<|im_end|>", NATIVE_NOW, stop="END", tools=TOOLS) == stopped("a ", "END")

    @pytest.mark.parametrize(
        ("token", "setup"),
        [("<|im_end|>", {}), ("</s>", {"profile": "mistral"}), ("<|eot_id|>", {"prompt": LLAMA_PROMPT})],
    )
    def test_wins_over_a_token_of_the_same_spelling(self, token, setup):
        assert hear(f"a{token}", stop=token, include_stop_str_in_output=True, **setup) == stopped(f"a{token}", token)

    def test_a_false_start_is_released(self):
        assert hear("the EN of ENd EN", stop="END") == Heard("the EN of ENd EN")


class TestStopPrefix:
    STOP = "\nObservation:"

    @pytest.mark.parametrize("offer", [{}, {"tools": TOOLS}])
    def test_most_of_a_stop_string_goes(self, offer):
        assert hear("look\nObserv", stop=self.STOP, **offer) == stopped("look", self.STOP, repairs="stop_prefix")

    @pytest.mark.parametrize(("text", "stop"), [("look\nObser", STOP), ("in 196", "1963"), ("a\n\n\nEN", "\n\n\nEND")])
    def test_a_short_tail_stays(self, text, stop):
        assert hear(text, stop=stop) == Heard(text)

    @pytest.mark.parametrize("finish", [Finish(0, "length"), Finish(0, "stop", natural=True)])
    def test_stays_if_the_backend_ended_for_another_reason(self, finish):
        assert hear("a\nObserv", stop=self.STOP, finish=finish) == Heard("a\nObserv", finish=finish.reason)

    @pytest.mark.parametrize("setup", [{"profile": "closed"}, {"profile": "qwen3"}, {"include_stop_str_in_output": 1}])
    def test_stays_if_the_backend_cannot_have_leaked_it(self, setup):
        assert hear("a\nObserv", stop=self.STOP, **setup) == Heard("a\nObserv")

    def test_stays_before_an_end_token(self):
        assert hear("a\nObserv<|im_end|>", stop=self.STOP) == Heard("a\nObserv", repairs="end_of_turn")


class TestEndOfTurn:
    @pytest.mark.parametrize(
        "content",
        [
            "Four. \n",
            "`a` and ``b`c``",
            "It`s a stray one.\n",
            "```py\ncode\n```",
            "~~~\ncode\n~~~\n",
            "1. Run:\n   ```sh\n   ls\n   ```\n",
            "Type ``` to open a block.\n",
            "```a``` is inline",
            "about ~5 or ~~6~~",
        ],
    )
    def test_cuts_outside_code(self, content):
        assert hear(f"{content}<|im_end|>\nuser\nMore", finish="length") == Heard(content, repairs="end_of_turn")

    @pytest.mark.parametrize(
        "text",
        [
            "Use `<|im_end|>` here.",
            "Use ``a`<|im_end|>`` here.",
            "```\n<|im_end|>\n```",
            "~~~\n```\n<|im_end|>",
            "````md\n```\n<|im_end|>\n```\n````",
            "> ```\n> <|im_end|>\n> ```",
            "Like so: ```jinja\n<|im_end|>\n```",
            "```\r\n<|im_end|>\r\n```",
            "It ends in <|im_en",
            "Llama has <|eot_id|> instead.",
        ],
    )
    def test_leaves_a_lookalike(self, text):
        assert hear(text) == Heard(text)

    @pytest.mark.parametrize("value", ['{"a": "\\"<|im_end|>`"}', '["<|im_end|>"]', '"<|im_end|>"'])
    def test_counts_only_after_a_requested_json_value(self, value):
        assert hear(value, response_format=JSON) == Heard(value)
        assert hear(f"{value}<|im_end|>x", response_format=JSON) == Heard(value, repairs="end_of_turn")

    def test_is_only_stripped_before_any_content(self):
        assert hear(" <|im_end|><|endoftext|> Hi.<|im_end|>x") == Heard("  Hi.", repairs="end_of_turn")
        assert hear("<think>a<|im_end|>b</think>Hi.") == Heard("Hi.", "ab", repairs="end_of_turn reasoning_tags")

    @pytest.mark.parametrize("tail", ["</s>", "</s>\n", "</s></s>", "</s>[INST] More"])
    def test_an_ordinary_word_counts_at_the_very_end(self, tail):
        assert hear(f"Done.{tail}", profile="mistral") == Heard("Done.", repairs="end_of_turn")

    @pytest.mark.parametrize("text", ["<s>old</s> new", "<s><s>old</s></s> new", "<s>a</s> </s>\nb", "</s>Hi"])
    def test_an_ordinary_word_counts_nowhere_else(self, text):
        assert hear(text, profile="mistral") == Heard(text)

    def test_stripping_forges_no_marker(self):
        assert hear("<|im_<|eot_id|>end|>x", prompt=LLAMA_PROMPT) == Heard("<|im_end|>x", repairs="foreign_token")

    def test_calls_of_a_whole_message_outlive_a_token_that_closes_its_text(self):
        assert hear("Sure.<|im_end|>", NATIVE_NOW, tools=TOOLS) == Heard("Sure.", calls=[NOW], repairs="end_of_turn")

    def test_calls_from_an_invented_later_turn_do_not(self):
        message = framed(["Sure.<|im_end|>\nuser\nTime?", NATIVE_NOW])
        assert run(message, tools=TOOLS) == Heard("Sure.", repairs="end_of_turn")


class TestForeignToken:
    def test_is_stripped_and_the_reply_goes_on(self):
        assert hear(". <|end_of_text|>\nMore", prompt=LLAMA_PROMPT) == Heard(". \nMore", repairs="foreign_token")
        assert hear("a</s> b", prompt="<s>[INST] Hi [/INST]") == Heard("a b", repairs="foreign_token")

    def test_nothing_is_foreign_to_an_unknown_model(self):
        assert hear("a</s> b", profile="generic", prompt="<s>[INST] Hi [/INST]") == Heard("a</s> b")

    @pytest.mark.parametrize("prompt", ["Plain text.", "<|im_start|>user\nHi", "What is <|begin_of_text|> for?"])
    def test_needs_a_foreign_prompt(self, prompt):
        assert hear("a <|end_of_text|> b", prompt=prompt) == Heard("a <|end_of_text|> b")

    @pytest.mark.parametrize(
        ("profile", "prompt", "text"),
        [("llama-4", LLAMA_PROMPT, "a <|eot_id|> b"), ("gemma-4", "<bos>Hi", "a <end_of_turn> b")],
    )
    def test_a_shared_first_token_is_not_foreign(self, profile, prompt, text):
        assert hear(text, profile=profile, prompt=prompt) == Heard(text)


class TestRoleHeader:
    @pytest.mark.parametrize(
        ("profile", "header"),
        [
            ("llama-3", "assistant\n\n"),
            ("functionary", "assistant\n"),
            ("functionary", "all\n"),
            ("functionary", "assistant\n>>>all\n"),
            ("generic", "<|im_start|>assistant\n"),
        ],
    )
    def test_goes_with_its_whitespace(self, profile, header):
        assert hear(f"{header}Four.", profile=profile) == Heard("Four.", repairs="role_header")

    def test_goes_before_a_call(self):
        heard = hear("assistant\n", NATIVE_NOW, profile="functionary", finish="tool_calls")
        assert heard == Heard(calls=[NOW], repairs="role_header")

    @pytest.mark.parametrize(
        ("profile", "text"),
        [
            ("llama-3", "assistant"),
            ("llama-3", "assistant\n"),
            ("llama-3", "assistants\nhelp"),
            ("llama-3", " assistant\nhelp"),
            ("llama-3", "Assistant\nhelp"),
            ("llama-3", "all\nof them"),
            ("llama-4", "assistant\nhelp"),
            ("chatml", "assistant\nhelp"),
            ("generic", "assistant\nhelp"),
            ("chatml", "A turn opens with <|im_start|>assistant\n."),
        ],
    )
    def test_leaves_a_lookalike(self, profile, text):
        assert hear(text, profile=profile) == Heard(text)

    def test_only_the_first_goes(self):
        assert hear("assistant\nassistant\nHi", profile="llama-3") == Heard("assistant\nHi", repairs="role_header")


class TestReasoningTags:
    @pytest.mark.parametrize(
        ("text", "reasoning", "content"),
        [
            ("<think>\nHm.\n\nSo.\n</think>\n\nFour. ", "Hm.\n\nSo.", "Four. "),
            ("\n<think>Hm.</think>Four.", "Hm.", "Four."),
            ("<think>\n\n</think>\n\nFour.", "", "Four."),
            ("<think>An open ` or ```\n</think>Four.", "An open ` or ```", "Four."),
            ("<think>a</think><think>b</think>c", "a", "<think>b</think>c"),
        ],
    )
    @pytest.mark.parametrize("opened", [False, True])
    def test_split_the_reply(self, text, reasoning, content, opened):
        assert hear(text, opened=opened) == Heard(content, reasoning, repairs="reasoning_tags")

    def test_the_template_may_have_opened_them(self):
        assert hear("Hm.\n</think>\n\nFour.", opened=True) == Heard("Four.", "Hm.", repairs="reasoning_tags")

    def test_reasoning_may_use_the_whole_budget(self):
        assert hear("<think>Hm</thi", finish="length") == Heard("", "Hm</thi", [], "length", "reasoning_tags")

    def test_come_off_before_json(self):
        heard = hear('<think>{</think>{"a": "<|im_end|>"}', response_format=JSON)
        assert heard == Heard('{"a": "<|im_end|>"}', "{", repairs="reasoning_tags")

    @pytest.mark.parametrize(
        ("text", "setup"),
        [
            ("Models use <think>these</think> tags.", {}),
            ("Hm.</think>Four.", {}),
            ("<thinking>a</thinking>b", {}),
            ("<think>a</think>b", {"prompt": "Hi"}),
            ('{"a": "</think>"}', {"opened": True, "response_format": JSON}),
            ("Four.", {"opened": True, "include_reasoning": False}),
            ("Here is my thought process: add them.", {"profile": "granite-3"}),
            ("analysis shows that it is four.", {"profile": "gpt-oss"}),
        ],
    )
    def test_leave_a_lookalike(self, text, setup):
        assert hear(text, **setup) == Heard(text)

    def test_a_server_that_splits_is_believed(self):
        assert hear(Reasoning(0, "Hm."), "\nFour.", opened=True) == Heard("\nFour.", "Hm.")


class TestCallInText:
    def test_goes_with_its_whitespace(self):
        heard = hear(f" Before.\n\n{CALL}\n\nAfter. ", tools=TOOLS)
        assert heard == Heard(" Before.\n\nAfter. ", calls=[OSLO], repairs="text_tool_call")

    @pytest.mark.parametrize("text", [f"\n{BARE_CALL}\n", f"[{BARE_CALL}]", f'{{"type": "function", {BARE_CALL[1:]}'])
    @pytest.mark.parametrize("profile", ["generic", "mistral", "gpt-oss"])
    def test_bare_json_counts_as_the_whole_reply(self, text, profile):
        assert hear(text, tools=TOOLS, profile=profile) == Heard(calls=[OSLO], repairs="text_tool_call")

    def test_bare_json_may_stand_between_reasoning_and_an_end_token(self):
        heard = hear(f"<think>a</think>{BARE_CALL}<|im_end|>", tools=TOOLS)
        assert heard == Heard("", "a", [OSLO], repairs="end_of_turn reasoning_tags text_tool_call")

    @pytest.mark.parametrize(
        "text",
        [
            '{"name": "Rex", "age": 3}',
            '{"name": "now"}',
            '{"name": "wx", "description": "Weather.", "parameters": {}}',
            '{"name": "wx", "arguments": [1]}',
            f"I will not send {BARE_CALL}",
            f"{BARE_CALL} is what I would send.",
            f"{BARE_CALL}</s> and more",
            f"[{BARE_CALL}, 3]",
            f"```json\n{BARE_CALL}\n```",
            f"Write `{CALL}` to call.",
            f"```\n{CALL}\n```",
            "I would write <tool_call> if I had to. \n",
            '<tool_call>{"name": "rm", "arguments": {}}</tool_call>',
            '<tool_call>{"name": "wx", "arguments": {"city": Oslo}}</tool_call> Sorry.',
            '<tool_call>{"name": "wait", "arguments": {"s": 1e999}}</tool_call>',
            '<tool_call>{"name": "wait", "arguments": "{\\"s\\": NaN}"}</tool_call>',
            '<tool_call>{"name": "now", "arguments": {}} would be wrong here.',
            '<tool_call>{"name": "rm", "arguments": {"a": "<function=now>{}</function>"}}</tool_call>',
            "#include <functional>\nint main() { return 0; }",
            "<function=rm>{}</function>",
            "[1, 2] and [wx] and wx(city)",
        ],
    )
    @pytest.mark.parametrize("profile", ["generic", "llama-3", "mistral"])
    def test_anything_else_is_the_exact_text(self, text, profile):
        assert hear(text, tools=TOOLS, profile=profile) == Heard(text)

    @pytest.mark.parametrize(
        "setup",
        [
            {},
            {"tools": TOOLS, "tool_choice": "none"},
            {
                "tools": TOOLS,
                "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [TOOLS[2]]}},
            },
        ],
    )
    def test_needs_a_tool_that_may_be_called(self, setup):
        assert hear(CALL, **setup) == Heard(CALL)

    def test_bare_json_is_the_answer_under_a_response_format(self):
        assert hear(BARE_CALL, tools=TOOLS, response_format=JSON) == Heard(BARE_CALL)

    def test_is_never_completed(self):
        assert hear(CALL[:-15], finish="length", tools=TOOLS) == Heard(CALL[:-15], finish="length")

    @pytest.mark.parametrize("before", ["<tool_call> is a tag.", '<tool_call>{"name": "rm"}</tool_call>', "a`b"])
    def test_is_found_after_a_miss(self, before):
        assert hear(f"{before}\n{CALL}", tools=TOOLS) == Heard(before, calls=[OSLO], repairs="text_tool_call")

    def test_one_that_is_only_considered_is_no_call(self):
        assert hear(f"<think>{CALL}</think>No.", tools=TOOLS) == Heard("No.", CALL, repairs="reasoning_tags")
        assert hear(Reasoning(0, CALL), tools=TOOLS) == Heard("", CALL)

    @pytest.mark.parametrize("mode", ["observe", "off"])
    def test_nor_is_it_when_reasoning_is_left_in_the_content(self, mode):
        text = f"<think>{CALL}</think>\n{BARE_CALL}"
        heard = hear(text, tools=TOOLS, modes={"reasoning_tags": mode})
        assert (heard.content, heard.calls) == (text, [])

    def test_a_long_one_keeps_its_place_before_a_call_of_the_server(self):
        text = "x" * 400
        heard = hear(
            f'<tool_call>{{"name": "write", "arguments": {{"text": "{text}"}}}}</tool_call>', NATIVE_NOW, tools=TOOLS
        )
        assert heard.calls == [("write", {"text": text}), NOW]


FAULTS = {
    "stop_string": ("a END b", {"stop": "END"}),
    "stop_prefix": ("a\nObserv", {"stop": "\nObserve:"}),
    "end_of_turn": ("<|im_end|> a <|im_end|> b", {}),
    "foreign_token": ("a <|eot_id|> b", {"prompt": LLAMA_PROMPT}),
    "role_header": ("<|im_start|>assistant\n a", {}),
    "reasoning_tags": (" <think>\na\n</think>\n\nb", {}),
    "text_tool_call": (f"a\n{CALL}\n", {"tools": TOOLS}),
}


@pytest.mark.parametrize("repair", FAULTS)
def test_a_repair_that_is_not_on_leaves_the_text(repair):
    text, setup = FAULTS[repair]
    assert hear(text, **setup).repairs == repair
    assert hear(text, modes={repair: "observe"}, **setup) == Heard(text, observed=repair)
    assert hear(text, modes={repair: "off"}, **setup) == Heard(text)


def test_a_closed_model_and_an_echo_get_no_text_repair():
    text = f"<think>a</think>{CALL}<|im_end|> END"
    assert hear(text, profile="closed", tools=TOOLS) == Heard(text)
    assert hear(text, prompt=LLAMA_PROMPT, echo=True, stop="END") == Heard(text)


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("It is", "It is"),
        ("It is ", "It is"),
        ("a < b <|im", "a < b"),
        ("the EN", "the "),
        ('{"answer": ', '{"answer":'),
        ("[1", "[1"),
        ("<tool_call> is it", "<tool_call> is it"),
    ],
)
def test_only_what_may_become_a_marker_is_held_back(text, sent):
    pipeline, _ = stages(tools=TOOLS, stop="END")
    events = pipeline.feed([Start(0), Text(0, text)])
    assert "".join(event.text for event in events[1:]) == sent
