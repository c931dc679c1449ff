"""What vLLM's other versions do, and failures that the real one cannot be made to show. `tests/real` has the rest."""

import pytest

from tests.harness import DONE, HI, WEATHER, answer, chunk, fail, raw, say, sse

NO_PARSER = fail(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
CALL = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
WINDOW = "This model's maximum context length is 4096 tokens. However, you requested "


def template(tokenized=None):
    """One that renders tools."""

    async def tokenize(body):
        names = [tool["function"]["name"] for tool in body.get("tools", [])]
        if names == ["get_weather"] and tokenized:
            return tokenized(body)
        return {"tokens": list(" ".join(["tools:", *names]).encode()), "max_model_len": 100}

    async def detokenize(body):
        return {"prompt": bytes(body["tokens"]).decode()}

    return {"/tokenize": tokenize, "/detokenize": detokenize}


def paths(weir):
    return [seen.path for seen in weir.backend.requests]


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (WINDOW + "4196 tokens (196 in the messages, 4000 in the completion).", 3900),
        (WINDOW + "4000 output tokens and your prompt contains at least 97 input tokens.", 2000),
        (WINDOW + "8096 tokens (4096 in the messages, 4000 in the completion).", 4000),
    ],
)
async def test_a_completion_keeps_a_limit_that_fits(rig, words, limit):
    weir = await rig.weir(fail(400, words), say("a"))
    await weir.post("/v1/completions", prompt="a", max_tokens=4000)
    assert weir.backend.body["max_tokens"] == limit


async def test_the_best_candidate_is_the_likeliest_per_token(rig):
    candidates = {"short": [-0.5], "long": [-0.3, -0.3], "bad": [-2.0]}
    choices = [
        {"index": at, "text": text, "finish_reason": "stop", "logprobs": {"tokens": [text], "token_logprobs": values}}
        for at, (text, values) in enumerate(candidates.items())
    ]
    weir = await rig.weir(answer({"choices": choices}))
    reply = await weir.post("/v1/completions", prompt="a", best_of=3, n=2)
    assert [(each["index"], each["text"], each["logprobs"]) for each in reply.json["choices"]] == [
        (0, "long", None),
        (1, "short", None),
    ]
    assert (weir.backend.body["n"], "best_of" in reply.repairs) == (3, True)


async def test_without_a_parser_the_template_renders_the_tools(rig, stream):
    weir = await rig.weir(NO_PARSER, say(CALL), probes=template())
    reply = await weir.chat(stream=stream, tools=[WEATHER])
    assert (reply.calls, "parser_bypass" in reply.repairs) == ([("get_weather", {"city": "Oslo"})], True)
    assert (bytes(weir.backend.body["prompt"]), weir.backend.body["max_tokens"]) == (b"tools: get_weather", 82)
    assert (await weir.chat()).repairs.count("parser_bypass") == 0
    assert paths(weir) == ["/v1/chat/completions", "/v1/completions", "/v1/chat/completions"]


async def test_a_picture_takes_the_tools_into_the_prompt_for_its_own_request_only(rig):
    weir = await rig.weir(NO_PARSER, say(CALL), probes=template())
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}]
    assert "tool_prompt" in (await weir.chat(tools=[WEATHER], messages=picture)).repairs
    assert "parser_bypass" in (await weir.chat(tools=[WEATHER], messages=HI)).repairs


@pytest.mark.parametrize("setting", [{"probes": template(lambda body: None)}, {"repairs": {"parser_bypass": "off"}}])
async def test_with_no_way_round_the_tools_go_into_the_prompt(rig, setting):
    weir = await rig.weir(NO_PARSER, say(CALL), **{"probes": template()} | setting)
    reply = await weir.chat(tools=[WEATHER])
    assert (len(reply.calls), "tool_prompt" in reply.repairs) == (1, True)


@pytest.mark.parametrize(
    ("tokens", "stop_reason", "probes", "swallowed"),
    [(9, None, template(), True), (1, None, template(), False), (9, "#", template(), False), (9, None, {}, False)],
)
async def test_an_empty_reply_of_many_tokens_was_swallowed(rig, tokens, stop_reason, probes, swallowed):
    finish = {"index": 0, "delta": {}, "finish_reason": "stop", "stop_reason": stop_reason}
    usage = {"prompt_tokens": 5, "completion_tokens": tokens}
    empty = raw(chunk(role="assistant"), sse({"choices": [finish]}), sse({"choices": [], "usage": usage}), DONE)
    weir = await rig.weir(empty, say("{}"), probes=probes)
    assert (await weir.chat(stream=True)).done
    assert ("/v1/completions" in paths(weir)) == swallowed


async def test_a_model_of_no_known_name_is_spared_stop_strings_once_it_has_reasoned(rig, stream):
    weir = await rig.weir(say("Yes. END", reasoning="Is this the END?"), model="mine")
    await weir.chat(stream=stream)
    reply = await weir.chat(stream=stream, stop=["END"])
    assert (reply.message["reasoning_content"], reply.content) == ("Is this the END?", "Yes. ")
    assert "stop" not in weir.backend.body
