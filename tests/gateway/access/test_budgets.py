"""No request and no burst takes a key past twice its budget, and one far from it is left alone."""

import asyncio
import json
from io import BytesIO

import pytest
from aiohttp import FormData, web

from normalizers.request.kinds import ChatRequest, CompletionRequest
from normalizers.usage import expected_usage, sequences
from tests.gateway.backends.test_backends import until
from tests.gateway.store.servers import KEY, keys
from tests.harness import DONE, HANG, HI, answer, fail, raw, say, sse

HOSTED = {"kind": "openai", "model": "gpt-4o"}


def budget(tokens):
    return keys(budget={"tokens": tokens, "per": "month"})


class Writer:
    """A model that writes `length` tokens for each choice, unless it is limited or hung up on."""

    def __init__(self, length, word=" abc"):
        self.length, self.word, self.written = length, word, 0

    async def __call__(self, request, body):
        length = min(body.get("max_completion_tokens") or body.get("max_tokens") or self.length, self.length)
        choices, finish = range(body.get("n", 1)), "stop" if length == self.length else "length"
        usage = {"prompt_tokens": 5, "completion_tokens": length * len(choices)}
        if not body.get("stream"):
            await asyncio.sleep(0.2)
            self.written += length * len(choices)
            message = {"role": "assistant", "content": "Words."}
            answers = [{"index": index, "message": message, "finish_reason": finish} for index in choices]
            return web.json_response({"choices": answers, "usage": usage})
        response = web.StreamResponse()
        await response.prepare(request)
        for at in range(length):
            delta = {"content": self.word or str(at * 7919 % 1009 % 10)}
            await response.write(b"".join(sse({"choices": [{"index": index, "delta": delta}]}) for index in choices))
            self.written += len(choices)
            await asyncio.sleep(0.002)
        ends = [{"index": index, "delta": {}, "finish_reason": finish} for index in choices]
        await response.write(sse({"choices": ends, "usage": usage}) + DONE)
        return response


@pytest.mark.slow
@pytest.mark.parametrize(
    ("requests", "fields"), [(1, {"n": 8}), (1, {"max_tokens": 9000}), (10, {}), (10, {"stream": True})]
)
async def test_a_stream_ends_where_the_budget_does(rig, store, requests, fields):
    model = Writer(9000, word="")  # Its tokens are one byte long, so an estimate by size would be far too low.
    weir = await rig.weir(model, store=store, keys=budget(1000))
    replies = await asyncio.gather(*(weir.chat(headers=KEY, **fields) for _ in range(requests)))
    answered = [reply for reply in replies if reply.status == 200]
    assert {reply.finish for reply in answered} == {"length"}
    assert {reply.status for reply in replies} <= {200, 429}
    assert (await weir.chat(headers=KEY)).error["code"] == "insufficient_quota"
    assert weir.service.open_leases == 0
    said = sum(len(reply.content) for reply in answered) * fields.get("n", 1)
    assert 1000 <= said <= 2000


@pytest.mark.parametrize(("requests", "fields"), [(1, {"n": 32}), (1, {"max_tokens": 90_000}), (40, {})])
async def test_a_reply_that_cannot_be_watched_gets_a_limit(rig, store, requests, fields):
    model = Writer(90_000)
    weir = await rig.weir(model, store=store, keys=budget(10_000), **HOSTED)
    replies = await asyncio.gather(*(weir.chat(headers=KEY, **fields) for _ in range(requests)))
    assert {reply.finish for reply in replies if reply.status != 429} == {"length"}
    assert 2000 <= model.written <= 15_000


@pytest.mark.parametrize("backend", [{}, HOSTED], ids=["watched", "not-watched"])
async def test_far_from_the_limit_nothing_is_refused_or_shortened(rig, backend):
    weir = await rig.weir(Writer(300, word=""), keys=budget(1_000_000), **backend)
    replies = await asyncio.gather(*(weir.chat(headers=KEY) for _ in range(12)))
    assert {(reply.status, reply.finish) for reply in replies} == {(200, "stop")}


@pytest.mark.parametrize(("backend", "fields"), [({}, {"max_tokens": 32_000}), (HOSTED, {})])
async def test_many_ordinary_requests_at_once_are_all_answered_in_full(rig, backend, fields):
    everyone = asyncio.Barrier(40)

    async def when_all_have_come(request, body):
        await asyncio.wait_for(everyone.wait(), 20)
        return await say("Hello.")(request, body)

    weir = await rig.weir(when_all_have_come, keys=budget(1_000_000), **backend)
    replies = await asyncio.gather(*(weir.chat(headers=KEY, **fields) for _ in range(40)))
    assert {reply.status for reply in replies} == {200}
    limits = [seen.body.get("max_tokens") or seen.body.get("max_completion_tokens") for seen in weir.backend.requests]
    assert min(filter(None, limits)) == fields.get("max_tokens", 4096)


@pytest.mark.parametrize("fields", [{}, {"max_completion_tokens": 500}])
async def test_a_request_that_the_budget_covers_is_sent_as_it_came(rig, fields):
    weir = await rig.weir(keys=budget(10_000_000), **HOSTED)
    await weir.chat(headers=KEY, **fields)
    assert weir.backend.body == {"model": "gpt-4o", "messages": HI, **fields}


@pytest.mark.parametrize(
    ("fields", "is_limited"),
    [
        ({"include_reasoning": False}, True),
        ({"reasoning": {"exclude": True}}, True),
        ({"include_reasoning": True}, False),
    ],
)
async def test_a_reply_whose_reasoning_is_hidden_gets_a_limit(rig, fields, is_limited):
    weir = await rig.weir(keys=budget(10_000))
    await weir.chat(headers=KEY, stream=True, **fields)
    assert bool(weir.backend.body.keys() & {"max_tokens", "max_completion_tokens"}) == is_limited


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("7" * 4000, 3004), ("a" * 4000, 1004), ("a" * 4_000_000, 1_000_004)],
    ids=["digits", "letters", "large"],
)
async def test_a_client_that_leaves_pays_what_was_reserved_for_its_prompt(rig, log, text, tokens):
    weir = await rig.weir(raw(HANG), keys=budget(10_000_000))
    body = BytesIO(json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode())
    asking = asyncio.create_task(weir.send("POST", "/v1/chat/completions", data=body, headers=KEY))
    await weir.backend.called.wait()
    asking.cancel()
    await until(lambda: any(line.get("status") == 499 for line in log))
    assert (await weir.send("GET", "/v1/usage", headers=KEY)).json["budget"]["spent"] == tokens


async def test_a_limit_above_the_models_own_is_left_out(rig):
    refusal = fail(400, "Invalid max_tokens: more than this model can write.", param="max_tokens")
    weir = await rig.weir(refusal, say("Hello."), keys=budget(200_000), **HOSTED)
    assert (await weir.chat(headers=KEY)).content == "Hello."
    limits = [seen.body.get("max_tokens") or seen.body.get("max_completion_tokens") for seen in weir.backend.requests]
    assert limits == [200_000 // 5 - 5, None]  # A fifth of the budget, less the prompt.


@pytest.mark.parametrize(("tokens", "asked"), [(1000, 1), (10_000, 2)])
async def test_an_empty_reply_is_asked_for_again_only_if_the_budget_covers_both(rig, tokens, asked):
    weir = await rig.weir(say(""), keys=budget(tokens))
    assert (await weir.chat(headers=KEY, messages=[{"role": "user", "content": "abc " * 900}])).status == 200
    assert len(weir.backend.requests) == asked


async def test_a_relayed_request_gets_the_limit_in_its_own_words(rig):
    weir = await rig.weir(fail(400, "No."), kind="anthropic", settings={"api_key": "k"}, keys=budget(1000))
    await weir.post("/v1/messages", KEY, messages=HI, max_tokens=64_000)
    assert 1400 < weir.backend.body["max_tokens"] < 1500


async def test_a_shortened_reply_is_not_cached(rig):
    models = {"m": {"targets": [{"backend": "b", "model": "gpt-4o"}], "cache_ttl": 60}}
    weir = await rig.weir(Writer(90_000), say("Hello."), keys=budget(100_000), kind="openai", models=models)
    replies = [await weir.chat(headers=KEY) for _ in range(3)]
    seen = [(reply.finish, reply.headers["x-weir-cache"]) for reply in replies]
    assert seen == [("length", "miss"), ("stop", "miss"), ("stop", "hit")]


async def test_a_prompt_far_beyond_the_budget_is_refused_and_costs_nothing(rig, store):
    weir = await rig.weir(store=store, keys=budget(1000))
    refused = await weir.chat(headers=KEY, messages=[{"role": "user", "content": "word " * 2000}])
    assert (refused.status, refused.error["code"], weir.backend.requests) == (429, "insufficient_quota", [])
    assert (await weir.chat(headers=KEY)).status == 200


@pytest.mark.slow
async def test_leaving_an_unstreamed_reply_costs_what_the_model_may_have_written(rig, log):
    weir = await rig.weir(raw(HANG), keys=budget(10_000), **HOSTED)
    asking = asyncio.create_task(weir.chat(headers=KEY, n=2, max_tokens=30))
    await weir.backend.called.wait()
    await asyncio.sleep(1.1)
    asking.cancel()
    await weir.backend.hung_up.wait()
    await weir.send("GET", "/v1/models", headers=KEY)
    assert [line["completion_tokens"] for line in log if line.get("status") == 499] == [60]


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}, 1500),
        ({"type": "input_audio", "input_audio": {"data": "A" * 2_000_000, "format": "mp3"}}, 3000),
        ({"type": "audio_url", "audio_url": {"url": "https://example.com/a.mp3"}}, 100),
        ({"type": "video_url", "video_url": {"url": "https://example.com/a.mp4"}}, 10_000),
        ({"type": "file", "file": {"file_data": "A" * 2_000_000}}, 10_000),
    ],
    ids=lambda value: json.dumps(value)[:24],
)
def test_media_are_reserved(part, tokens):
    request = ChatRequest({"messages": [{"role": "user", "content": [part]}]})
    assert expected_usage(request).prompt == 4 + tokens


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("word " * 800, 1000), ("7" * 4000, 3000), ("3.14," * 800, 2600), ("9" * 3_000_000, 2_250_000)],
    ids=["prose", "digits", "table", "long"],
)
def test_a_prompt_of_numbers_reserves_more_than_prose_of_its_size(text, tokens):
    assert expected_usage(CompletionRequest({"prompt": text})).prompt == tokens


def test_what_only_some_servers_put_into_the_prompt_is_reserved():
    def reserved(*messages, **fields):
        return expected_usage(ChatRequest({"messages": [*HI, *messages], **fields})).prompt

    words = "word " * 800
    thought = {"role": "assistant", "content": "", "reasoning_content": words}
    assert reserved(thought) > 1000
    assert reserved(documents=[{"text": words}]) > 1000
    assert reserved(response_format={"type": "json_schema", "json_schema": {"description": words}}) > 1000
    assert reserved(thought, *HI) < 20  # Templates drop the reasoning of earlier turns.


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"max_tokens": 10, "n": 2, "best_of": 5}, 100),
        ({"max_tokens": 1, "n_predict": 900}, 1800),
        ({"n_predict": 1}, 512),
        ({"max_tokens": 1, "n_predict": -1}, 512),
    ],
)
def test_all_that_the_model_may_write_is_reserved(fields, tokens):
    assert expected_usage(CompletionRequest({"prompt": ["a", "b"], **fields})).completion == tokens


@pytest.mark.parametrize(("messages", "replies"), [(HI * 3, 2), ([HI] * 3, 6)])
def test_each_conversation_of_a_batch_gets_its_own_replies(messages, replies):
    assert sequences(ChatRequest({"messages": messages, "n": 2})) == replies


async def test_pictures_are_paid_for_and_refused_where_the_budget_ends(rig, log):
    weir = await rig.weir(answer({"data": [{"b64_json": "AAAA"}]}), keys=budget(4000))
    replies = [await weir.post("/v1/images/generations", KEY, prompt="A weir.", n=n) for n in (10, 2, 2, 1)]
    assert [reply.status for reply in replies] == [429, 200, 429, 200]
    assert [line["completion_tokens"] for line in log if line.get("status") == 200] == [3000, 1500]


async def test_uploaded_audio_is_paid_for_by_its_size(rig):
    weir = await rig.weir(keys=budget(1000))
    form = FormData({"model": "m", "file": BytesIO(bytes(1_000_000))})
    refused = await weir.send("POST", "/v1/audio/transcriptions", data=form, headers=KEY)
    assert (refused.status, refused.error["code"]) == (429, "insufficient_quota")


async def test_a_forwarded_completion_gets_a_limit(rig):
    weir = await rig.weir(answer({"content": "Hi."}), kind="llamacpp", keys=budget(1000))
    await weir.post("/completion", KEY, prompt="Hi.", n_predict=-1)
    assert "n_predict" not in weir.backend.body
    assert 1400 < weir.backend.body["max_tokens"] < 1500
