"""Ollama's API, as its own client sees it."""

import json

import ollama
import pytest

from tests.harness import DONE, HI, RESET, WEATHER, answer, chunk, fail, raw, say

CALL = '<think>Hm.</think><tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
SAID = {"message": {"role": "assistant", "content": "Hello."}, "done": True, "prompt_eval_count": 3, "eval_count": 2}


@pytest.fixture
async def connect(rig):
    async def connect(*replies, **options):
        weir = await rig.weir(*replies, **options)
        client = ollama.AsyncClient(weir.url, trust_env=False)
        rig.push_async_callback(client.close)
        return client, weir

    return connect


async def parts_of(reply, stream):
    return [part async for part in reply] if stream else [reply]


async def test_a_call_that_came_as_text_is_a_call(connect, stream):
    client, _ = await connect(say(CALL))
    parts = await parts_of(await client.chat("m:latest", HI, tools=[WEATHER], stream=stream), stream)
    calls = [(call.function.name, call.function.arguments) for part in parts for call in part.message.tool_calls or ()]
    assert calls == [("get_weather", {"city": "Oslo"})]
    assert ["".join(getattr(part.message, name) or "" for part in parts) for name in ("thinking", "content")] == [
        "Hm.",
        "",
    ]
    last = parts[-1]
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    assert (last.model, last.done_reason, last.prompt_eval_count, last.eval_count) == ("m:latest", "stop", 11, 7)


async def test_a_call_that_was_cut_off_is_not_handed_out(connect):
    call = {"index": 0, "id": "a", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "O'}}
    client, _ = await connect(say(None, "length", tool_calls=[call]))
    reply = await client.chat("m", HI, tools=[WEATHER])
    assert (reply.message.tool_calls, reply.done_reason) == (None, "length")


async def test_results_find_their_calls_by_name_and_then_by_place(connect):
    client, weir = await connect()
    calls = [{"function": {"name": name, "arguments": {"n": at}}} for at, name in enumerate("aba")]
    results = [{"role": "tool", "content": "1", "tool_name": "b"}, *({"role": "tool", "content": n} for n in "02")]
    await client.chat("m", [*HI, {"role": "assistant", "tool_calls": calls}, *results])
    _, turn, *sent = weir.backend.body["messages"]
    numbers = {call["id"]: json.loads(call["function"]["arguments"])["n"] for call in turn["tool_calls"]}
    assert sorted((numbers[each["tool_call_id"]], each["content"]) for each in sent) == [(0, "0"), (1, "1"), (2, "2")]


OPTIONS = {"temperature": 0, "num_predict": 9, "num_ctx": 512, "mirostat": 1, "seed": -1}


async def test_only_ollama_gets_what_only_ollama_takes(connect):
    asked = {"messages": HI, "options": OPTIONS, "keep_alive": "1m", "think": False, "stream": False}
    _, other = await connect(kind="openai")
    assert (await other.post("/api/chat", **asked, format="json")).repairs[0] == "field_dropped"
    sent = {name: value for name, value in other.backend.body.items() if name not in ("model", "messages", "stream")}
    json_mode = {"type": "json_object"}
    assert sent == {"temperature": 0, "max_tokens": 9, "reasoning_effort": "none", "response_format": json_mode}
    _, own = await connect(answer(SAID), kind="ollama")
    assert (await own.post("/api/chat", **asked, truncate=True)).repairs == []
    assert own.backend.body["options"] == {"temperature": 0, "num_predict": 9, "num_ctx": 512, "mirostat": 1}
    assert own.backend.body.items() >= {"keep_alive": "1m", "think": False, "truncate": True}.items()


async def test_an_image_gets_its_type(connect):
    client, weir = await connect()
    await client.generate("m", "What is this?", images=[b"\xff\xd8\xff\xe0"])
    assert weir.backend.body["messages"][0]["content"][0]["image_url"]["url"] == "data:image/jpeg;base64,/9j/4A=="


async def test_a_generation_goes_on_from_its_context(connect, stream):
    client, weir = await connect(say("Oslo é."))
    parts = await parts_of(await client.generate("m", "Where?", system="Be brief.", stream=stream), stream)
    assert "".join(part.response for part in parts) == "Oslo é."
    await client.generate("m", "Why?", context=parts[-1].context)
    assert [each["content"] for each in weir.backend.body["messages"]] == ["Be brief.", "Where?", "Oslo é.", "Why?"]


async def test_a_raw_prompt_is_a_completion_with_no_limit(connect):
    client, weir = await connect(say(" world"))
    assert (await client.generate("m", "Hello", raw=True)).response == " world"
    assert (weir.backend.requests[0].path, weir.backend.body["max_tokens"]) == ("/v1/completions", None)


async def test_logprobs_come_with_their_text(connect):
    entry = {"token": "a", "logprob": -1.0, "top_logprobs": [{"token": "b", "logprob": -2.0}]}
    choice = {"message": {"content": "a"}, "logprobs": {"content": [entry]}, "finish_reason": "stop"}
    client, _ = await connect(answer({"choices": [choice]}))
    (found,) = (await client.chat("m", HI, logprobs=True, top_logprobs=1)).logprobs
    assert (found.token, found.logprob, found.top_logprobs[0].token) == ("a", -1, "b")


async def test_embeddings_on_both_routes(connect):
    client, weir = await connect(answer({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 4}}))
    reply = await client.embed("m", "Hi", keep_alive="1m")
    assert (reply.embeddings, reply.prompt_eval_count) == ([[0.5]], 4)
    assert weir.backend.body.keys() == {"model", "input", "truncate_prompt_tokens"}
    await client.embed("m", "Hi", truncate=False)
    assert (weir.backend.body["truncate"], "truncate_prompt_tokens" in weir.backend.body) == (False, False)
    assert (await client.embeddings("m", "Hi")).embedding == [0.5]


async def test_models_are_listed_shown_and_loaded(connect):
    client, weir = await connect(model="base", probes={"/v1/models": {"data": [{"id": "base", "max_model_len": 99}]}})
    assert [each.model for each in (await client.list()).models] == ["m"]
    assert [(each.model, each.context_length) for each in (await client.ps()).models] == [("m", 99)]
    assert (await client.show("m")).modelinfo["unknown.context_length"] == 99
    assert ((await client.generate("m")).done_reason, weir.backend.requests) == ("load", [])


async def test_a_template_is_for_ollama_itself(connect, log):
    lines = [{"model": "smol", "response": "a"}, {"model": "smol", "done": True, "prompt_eval_count": 5}]
    ndjson = raw(
        *(json.dumps(line).encode() + b"\n" for line in lines), headers={"Content-Type": "application/x-ndjson"}
    )
    client, weir = await connect(ndjson, kind="ollama", model="smol")
    parts = await parts_of(await client.generate("m", "Hi", template="{{ .Prompt }}", stream=True), True)
    assert ([part.model for part in parts], weir.backend.body["template"]) == (["m", "m"], "{{ .Prompt }}")


@pytest.mark.parametrize(
    ("path", "own"),
    [
        ("generate", {"prompt": "Hi", "context": [504, 28]}),
        ("generate", {"prompt": "A cat", "width": 64}),
        ("chat", {"messages": HI, "_debug_render_only": True}),
    ],
)
async def test_what_only_ollama_can_answer_is_forwarded_under_the_models_parameters(rig, path, own):
    models = {"m": {"targets": [{"backend": "b"}], "overrides": {"max_tokens": 5}, "drop": ["seed"]}}
    reply = answer({"done": True, "image": "AA=="}, headers={"Content-Type": "application/json"})
    weir = await rig.weir(reply, kind="ollama", models=models)
    got = await weir.post(f"/api/{path}", **own, options={"num_predict": -1, "seed": 1, "mirostat": 2})
    assert got.json == {"done": True, "image": "AA=="}
    assert weir.backend.body == {"model": "m", **own, "options": {"num_predict": 5, "mirostat": 2}}


async def test_a_context_from_weir_is_still_translated_for_ollama(connect):
    client, weir = await connect(answer(SAID), kind="ollama")
    await client.generate("m", "Why?", context=(await client.generate("m", "Where?")).context)
    assert [each["content"] for each in weir.backend.body["messages"]] == ["Where?", "Hello.", "Why?"]


async def test_ollamas_own_durations_are_kept(connect, stream):
    client, _ = await connect(answer(SAID | {"load_duration": 7, "eval_duration": 9}), kind="ollama")
    last = (await parts_of(await client.chat("m", HI, stream=stream), stream))[-1]
    assert (last.load_duration, last.eval_duration) == (7, 9)


async def test_a_stream_that_breaks_raises(connect):
    client, _ = await connect(raw(chunk(content="a"), RESET))
    with pytest.raises(ollama.ResponseError, match="closed the connection"):
        await parts_of(await client.chat("m", HI, stream=True), True)


async def test_a_silence_is_filled_with_lines_that_the_client_can_read(connect):
    client, _ = await connect(raw(0.3, chunk("stop", content="a"), DONE), keep_alive={"first": 0.01, "every": 0.05})
    parts = await parts_of(await client.chat("m", HI, stream=True), True)
    assert (parts[0].message.content, "".join(part.message.content for part in parts)) == ("", "a")


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("chat", {"model": "x", "messages": HI}, 404, "'x' does not exist"),
        ("chat", {"model": 5}, 400, "`model` must be a string"),
        ("chat", {"messages": "Hi"}, 400, "`messages` must be a list"),
        ("chat", {"messages": [None]}, 400, "`messages[0]` is required"),
        ("chat", {"messages": [{"role": "user", "images": [5]}]}, 400, "`messages[0].images[0]`"),
        ("chat", {"messages": HI, "tools": [5]}, 400, "`tools[0]`"),
        ("chat", {"messages": HI, "options": []}, 400, "`options` must be an object"),
        ("chat", {"messages": HI, "options": {"num_predict": "many"}}, 400, "`options.num_predict`"),
        ("chat", {"messages": HI, "format": "xml"}, 400, "`format` must be one of json"),
        ("chat", {"messages": HI, "think": []}, 400, "`think`"),
        ("chat", {"messages": HI}, 400, "prompt is too long"),
        ("generate", {"prompt": "Hi", "context": [1, 2]}, 400, "`context` is not from"),
        ("generate", {"prompt": "Hi", "context": 5}, 400, "`context` is not from"),
        ("generate", {"prompt": "Hi", "template": "x"}, 400, "`template`"),
        ("generate", {"model": "x"}, 404, "does not exist"),
        ("embed", {"input": {}}, 400, "`input`"),
        ("embeddings", {"prompt": [1]}, 400, "`prompt`"),
        ("pull", {}, 404, "unless a backend's `routes`"),
        ("show", {"model": "x"}, 404, "does not exist"),
    ],
)
async def test_an_error_is_a_sentence_in_ollamas_form(rig, path, body, status, words):
    reply = await (await rig.weir(fail(400, "prompt is too long"))).post(f"/api/{path}", **body)
    assert (reply.status, reply.json.keys()) == (status, {"error"})
    assert words in reply.error
