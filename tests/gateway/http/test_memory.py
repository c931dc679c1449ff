"""Large bodies and replies, through a gateway."""

import asyncio
import base64
import errno
import gzip
import json
import struct
from io import BytesIO

import aiohttp
import pytest

from gateway.http.census import take_census
from tests.harness import DONE, HANG, HI, answer, chunk, raw, say, sse

MB = 1_000_000
PATH = "/v1/chat/completions"
UNREPAIRED = {"kind": "openai", "model": "gpt-4o", "repairs": {"runaway": "off"}}
HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"


def long_chat(size):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * size}]}).encode()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 - there is no event for it.
            await asyncio.sleep(0.01)


async def connect(rig, weir):
    reader, writer = await asyncio.open_connection(*weir.url.removeprefix("http://").split(":"))
    rig.callback(writer.transport.abort)
    return reader, writer


@pytest.mark.parametrize("compressed", [False, True])
async def test_past_the_budget_large_bodies_get_a_503_and_small_ones_an_answer(rig, monkeypatch, compressed):
    monkeypatch.setattr("gateway.memory.PATIENCE", 0.05)
    weir = await rig.weir(raw(HANG), say("Hello."), limits={"memory_bytes": "4MB"})
    body = gzip.compress(long_chat(2 * MB)) if compressed else long_chat(2 * MB)
    headers = {"Content-Encoding": "gzip"} if compressed else {}
    first = asyncio.create_task(weir.send("POST", PATH, data=BytesIO(body), headers=headers))
    await weir.backend.called.wait()
    refused = await weir.send("POST", PATH, data=BytesIO(body), headers=headers)
    assert (refused.status, refused.error["code"], refused.headers["Retry-After"]) == (503, "gateway_overloaded", "1")
    assert (await weir.chat()).content == "Hello."
    first.cancel()
    await until(lambda: weir.service.memory.held == 0)
    assert (await weir.send("POST", PATH, data=BytesIO(body), headers=headers)).content == "Hello."


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_reply_that_finds_no_room_is_no_fault_of_the_backend(rig, monkeypatch, streamed):
    monkeypatch.setattr("gateway.memory.PATIENCE", 0.05)
    large = answer({"choices": [{"message": {"content": "x" * 3 * MB}, "finish_reason": "stop"}]})
    weir = await rig.weir(large, limits={"memory_bytes": "4MB"}, settings={"breaker_failures": 1})
    assert weir.service.memory.reserve().body.try_hold(10 * MB)
    refused = await weir.chat(stream=streamed)
    assert (refused.status, refused.error["code"]) == (503, "gateway_overloaded")
    assert (len(weir.backend.requests), weir.service.backends[0].healthy) == (1, True)


def leave_no_room_for_large_ones(weir, monkeypatch):
    """Returns the keys that are read from the store from now on."""
    monkeypatch.setattr("gateway.memory.PATIENCE", 0.05)
    assert weir.service.memory.reserve().body.try_hold(10 * MB)
    read, get = [], weir.service.store.get
    monkeypatch.setattr(weir.service.store, "get", lambda keys: read.extend(keys) or get(keys))
    return read


async def test_a_stored_response_is_not_read_until_there_is_room_for_it(rig, monkeypatch):
    weir = await rig.weir(limits={"memory_bytes": "2MB"})
    large, small = [(await weir.post("/v1/responses", input=text)).json["id"] for text in ("x" * MB, "Hi.")]
    read = leave_no_room_for_large_ones(weir, monkeypatch)
    assert ((await weir.post("/v1/responses", input="Go on.", previous_response_id=large)).status, read) == (503, [])
    assert (await weir.post("/v1/responses", input="Go on.", previous_response_id=small)).status == 200


async def test_a_cached_reply_is_not_read_until_there_is_room_for_it(rig, monkeypatch):
    models = {"m": {"targets": [{"backend": "b", "model": "gpt-4o"}], "cache_ttl": 60}}
    replies = (say("abc " * 250_000), say("Hello."))
    weir = await rig.weir(*replies, models=models, limits={"memory_bytes": "2MB"}, **UNREPAIRED)
    assert [(await weir.chat(seed=seed)).status for seed in (1, 2)] == [200, 200]
    read = leave_no_room_for_large_ones(weir, monkeypatch)
    assert ((await weir.chat(seed=1)).status, read) == (503, [])
    assert (await weir.chat(seed=2)).headers["x-weir-cache"] == "hit"


async def test_a_body_that_is_announced_and_not_sent_holds_only_what_has_come(rig):
    weir = await rig.weir()
    _, writer = await connect(rig, weir)
    writer.write(HEAD % (60 * MB) + b" " * MB)
    await until(lambda: weir.service.memory.held == 3 * MB)


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
async def test_a_client_that_stops_reading_is_dropped_and_gives_its_memory_back(rig, streamed):
    pieces = [chunk(content=f"{at} " + "abc " * 25_000) for at in range(200)]
    whole = answer({"choices": [{"message": {"content": "abc " * 5 * MB}, "finish_reason": "stop"}]})
    weir = await rig.weir(raw(*pieces, HANG) if streamed else whole, timeouts={"client": 0.4}, **UNREPAIRED)
    _, writer = await connect(rig, weir)
    body = json.dumps({"model": "m", "messages": HI, "stream": streamed}).encode()
    writer.write(HEAD % len(body) + body)
    await until(lambda: weir.service.memory.held > MB)
    await until(lambda: weir.service.memory.held == 0)


@pytest.mark.slow
async def test_a_client_that_reads_slowly_is_not(rig):
    whole = answer({"choices": [{"message": {"content": "abc " * 3 * MB}, "finish_reason": "stop"}]})
    weir = await rig.weir(whole, timeouts={"client": 1}, **UNREPAIRED)
    async with weir.http.post(weir.url + PATH, json={"model": "m", "messages": HI}) as response:
        start = b""
        for _ in range(25):
            start += await response.content.readexactly(100_000)
            await asyncio.sleep(0.1)
        assert len(json.loads(start + await response.content.read())["choices"][0]["message"]["content"]) == 12 * MB


@pytest.mark.parametrize(
    ("limit", "value"), [("json_keys", dict.fromkeys(map(str, range(200)), 1)), ("json_values", [1] * 200)]
)
async def test_a_body_with_too_many_small_parts_is_refused_by_name(rig, limit, value):
    weir = await rig.weir(limits={limit: 100})
    refused = await weir.chat(extra=value)
    assert (refused.status, f"`limits.{limit}`" in refused.error["message"]) == (400, True)
    assert (await weir.chat(extra=json.dumps(value))).status == 200


@pytest.mark.parametrize("escaped", [False, True])
def test_an_emoji_widens_its_own_string_only(escaped):
    def megabytes(*texts):
        return take_census(json.dumps(texts, ensure_ascii=escaped).encode()).memory // MB

    assert (megabytes("x" * 3 * MB, "🙂"), megabytes("x" * 3 * MB + "🙂")) == (3, 15)


def logprobs_reply(tokens, logprob=-1.5):
    words = [f" w{at}" for at in range(tokens)]
    tops = [{"token": f"t{at}", "logprob": logprob} for at in range(4)]
    content = [{"token": word, "logprob": -0.5, "top_logprobs": tops} for word in words]
    message = {"role": "assistant", "content": "".join(words)}
    return {"choices": [{"index": 0, "message": message, "logprobs": {"content": content}, "finish_reason": "stop"}]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("logprob", "indent", "extra"), [(-1.5, None, 0), (float("-inf"), 1, 0), (-1.5, None, "\ud800")]
)
async def test_many_logprobs_are_repaired_and_cut_as_few_are(rig, stream, logprob, indent, extra):
    def reply(tokens):
        return raw(json.dumps(logprobs_reply(tokens, logprob) | {"extra": extra}, indent=indent).encode())

    weir = await rig.weir(reply(30), reply(3000))
    few, many = [await weir.chat(logprobs=True, top_logprobs=2, stop=" w20", stream=stream) for _ in range(2)]
    choices = [[each["choices"] for each in reply.chunks or [reply.json]] for reply in (few, many)]
    assert choices[0] == choices[1]
    assert few.text.count('"logprob"') == 21 * 3  # The last holds the start of the stop string.


async def test_many_logprobs_that_are_gathered_from_a_stream_all_arrive(rig):
    entries = logprobs_reply(1000)["choices"][0]["logprobs"]["content"]
    choices = ({"delta": {"content": entry["token"]}, "logprobs": {"content": [entry]}} for entry in entries)
    stream = raw(*(sse({"choices": [choice]}) for choice in choices), chunk("stop"), DONE)
    weir = await rig.weir(stream, keys={"app": {"secret": "k", "tokens_per_minute": 10**6}})
    reply = await weir.chat(headers={"x-api-key": "k"}, logprobs=True, top_logprobs=4)
    got = reply.json["choices"][0]["logprobs"]["content"]
    assert [(entry["token"], len(entry["top_logprobs"])) for entry in got] == [(each["token"], 4) for each in entries]


@pytest.mark.parametrize("kind", ["vllm", "ollama"])
async def test_many_vectors_are_checked_and_converted_as_few_are(rig, kind):
    def reply(vectors):
        rows = [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)]
        return answer({"embeddings": vectors} if kind == "ollama" else {"data": rows[::-1]})

    vectors = [[at + 0.25] * 1000 for at in range(100)]
    weir = await rig.weir(reply(vectors), reply(vectors), reply([*vectors[1:], [None]]), kind=kind)
    floats, packed, broken = [
        await weir.post("/v1/embeddings", input=["a"] * 100, encoding_format=form)
        for form in ("float", "base64", "float")
    ]
    assert [row["embedding"] for row in floats.json["data"]] == vectors
    assert list(struct.unpack("<1000f", base64.b64decode(packed.json["data"][7]["embedding"]))) == vectors[7]
    assert broken.error["code"] == "broken_reply"


async def test_a_lack_of_descriptors_is_weirs_own_503(rig, monkeypatch):
    async def no_descriptor(_, request, *rest, **options):
        raise aiohttp.ClientConnectorError(request.connection_key, OSError(errno.EMFILE, "Too many open files"))

    weir = await rig.weir(settings={"breaker_failures": 1})
    await weir.send("GET", "/healthz")  # The test's own connection is made first.
    monkeypatch.setattr(aiohttp.TCPConnector, "_create_connection", no_descriptor)
    refused = await weir.chat()
    assert (refused.status, refused.error["code"], refused.headers["Retry-After"]) == (503, "gateway_overloaded", "1")
    assert weir.service.backends[0].healthy


async def test_a_reload_keeps_the_tokenizer_until_its_file_changes(rig, tmp_path):
    table = tmp_path / "table.tiktoken"
    table.write_text("")
    service = (await rig.weir(tokenizer=str(table))).service
    first = service.snapshot.estimator
    service.load(service.snapshot.config)
    assert service.snapshot.estimator is first
    table.write_text("\n")
    service.load(service.snapshot.config)
    assert service.snapshot.estimator is not first
