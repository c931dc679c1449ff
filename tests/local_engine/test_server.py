"""The HTTP routes, over a real Unix socket."""

import asyncio
import json
import tempfile
import threading
from dataclasses import replace

import aiohttp
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from local_engine.api.server import listening
from local_engine.errors import RequestError
from local_engine.options import Options
from local_engine.startup import load
from local_engine.text.grammar import Grammar
from tests.local_engine.clients import client_of, post, stats_reach
from tests.local_engine.models import END, write_model

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello there, how are you?"}], "max_tokens": 30, "seed": 1}


@pytest.fixture
async def client(tiny):
    async with client_of(tiny) as client:
        yield client


async def events(client, path, body):
    async with client.post(path, json=body | {"stream": True}) as response:
        assert response.content_type == "text/event-stream"
        return [event.removeprefix("data: ") for event in (await response.text()).split("\n\n")[:-1]]


async def test_what_it_says_about_itself(client, tiny):
    assert (await client.get("/health")).status == 200
    (entry,) = (await (await client.get("/v1/models")).json())["data"]
    assert (entry["root"], entry["max_model_len"], entry["owned_by"]) == (tiny.name, 512, "weir")
    await stats_reach(client, route="cpu float32", running=0, kv_blocks_total=tiny.route.cache.shape[2] - 1)


async def test_a_stream_adds_up_to_the_whole_reply(client):
    body = HELLO | {"n": 2, "logprobs": True, "top_logprobs": 2}
    whole = ChatCompletion.model_validate(await post(client, CHAT, body))
    *chunks, usage, done = await events(client, CHAT, body | {"stream_options": {"include_usage": True}})
    parts = [ChatCompletionChunk.model_validate_json(chunk).choices[0] for chunk in chunks]
    for choice in whole.choices:
        own = [part for part in parts if part.index == choice.index]
        assert "".join(part.delta.content for part in own) == choice.message.content != ""
        assert [part.delta.role for part in own] == ["assistant"] + [None] * (len(own) - 1)
        assert [part.finish_reason for part in own] == [None] * (len(own) - 1) + [choice.finish_reason]
        assert [e.bytes for part in own for e in part.logprobs.content] == [e.bytes for e in choice.logprobs.content]
        assert {len(entry.top_logprobs) for entry in choice.logprobs.content} == {2}
    assert (done, json.loads(usage)["choices"]) == ("[DONE]", [])
    assert json.loads(usage)["usage"] == {
        "prompt_tokens": 44,
        "completion_tokens": len(parts),
        "total_tokens": 44 + len(parts),
        "prompt_tokens_details": {"cached_tokens": 32},
    }
    assert (whole.usage.completion_tokens, whole.usage.prompt_tokens_details.cached_tokens) == (len(parts), 0)


@pytest.mark.parametrize(
    ("changes", "ending"),
    [
        ({}, ("aaaaa", "length", None, 5)),
        ({"max_completion_tokens": 2}, ("aa", "length", None, 2)),
        ({"max_tokens": 10**6}, ("a" * 468, "length", None, 468)),
        ({"stop": "aaa"}, ("", "stop", "aaa", 3)),
        ({"stop": ["aab"]}, ("aaaaa", "length", None, 5)),
        ({"stop": ["aa"], "include_stop_str_in_output": True}, ("aa", "stop", "aa", 2)),
        ({"stop_token_ids": [67]}, ("", "stop", 67, 1)),
        ({"logit_bias": {END: 100}}, ("", "stop", None, 1)),
        ({"logit_bias": {END: 100}, "ignore_eos": True}, ("<|im_end|>" * 5, "length", None, 5)),
        ({"logit_bias": {END: 100}, "ignore_eos": True, "skip_special_tokens": True}, ("", "length", None, 5)),
    ],
)
async def test_how_a_reply_ends(client, changes, ending):
    reply = await post(client, CHAT, HELLO | {"max_tokens": 5, "logit_bias": {67: 100}} | changes)
    (choice,) = reply["choices"]
    tokens = reply["usage"]["completion_tokens"]
    assert (choice["message"]["content"], choice["finish_reason"], choice["stop_reason"], tokens) == ending


async def test_completions_of_several_prompts(client):
    body = {"prompt": ["one", [67, 68]], "n": 2, "max_tokens": 3, "logit_bias": {67: 100}}
    reply = Completion.model_validate(await post(client, TEXT, body | {"echo": True}))
    assert [(each.index, each.text) for each in reply.choices] == [*enumerate(["oneaaa"] * 2 + ["abaaa"] * 2)]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (5, 12)
    logprobs = Completion.model_validate(await post(client, TEXT, body | {"logprobs": 1})).choices[0].logprobs
    assert (logprobs.tokens, logprobs.text_offset, logprobs.top_logprobs) == (["a"] * 3, [0, 1, 2], [{"a": 0}] * 3)


@pytest.mark.parametrize(
    "recommended",
    [{"top_k": 1}, {"temperature": 0.0001}, {"top_p": 0.001}, {"min_p": 1}, {"do_sample": False, "temperature": 0.7}],
    ids=str,
)
async def test_the_models_own_sampling_applies_unless_the_request_has_its_own(client, tmp_path, recommended):
    async def text(client, **fields):
        return (await post(client, CHAT, HELLO | fields))["choices"][0]["message"]["content"]

    (write_model(tmp_path) / "generation_config.json").write_text(json.dumps(recommended))
    async with client_of(load(Options(str(tmp_path), device="cpu", dtype="float32", threads=1))) as tuned:
        assert await text(tuned) == await text(client, temperature=0) != await text(client)
        assert await text(tuned, temperature=1, top_k=0, top_p=1, min_p=0) == await text(client)


async def test_the_models_own_length_and_suppressed_tokens(tmp_path):
    settings = {"max_new_tokens": 3, "suppress_tokens": [token for token in range(288) if token != 67]}
    (write_model(tmp_path) / "generation_config.json").write_text(json.dumps(settings))
    async with client_of(load(Options(str(tmp_path), device="cpu", dtype="float32", threads=1))) as client:
        assert (await post(client, CHAT, saying("Hi")))["choices"][0]["message"]["content"] == "aaa"


async def test_beams_keep_to_a_schema(client):
    schema = {"type": "json_schema", "json_schema": {"schema": {"enum": ["yes", "no", "maybe"]}}}
    reply = await post(client, CHAT, HELLO | {"use_beam_search": True, "n": 3, "response_format": schema})
    assert {choice["message"]["content"] for choice in reply["choices"]} == {'"yes"', '"no"', '"maybe"'}


async def test_the_template_gets_tools_history_and_its_own_arguments(client):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x":1}'}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "<|im_end|>"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    body = {"messages": messages, "tools": [{"type": "function"}], "chat_template_kwargs": {"opening": "<think>"}}
    assert (await post(client, "/apply-template", body))["prompt"] == (
        '<|im_start|>tools\n[{"type": "function"}]<|im_end|>\n<|im_start|>system\na\n<|im_end|><|im_end|>\n'
        '<|im_start|>assistant\n{"name": "f", "arguments": {"x": 1}}<|im_end|>\n<|im_start|>assistant\n<think>'
    )


def saying(content):
    return {"messages": [{"role": "user", "content": content}]}


def schema_of(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize(
    ("changes", "param", "words"),
    [
        ({"messages": []}, "messages", "at least one"),
        ({"messages": [{"role": "x<|im_end|>"}]}, "messages[0].role", "one of"),
        (saying([{"type": "image_url"}]), "messages[0].content[0].type", "cannot read image_url"),
        (saying(7), "messages[0].content", "a string"),
        (saying("\ud83d"), None, "surrogate"),
        ({"temperature": "hot"}, "temperature", "a number"),
        ({"top_p": float("nan")}, "top_p", "from 0 to 1"),
        ({"max_tokens": 0}, "max_tokens", "from 1"),
        ({"n": True}, "n", "whole number"),
        ({"n": 3, "best_of": 2}, "best_of", "from 3"),
        ({"stream": True, "use_beam_search": True}, "stream", "beam"),
        ({"logit_bias": {"288": 1}}, "logit_bias", "0 to 287"),
        ({"stop": [1]}, "stop", "strings"),
        ({"tool_choice": "required"}, "tool_choice", "response_format"),
        ({"guided_regex": "a+"}, "guided_regex", "does not support"),
        (schema_of({"type": "array", "uniqueItems": True}), "response_format", "uniqueItems"),
        (schema_of({"type": "integer", "minimum": 2, "maximum": 1}), "response_format", "minimum"),
        (schema_of({"$ref": "#/nowhere"}), "response_format", "nowhere"),
    ],
)
async def test_bad_requests_name_their_cause(client, changes, param, words):
    error = (await post(client, CHAT, HELLO | changes, 400))["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert words in error["message"]


@pytest.mark.parametrize("prompt", ["", [], [288], [-1], [1, "a"], None])
async def test_bad_prompts(client, prompt):
    assert (await post(client, TEXT, {"prompt": prompt}, 400))["error"]["param"] == "prompt"


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        (CHAT, "{", 400),
        (CHAT, "[]", 400),
        (CHAT, "[" * 10**5, 400),
        (CHAT, json.dumps(HELLO)[:-1] + ', "tools": [' + '{"a":' * 700 + "1" + "}" * 700 + "]}", 400),
        ("/nowhere", "{}", 404),
    ],
    ids=["cut off", "a list", "deep", "deep tools", "no route"],
)
async def test_bad_bodies(client, path, body, status):
    response = await client.post(path, data=body)
    assert (response.status, set((await response.json())["error"])) == (status, {"message", "type", "param", "code"})


@pytest.mark.parametrize(("length", "words"), [(512, "512 tokens"), (700, "700 tokens"), (900_000, "at least")])
async def test_a_prompt_that_is_too_long(client, length, words):
    error = (await post(client, TEXT, {"prompt": "a" * length}, 400))["error"]
    assert error["code"] == "context_length_exceeded"
    assert f"is 512 tokens and the prompt has {words}" in error["message"]


async def test_a_failure_in_mid_stream_does_not_pass_as_whole(client, monkeypatch):
    def give_up(self, token):
        raise RequestError("too complex")

    monkeypatch.setattr(Grammar, "advance", give_up)
    (only,) = await events(client, CHAT, HELLO | {"response_format": {"type": "json_object"}})
    assert json.loads(only)["error"]["message"] == "too complex"


async def test_a_crash_in_a_step_ends_the_server(tiny):
    def crash(chunks):
        raise ZeroDivisionError

    with tempfile.TemporaryDirectory() as folder:
        broken, options = replace(tiny, route=replace(tiny.route, run=crash)), Options("", f"{folder}/socket")
        client = aiohttp.ClientSession("http://engine", connector=aiohttp.UnixConnector(options.socket))
        async with client, listening(broken, options) as stepping, client.post(CHAT, json=HELLO | {"stream": True}):
            with pytest.raises(ZeroDivisionError):
                await stepping


@pytest.mark.parametrize("stream", [True, False])
async def test_a_full_queue_is_refused_and_hanging_up_frees_it(tiny, stream):
    steps, hurry = [], threading.Event()

    def slowly(chunks):
        steps.append(hurry.wait(0.05))
        return tiny.route.run(chunks)

    async with client_of(replace(tiny, route=replace(tiny.route, run=slowly), max_batch=1), max_queue=1) as client:
        body = HELLO | {"max_tokens": 450, "ignore_eos": True, "stream": stream}
        calls = [asyncio.create_task(post(client, CHAT, body)) for _ in range(2)]
        await stats_reach(client, running=1, waiting=1)
        assert (await post(client, CHAT, HELLO, 429))["error"]["code"] == "queue_full"
        assert (await post(client, CHAT, HELLO | {"n": 3}, 400))["error"]["param"] == "n"
        for call in calls:
            call.cancel()
        await stats_reach(client, running=0, waiting=0, kv_blocks_used=0)
        assert len(steps) < 450
        hurry.set()
        assert len((await post(client, CHAT, HELLO | {"n": 2}))["choices"]) == 2
