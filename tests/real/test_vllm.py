"""The same request, direct and through weir, to a real vLLM. The replies are equal but for the named repairs."""

import json
from dataclasses import dataclass

import pytest

from gateway.commands import doctor
from gateway.config import load
from tests.harness import HI, WEATHER, Client
from tests.real.agent import check_tool_loop

pytestmark = [pytest.mark.real, pytest.mark.slow]

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
JSON = {"Content-Type": "application/json"}
WINDOW = 2048
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
OSLO = [("get_weather", {"city": "Oslo"})]
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
OPEN_THINKING = {"chat_template_kwargs": {"open_thinking": True}}
LIST = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "array"}}}
PAST_CALL = {"id": "a", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Lima"}'}}
HISTORY = [
    *HI,
    {"role": "assistant", "content": None, "tool_calls": [PAST_CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "Rain."},
    *FRANCE,
]


@dataclass
class Pair:
    """One server, and a gateway in front of it."""

    server: Client
    gateway: Client
    model: str

    async def direct(self, **fields):
        return await self._ask(self.server, **fields)

    async def through(self, **fields):
        return await self._ask(self.gateway, **fields)

    async def both(self, **fields):
        return await self.direct(**fields), await self.through(**fields)

    async def _ask(self, client, say=None, **fields):
        """`say` dictates the model's raw output."""
        body = {"model": self.model, "temperature": 0, "max_tokens": 64}
        body |= {} if "prompt" in fields else {"messages": FRANCE}
        body |= {} if say is None else {"vllm_xargs": {"say": say}}
        body |= {"stream_options": {"include_usage": True}} if fields.get("stream") else {}
        return await client.post(COMPLETIONS if "prompt" in fields else CHAT, JSON, **body | fields)


async def pair(rig, server, model, **target):
    backends = {"b": {"type": "vllm", "url": server.url}}
    targets = [{"backend": "b", "model": model} | target]
    gateway = await rig.gateway(backends=backends, models={model: {"targets": targets}})
    return Pair(Client(server.url, gateway.http, None), gateway, model)


@pytest.fixture
async def no_parser(rig, vllm):
    return await pair(rig, vllm, "smollm2")


@pytest.fixture
async def right_parser(rig, vllm_thinker):
    return await pair(rig, vllm_thinker, "thinker", profile="qwen3")


@pytest.fixture
async def wrong_parser(rig, vllm_wrong_parser):
    return await pair(rig, vllm_wrong_parser, "thinker")


@pytest.fixture
async def bypassed(rig, vllm_thinker):
    return await pair(rig, vllm_thinker, "thinker", needs=["bypass_parser"])


def choices(reply):
    return reply.json["choices"] if reply.json else [each for chunk in reply.chunks for each in chunk["choices"]]


def reasoning(reply):
    return (reply.message.get("reasoning_content") or reply.message.get("reasoning") or "").strip()


def summary(reply):
    """All that a client reads, for each choice."""
    assert reply.error is None, reply.error
    texts, tokens, ids, finishes = {}, {}, {}, {}
    for choice in choices(reply):
        index, logprobs = choice["index"], choice.get("logprobs") or {}
        part = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
        texts[index] = texts.get(index, "") + (part.get("content") or "")
        of_chat = [(entry["token"], len(entry["top_logprobs"])) for entry in logprobs.get("content") or ()]
        tokens[index] = tokens.get(index, []) + of_chat + logprobs.get("tokens", [])
        ids[index] = ids.get(index, []) + (choice.get("token_ids") or [])
        finishes[index] = choice["finish_reason"]
    counts = reply.usage["prompt_tokens"], reply.usage["completion_tokens"]
    return texts, tokens, ids, finishes, counts, reasoning(reply), reply.calls


def repairs(log):
    """Of the latest request. A stream's header has only those that were known in time."""
    return set([line for line in log if line["event"] == "request"][-1].get("repairs", ()))


UNTOUCHED = {
    "chat": {"max_tokens": 8},
    "choices": {"n": 2, "max_tokens": 3, "temperature": 1, "seed": 7},
    "batch": {"prompt": ["1, 2,", "a, b,"], "max_tokens": 3},
    "token prompt": {"prompt": [33, 28, 216, 34, 28], "max_tokens": 3, "return_token_ids": True},
    "logprobs": {"max_tokens": 3, "logprobs": True, "top_logprobs": 2},
    "chosen logprobs": {"max_tokens": 3, "logprobs": True, "logprob_token_ids": [504, 3575]},
    "echo": {"prompt": "1, 2,", "max_tokens": 0, "echo": True, "logprobs": 1},
    "stop": NO_THINKING | {"say": "One. Two.", "stop": ["Two"]},
    "stop in the output": NO_THINKING | {"say": "One. Two. Go.", "stop": ["Two"], "include_stop_str_in_output": True},
    "stop after min_tokens": {"say": "The capital of France is Paris.", "stop": ["capital"], "min_tokens": 6},
    "ignore_eos": {"say": "Paris.", "ignore_eos": True, "skip_special_tokens": False, "max_tokens": 6},
    "choice": {"structured_outputs": {"choice": ["Rome", "Oslo"]}},
    "json": {"say": '["Paris"]', "response_format": LIST},
}


@pytest.mark.parametrize("fields", UNTOUCHED.values(), ids=UNTOUCHED)
async def test_a_right_reply_is_the_servers_own(wrong_parser, log, stream, fields):
    direct, through = await wrong_parser.both(stream=stream, **fields)
    assert summary(through) == summary(direct)
    assert repairs(log) <= ({"stop_string"} if "include_stop_str_in_output" in fields else set())


async def test_so_is_a_real_models(no_parser, log, stream):
    direct, through = await no_parser.both(stream=stream, max_tokens=8)
    assert (summary(through), repairs(log)) == (summary(direct), set())
    assert "Paris" in through.content


@pytest.mark.parametrize("say", ["<think>Hm.</think>Paris.", f"<think>Hm.</think>{CALL}"], ids=["answer", "call"])
async def test_a_right_parser_is_left_to_its_work(right_parser, log, stream, say):
    direct, through = await right_parser.both(stream=stream, say=say, tools=[WEATHER])
    assert (summary(through), repairs(log)) == (summary(direct), set())
    assert reasoning(through) == "Hm."


class TestFoundingFaults:
    async def test_another_familys_token_is_stripped(self, wrong_parser, stream):
        asked = {"prompt": "<|begin_of_text|>It is", "say": "<|end_of_text|> Paris."}
        direct, through = await wrong_parser.both(stream=stream, **asked)
        assert (direct.content, through.content) == ("<|end_of_text|> Paris.", " Paris.")

    async def test_a_role_header_is_stripped(self, wrong_parser, stream):
        asked = {"say": "<|im_start|>assistant\nParis.", "skip_special_tokens": False}
        direct, through = await wrong_parser.both(stream=stream, **asked)
        assert (direct.content, through.content) == (asked["say"], "Paris.")

    async def test_a_stop_string_does_not_leak(self, wrong_parser, stream):
        asked = {"say": "Done. Source: assistant\nEOT: true", "stop": ["Source: assistant\nEOT: true"]}
        direct, through = await wrong_parser.both(stream=stream, **asked)
        assert direct.content == through.content == "Done. "

    async def test_beam_search_is_not_streamed(self, wrong_parser):
        direct, through = await wrong_parser.both(prompt="1, 2,", use_beam_search=True, stream=True, max_tokens=2)
        assert (direct.status, through.status, through.error["param"]) == (400, 400, "use_beam_search")

    async def test_a_call_arrives_under_the_wrong_parser(self, wrong_parser, stream):
        direct, through = await wrong_parser.both(stream=stream, say=f"<think>Hm.</think>{CALL}", tools=[WEATHER])
        assert (direct.calls, direct.finish) == ([], "stop")
        assert (reasoning(through), through.content, through.calls) == ("Hm.", "", OSLO)


class TestLimits:
    @pytest.mark.parametrize("limit", [32000, -1])
    async def test_a_completion_with_too_large_a_limit_is_whole(self, right_parser, stream, limit):
        text = "one two three " * 8
        direct, through = await right_parser.both(stream=stream, prompt="Count:", say=text, max_tokens=limit)
        assert (direct.status, through.content, through.finish) == (400, text, "stop")

    @pytest.mark.parametrize("size", [WINDOW, WINDOW + 1])
    @pytest.mark.parametrize("limit", [None, 5, 32000])
    async def test_a_prompt_that_leaves_no_room_is_an_overflow(self, right_parser, stream, size, limit):
        reply = await right_parser.through(stream=stream, prompt=[33] * size, max_tokens=limit)
        assert (reply.status, reply.error["code"]) == (400, "context_length_exceeded")

    async def test_more_stop_strings_than_it_takes(self, wrong_parser, log, stream):
        asked = {"prompt": "Count:", "say": "one two three", "stop": ["a1", "a2", "a3", "a4", " two"]}
        direct, through = await wrong_parser.both(stream=stream, **asked)
        assert (direct.status, through.content) == (400, "one")
        assert repairs(log) == {"stop_withheld", "stop_string"}

    async def test_a_stream_that_weir_cuts_has_the_servers_count(self, right_parser, log):
        say = "<think>Say END.</think>One END" + " more" * 40
        direct = await right_parser.direct(say=say, max_tokens=1)
        through = await right_parser.through(stream=True, stop=["END"], vllm_xargs={"say": say, "pace": 0.02})
        assert (reasoning(through), through.content) == ("Say END.", "One ")
        assert through.usage["prompt_tokens"] == direct.usage["prompt_tokens"]
        assert repairs(log) == {"stop_withheld", "stop_string"}

    async def test_tokens_end_where_weir_cuts(self, right_parser):
        asked = {"say": "<think>Hm.</think>One END two three", "logprobs": True, "return_token_ids": True}
        direct, through = await right_parser.both(stop=["END"], **asked)
        assert summary(through)[:3] == summary(direct)[:3]


class TestFieldsThatItIgnores:
    async def test_a_guided_choice_is_enforced(self, wrong_parser, stream):
        direct, through = await wrong_parser.both(stream=stream, say="Paris.", guided_choice=["Rome", "Oslo"])
        assert direct.content == "Paris."
        assert through.content in ("Rome", "Oslo")

    @pytest.mark.parametrize("kind", [{"prompt": "Once upon"}, {}], ids=["completion", "chat"])
    async def test_best_of_gives_the_likeliest_sample(self, wrong_parser, kind):
        asked = kind | {"max_tokens": 2, "temperature": 2, "seed": 3}
        candidates = choices(await wrong_parser.direct(n=4, logprobs=0 if kind else True, **asked))

        def likelihood(choice):
            logprobs = choice["logprobs"]
            values = logprobs["token_logprobs"] if kind else [entry["logprob"] for entry in logprobs["content"]]
            return sum(values) / len(values)

        best = max(candidates, key=likelihood)
        through = await wrong_parser.through(best_of=4, **asked)
        assert (len(choices(through)), through.content) == (1, best["text"] if kind else best["message"]["content"])

    async def test_best_of_is_the_width_of_a_beam_search(self, wrong_parser):
        asked = {"max_tokens": 3, "use_beam_search": True}
        direct, through = await wrong_parser.direct(n=3, **asked), await wrong_parser.through(best_of=3, **asked)
        assert (len(choices(through)), through.content) == (1, direct.content)


class TestFormats:
    async def test_a_structured_answer_is_not_filed_as_reasoning(self, wrong_parser, stream):
        asked = OPEN_THINKING | {"structured_outputs": {"choice": ["Paris"]}}
        direct, through = await wrong_parser.both(stream=stream, **asked)
        assert direct.content == through.content == "Paris"

    async def test_a_keyword_that_no_grammar_has(self, wrong_parser, log):
        schema = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
        form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
        direct, through = await wrong_parser.both(say='["a"]', response_format=form)
        assert (direct.status, through.content, repairs(log)) == (400, '["a"]', {"format_schema"})

    async def test_a_tool_can_be_called_beside_a_format(self, right_parser, stream):
        asked = NO_THINKING | {"say": CALL, "tools": [WEATHER], "response_format": {"type": "json_object"}}
        direct, through = await right_parser.both(stream=stream, **asked)
        assert (direct.calls, through.calls) == ([], OSLO)

    @pytest.mark.parametrize("form", [{"response_format": {"type": "json_object"}}, {"tools": [WEATHER]}, {}])
    async def test_an_answer_that_the_parser_swallows_arrives(self, wrong_parser, log, form):
        direct, through = await wrong_parser.both(stream=True, say='{"city": "Paris"}', **form)
        assert (direct.content, through.content, repairs(log)) == ("", '{"city": "Paris"}', {"parser_bypass"})

    async def test_half_a_character_in_the_history(self, wrong_parser):
        direct, through = await wrong_parser.both(messages=[{"role": "user", "content": "Hi \ud83d"}], say="Hi.")
        assert (direct.status, through.content) == (400, "Hi.")


class TestWithoutTheParser:
    @pytest.mark.parametrize("switches", [{}, NO_THINKING, OPEN_THINKING])
    async def test_the_prompt_is_the_one_that_the_chat_route_makes(self, bypassed, log, switches):
        asked = switches | {"messages": HISTORY, "tools": [WEATHER], "return_token_ids": True, "max_tokens": 1}
        direct, through = await bypassed.both(**asked)
        assert choices(through)[0]["prompt_token_ids"] == direct.json["prompt_token_ids"]
        assert "parser_bypass" in repairs(log)

    async def test_so_it_is_where_there_is_no_parser(self, no_parser, stream):
        asked = {"messages": HISTORY, "tools": [WEATHER], "return_token_ids": True, "say": CALL}
        direct, through = await no_parser.both(stream=stream, **asked)
        rendered = await no_parser.direct(tool_choice="none", max_tokens=1, **asked)
        assert (direct.status, through.calls, through.finish) == (400, OSLO, "tool_calls")
        ids = [choice["prompt_token_ids"] for choice in choices(through) if choice.get("prompt_token_ids")]
        assert ids == [rendered.json["prompt_token_ids"]]

    async def test_reasoning_that_the_template_opened_is_read(self, bypassed, stream):
        assert reasoning(await bypassed.through(say="Hm.</think>Paris.", **OPEN_THINKING)) == "Hm."
        reply = await bypassed.through(stream=stream, say=f"Hm.</think>{CALL}", tools=[WEATHER], **OPEN_THINKING)
        assert (reasoning(reply), reply.content, reply.calls) == ("Hm.", "", OSLO)

    async def test_a_call_that_the_parser_garbles_is_whole(self, bypassed):
        say = '<tool_call>\n{"arguments": {"city": "Oslo"}, "name": "get_weather"}\n</tool_call>'
        assert (await bypassed.through(stream=True, say=say, tools=[WEATHER], **NO_THINKING)).calls == OSLO

    async def test_a_quoted_call_stays_text(self, bypassed, stream):
        say = f"Like this:\n```\n{CALL}\n```"
        direct, through = await bypassed.both(stream=stream, say=say, tools=[WEATHER], **NO_THINKING)
        assert (direct.calls, through.calls, through.content) == (OSLO, [], say)

    async def test_a_named_tool_is_called(self, no_parser):
        tools = [WEATHER, {"type": "function", "function": {"name": "get_time"}}]
        reply = await no_parser.through(tools=tools, tool_choice=tools[1])
        assert reply.calls == [("get_time", {})]

    async def test_weirs_own_prompt_still_serves(self, rig, vllm_wrong_parser, log, stream):
        prompted = await pair(rig, vllm_wrong_parser, "thinker", needs=["tools_in_prompt"])
        assert (await prompted.through(stream=stream, tools=[WEATHER], say=CALL)).calls == OSLO
        assert repairs(log) == {"tool_prompt", "text_tool_call"}

    async def test_a_long_prompt_is_an_overflow(self, bypassed, stream):
        messages = [{"role": "user", "content": "word " * 3000}]
        reply = await bypassed.through(stream=stream, messages=messages, tools=[WEATHER])
        assert (reply.status, reply.error["code"]) == (400, "context_length_exceeded")


def test_an_agent_calls_a_tool_and_answers_from_its_result(before_vllm):
    check_tool_loop(before_vllm.url, stream=True)


@pytest.mark.parametrize(
    ("name", "spoiled"), [("vllm_thinker", "parser: call"), ("vllm_wrong_parser", "parser: JSON answer")]
)
async def test_the_doctor_sees_what_a_parser_spoils(request, monkeypatch, capsys, log, name, spoiled):
    monkeypatch.setattr(doctor, "CHECKS", doctor.CHECKS[:1])  # With no weights, the others run on for minutes.
    backends = {"b": {"type": "vllm", "url": request.getfixturevalue(name).url}}
    models = {"m": {"targets": [{"backend": "b", "model": "thinker"}]}}
    await doctor.doctor(load.from_data({"backends": backends, "models": models}), ["m"], as_json=True)
    (diagnosis,) = json.loads(capsys.readouterr().out)
    findings = [finding for finding in diagnosis["findings"] if finding["check"].startswith("parser")]
    (broken,) = [finding for finding in findings if finding["verdict"] == "broken"]
    assert (len(findings), broken["check"]) == (2, spoiled)
    assert "bypass_parser" in broken["cure"]
