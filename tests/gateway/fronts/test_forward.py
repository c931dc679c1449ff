"""The routes that weir passes on: rerank, tokenizers, audio, images and a server's own."""

import asyncio
import json
import random

import aiohttp
import openai
import pytest
from aiohttp import web
from yarl import URL

from gateway.fronts.forward.form import Form
from tests.harness import HANG, HI, RESET, fail, raw, say, sse

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
SERVED = "Qwen/Qwen2.5-7B-Instruct"
RANKING = {"query": "a", "documents": [SERVED, "m"]}
LOOKALIKE = b'\r\n--x\r\nContent-Disposition: form-data; name="model"\r\n\r\nm\r\n'
SOUND = b"RIFF" + LOOKALIKE + random.Random(0).randbytes(1 << 21)
ADMIN, APP = {"Authorization": "Bearer sk-admin"}, {"Authorization": "Bearer sk-app"}
KEYS = {"admin": {"secret": "sk-admin", "admin": True}, "app": {"secret": "sk-app"}}


def document(value, status=200):
    return raw(json.dumps(value).encode(), status=status, headers=JSON)


RANKED = document({"model": SERVED, "results": [{"document": SERVED}], "usage": {"total_tokens": 31}})


async def server(rig, handle):
    """For bodies that are not JSON."""
    app = web.Application(client_max_size=1 << 24)
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(app, shutdown_timeout=0.01)
    await runner.setup()
    rig.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}"


async def in_front_of(rig, *urls, settings=None, **config):
    backends = {f"b{at}": {"type": "vllm", "url": url, **(settings or {})} for at, url in enumerate(urls)}
    targets = [{"backend": name, "model": SERVED} for name in backends]
    return await rig.gateway(backends=backends, models={"m": {"targets": targets}}, **config)


@pytest.mark.parametrize("path", ["/rerank", "/v2/rerank", "/v1/score", "/pooling", "/v1/images/generations"])
async def test_only_the_model_is_renamed_both_ways(rig, log, path):
    weir = await rig.weir(RANKED)
    reply = await weir.post(f"{path}?model=other&a=%20b", **RANKING, user="ada")
    assert reply.json == {"model": "m", "results": [{"document": SERVED}], "usage": {"total_tokens": 31}}
    assert weir.backend.body == {"model": SERVED, "user": "ada", **RANKING}
    assert URL(weir.backend.requests[0].path) == URL(path).with_query(a=" b")
    assert log[-1].items() >= {"prompt_tokens": 31, "user": "ada", "backend": "b"}.items()


async def test_a_server_with_one_path_for_rerank_serves_them_all(rig):
    weir = await rig.weir(fail(404, "File Not Found"), RANKED)
    assert (await weir.post("/v2/rerank", **RANKING)).status == 200
    assert [seen.path for seen in weir.backend.requests] == ["/v2/rerank", "/v1/rerank"]


@pytest.mark.parametrize(("kind", "status"), [("vllm", 404), ("vllm", 403), ("anthropic", 404)])
async def test_a_route_that_the_backend_lacks_is_a_404_that_says_so(rig, kind, status):
    weir = await rig.weir(fail(status, "Not here."), kind=kind)
    reply = await weir.post("/pooling", input="a")
    assert reply.status == 404
    assert "does not have the route /pooling" in reply.error["message"]


async def test_the_next_target_is_asked_for_a_route_that_the_first_lacks(rig):
    first, second = await rig.backend(fail(404, "Not Found")), await rig.backend(RANKED)
    reply = await (await in_front_of(rig, first.url, second.url)).post("/v1/rerank", **RANKING)
    assert (reply.status, reply.headers["x-weir-backend"]) == (200, "b1")


async def test_an_overflow_has_its_usual_code(rig):
    weir = await rig.weir(fail(400, "This model's maximum context length is 512 tokens."))
    assert (await weir.post("/v1/rerank", **RANKING)).error["code"] == "context_length_exceeded"


async def test_json_that_is_cut_off_is_asked_for_again(rig):
    weir = await rig.weir(raw(b'{"results": [', headers=JSON), RANKED)
    reply = await weir.post("/v1/rerank", **RANKING)
    assert (reply.status, reply.headers["x-weir-attempts"]) == (200, "2")


async def test_an_upload_reaches_the_second_target_intact(rig):
    got = []

    async def transcribe(request):
        if request.method == "GET" or request.path == "/tokenize":
            return web.Response(status=404)
        for name, part in (await request.post()).items():
            got.append((name, part if isinstance(part, str) else (part.filename, part.content_type, part.file.read())))
        return web.Response(text="Hello.\n")

    async def refuse(request):
        return web.Response(status=503)

    weir = await in_front_of(rig, await server(rig, refuse), await server(rig, transcribe))
    form = aiohttp.FormData(quote_fields=False)
    form.add_field("file", SOUND, filename="é a.wav", content_type="audio/wav")
    for name, value in (("model", "other"), ("levels[]", "word"), ("levels[]", "naïve"), ("model", "m")):
        form.add_field(name, value)
    async with weir.http.post(f"{weir.url}/v1/audio/transcriptions", data=form) as response:
        assert (response.content_type, await response.read()) == ("text/plain", b"Hello.\n")
    file = ("é a.wav", "audio/wav", SOUND)
    assert got == [("model", SERVED), ("file", file), ("levels[]", "word"), ("levels[]", "naïve")]


PART = b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n'


def test_a_form_takes_new_fields_and_loses_dropped_ones():
    form = Form('multipart/form-data; boundary="x"', PART + PART.replace(b'"a"', b'"b"') + b"--x--")
    again = Form("multipart/form-data; boundary=x", form.write({"b": "1", "language": "en", "beams": 5}))
    assert again.fields == {"language": "en", "beams": "5", "b": "1"}


@pytest.mark.parametrize(
    ("boundary", "data", "words"),
    [
        ("", PART + b"--x--", "names no boundary"),
        ("; boundary=y", PART + b"--x--", "is not in it"),
        ("; boundary=x", PART, "before its last boundary"),
        ("; boundary=x", b"--x\r\nA: b\r\n\r\n1\r\n--x--", "no name"),
        ("; boundary=x", b"--x\r\nA: b\r\n--x--", "headers do not end"),
        ("; boundary=x", PART * 1001 + b"--x--", "more than 1000 parts"),
    ],
    ids=range(6),
)
async def test_a_malformed_form_is_refused_with_its_fault(rig, boundary, data, words):
    weir = await rig.weir()
    headers = {"Content-Type": f"multipart/form-data{boundary}"}
    reply = await weir.send("POST", "/v1/audio/transcriptions", data=data, headers=headers)
    assert (reply.status, weir.backend.requests) == (400, [])
    assert words in reply.error["message"]


@pytest.mark.parametrize(
    ("data", "status"), [(b"{", 400), (b"[]", 400), (b'{"model": 5}', 400), (b'{"model": "x"}', 404), (b" " * 999, 413)]
)
async def test_bad_json_gets_the_usual_errors(rig, data, status):
    weir = await rig.weir(limits={"body_bytes": 100})
    assert ((await weir.send("POST", "/v1/rerank", data=data)).status, weir.backend.requests) == (status, [])


async def test_events_are_passed_on_as_they_come_and_counted(rig, log):
    go_on = asyncio.Event()
    last = sse({"model": SERVED, "stop": True, "tokens_evaluated": 9, "tokens_predicted": 2})
    weir = await rig.weir(raw(sse({"content": "a"}), last[:20], go_on, last[20:], headers=EVENTS))
    async with weir.http.post(f"{weir.url}/completion", json={"prompt": "Hi", "stream": True}) as response:
        assert await response.content.readuntil(b"\n\n") == sse({"content": "a"})
        watch = weir.service.backends[0].stall_watch
        assert [each.waits_for for each in watch.open] == ["next_output"]
        go_on.set()
        assert json.loads((await response.content.read())[6:])["model"] == "m"
    await weir.send("GET", "/healthz")
    assert (log[-1]["prompt_tokens"], log[-1]["completion_tokens"]) == (9, 2)


@pytest.mark.parametrize(("end", "code"), [(RESET, "broken_reply"), (HANG, "backend_timeout")])
async def test_events_that_break_off_end_in_an_error(rig, end, code):
    weir = await rig.weir(raw(sse({"content": "a"}), b"data: {", end, headers=EVENTS), timeouts={"idle": 0.5})
    reply = await weir.post("/completion", prompt="Hi", stream=True)
    assert (reply.chunks[0], reply.error["code"], len(weir.backend.requests)) == ({"content": "a"}, code, 1)


async def test_sound_streams_and_a_cut_one_does_not_pass_as_whole(rig):
    go_on, audio = asyncio.Event(), {"Content-Type": "audio/pcm"}
    weir = await rig.weir(raw(b"RIFF", go_on, SOUND, headers=audio), raw(b"RIFF", RESET, headers=audio))
    async with weir.http.post(f"{weir.url}/v1/audio/speech", json={"input": "Hi"}) as response:
        assert (response.content_type, await response.content.readexactly(4)) == ("audio/pcm", b"RIFF")
        go_on.set()
        assert await response.content.read() == SOUND
    async with weir.http.post(f"{weir.url}/v1/audio/speech", json={"input": "Hi"}) as response:
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


@pytest.mark.parametrize(
    "asked", [{"encoding_format": "bytes"}, {"encoding_format": "base64", "embed_dtype": "float16"}]
)
async def test_vectors_in_a_servers_own_packing_pass_unread(rig, asked):
    weir = await rig.weir(raw(b"\x00\x3c", headers={"Content-Type": "application/octet-stream", "metadata": "{}"}))
    async with weir.http.post(f"{weir.url}/v1/embeddings", json={"input": "a", **asked}) as response:
        assert (await response.read(), response.headers["metadata"]) == (b"\x00\x3c", "{}")


async def test_a_budget_counts_an_estimate_where_the_server_counts_nothing(rig):
    keys = {"app": {"secret": "sk-app", "budget": {"tokens": 150, "per": "day"}}}
    weir = await rig.weir(document({"embedding": [1]}), keys=keys, probes={"/tokenize": {"tokens": [1]}})
    free = [(await weir.post("/tokenize", APP, prompt="a" * 4000)).status for _ in range(3)]
    paid = [(await weir.post("/embedding", APP, content="a" * 400)).status for _ in range(3)]
    assert (free, paid) == ([200] * 3, [200, 200, 429])


@pytest.mark.parametrize(
    "path",
    [
        "/sleep",
        "/v1/audio/../../sleep",
        "/v1/audio/..%2F..%2Fsleep",
        "/v1/audio/%252e%252e/sleep",
        "/v1/images/..;/sleep",
        "/v1/audio/a%3Fb",
        "/openai/deployments/m/sleep",
        "/openai/deployments/m/metrics",
    ],
)
async def test_a_route_that_administers_a_server_is_closed(rig, path):
    weir = await rig.weir(keys=KEYS)
    async with weir.http.post(URL(weir.url + path, encoded=True), json={"model": "m"}, headers=ADMIN) as response:
        assert (response.status, weir.backend.requests) == (404, [])


async def test_a_listed_route_is_for_admins_and_is_sent_once_as_it_came(rig):
    weir = await rig.weir(document({"model": "x"}, 201), fail(503, "No."), settings={"routes": ["/sleep"]}, keys=KEYS)
    assert (await weir.post("/sleep", APP)).status == 403
    reply = await weir.post("/sleep?level=1", ADMIN, model="x")
    assert (reply.status, reply.json, weir.backend.body) == (201, {"model": "x"}, {"model": "x"})
    assert (await weir.post("/sleep", ADMIN)).status == 503
    assert [seen.path for seen in weir.backend.requests] == ["/sleep?level=1", "/sleep"]


async def test_a_route_that_several_backends_list_needs_one_named(rig):
    first, second = await rig.backend(RANKED), await rig.backend(RANKED)
    weir = await in_front_of(rig, first.url, second.url, settings={"routes": ["/sleep"]}, keys=KEYS)
    assert "b0, b1" in (await weir.post("/sleep", ADMIN)).error["message"]
    await weir.post("/sleep?backend=b1", ADMIN)
    assert (first.requests, [seen.path for seen in second.requests]) == ([], ["/sleep"])


async def test_azures_client_names_the_model_in_the_path(rig):
    models = {name: {"targets": [{"backend": "b"}]} for name in ("org/chat", "other")}
    weir = await rig.weir(say("Hello."), models=models, probes={"/tokenizer_info": {"eos_token": "x"}})
    settings = {"azure_endpoint": weir.url, "api_key": "unused", "api_version": "2024-10-21"}
    async with openai.AsyncAzureOpenAI(**settings, azure_deployment="org/chat") as client:
        completion = await client.chat.completions.create(model="other", messages=HI)
        listed = [model.id async for model in client.models.list()]
        response = await client.responses.create(model="other", input="Hi")
    assert (completion.model, listed, response.output_text) == ("org/chat", ["org/chat", "other"], "Hello.")
    assert (await weir.send("GET", "/openai/deployments/other/tokenizer_info")).json == {"eos_token": "x"}


@pytest.mark.parametrize("path", ["/", "/health", "/v1/health", "/health/liveliness", "/health/readiness"])
async def test_other_servers_probes_answer_without_a_key(rig, path):
    weir = await rig.weir(keys=KEYS)
    for method in ("GET", "HEAD"):
        async with weir.http.request(method, weir.url + path) as response:
            assert response.status == 200


PICTURE = {"prompt_string": "What is <__media__>?", "multimodal_data": ["iVBORw0KGgo="]}
VECTOR = {"id": "embd-1", "created": 5, "data": [{"index": 0, "embedding": [0.5]}]}


@pytest.mark.parametrize("prompt", [PICTURE, [PICTURE]])
async def test_a_prompt_may_be_an_object_with_media(rig, prompt):
    weir = await rig.weir(say("A cat."), document(VECTOR), kind="llamacpp")
    assert (await weir.post("/v1/completions", prompt=prompt)).content == "A cat."
    assert (await weir.post("/v1/embeddings", input=prompt)).json["data"][0]["embedding"] == [0.5]
    assert [seen.body.get("prompt") or seen.body["input"] for seen in weir.backend.requests] == [prompt] * 2


async def test_embeddings_keep_the_servers_other_fields(rig):
    reply = await (await rig.weir(document(VECTOR))).post("/v1/embeddings", input="Hi")
    assert reply.json.items() >= {"id": "embd-1", "created": 5, "model": "m"}.items()


@pytest.mark.parametrize("path", ["/embeddings", "/v1/embeddings"])
async def test_embeddings_of_content_go_to_the_path_that_was_asked_for(rig, path):
    weir = await rig.weir(document({"own": "form"}), kind="llamacpp")
    assert (await weir.post(path, content="Hi")).json == {"own": "form"}
    assert weir.backend.requests[0].path == path


async def test_a_budget_sets_the_limit_where_the_route_has_it(rig):
    keys = {"app": {"secret": "sk-app", "budget": {"tokens": 1000, "per": "day"}}}
    weir = await rig.weir(document({"choices": []}), keys=keys)
    await weir.post("/inference/v1/generate", APP, token_ids=[1], sampling_params={"n": 2, "min_tokens": 3})
    options = weir.backend.body.pop("sampling_params")
    assert weir.backend.body == {"model": SERVED, "token_ids": [1]}
    assert 0 < options.pop("max_tokens") <= 1000
    assert options == {"n": 2, "min_tokens": 3}


@pytest.mark.parametrize("name", ["models", "models[]"])
async def test_a_form_cannot_name_a_model_that_its_key_may_not_use(rig, name):
    weir = await rig.weir(keys={"app": {"secret": "sk-app", "models": ["m"]}})
    form = aiohttp.FormData([(name, "dear"), (name, SERVED)], default_to_multipart=True, quote_fields=False)
    reply = await weir.send("POST", "/v1/audio/transcriptions", data=form, headers=APP)
    assert (reply.status, reply.error["code"], weir.backend.requests) == (403, "model_not_allowed", [])
