"""Backends that fail, stall or run on, and clients that leave."""

import asyncio
import gc
import json

import pytest

from normalizers.request.kinds import ChatRequest
from tests.harness import DONE, HANG, HI, RESET, answer, chunk, fail, raw, say, sse
from tests.processes import free_port

ROLE, HALF = chunk(role="assistant"), chunk(content="Half")


@pytest.mark.parametrize(
    "failure",
    [
        fail(503, "Loading model"),
        fail(429, "Slow down"),
        raw(RESET),
        raw(ROLE, RESET),
        raw(b""),
        raw(DONE),
        raw(ROLE, sse({"error": "dead"})),
    ],
    ids=range(7),
)
async def test_a_failure_before_content_is_retried(rig, log, stream, failure):
    weir = await rig.weir(failure, say("Hello."))
    reply = await weir.chat(stream=stream)
    assert (reply.content, reply.message["role"], reply.repairs) == ("Hello.", "assistant", [])
    assert (log[-1]["attempts"], len(log[-1]["failures"])) == (2, 1)
    assert weir.backend.requests[0].body == weir.backend.requests[1].body


@pytest.mark.parametrize(
    "ending",
    [
        [RESET],
        [],
        [b"data: {"],
        [b"data: {]\n\n", chunk("stop"), DONE],
        [sse({"error": "dead"}), DONE],
        [chunk("abort"), DONE],
        [chunk("stop"), sse({"error": "dead"})],
        [sse({"choices": "x"})],
        [chunk(content=5)],
        [chunk("stop"), HALF, RESET],
    ],
    ids=range(10),
)
async def test_a_failure_after_content_is_an_error_event(rig, log, ending):
    weir = await rig.weir(raw(ROLE, HALF, 0.05, *ending), say("Again."))
    reply = await weir.chat(stream=True)
    assert reply.content.startswith("Half")
    assert (reply.finish, reply.done, reply.error["type"]) == (None, False, "server_error")
    assert (len(weir.backend.requests), log[-1]["error"]) == (1, reply.error["code"])


async def test_half_an_unstreamed_reply_is_thrown_away(rig):
    weir = await rig.weir(raw(ROLE, HALF, RESET), say("Whole."))
    assert (await weir.chat()).content == "Whole."


async def test_a_reset_after_the_finish_loses_nothing(rig):
    reply = await (await rig.weir(raw(ROLE, HALF, chunk("length"), RESET))).chat(stream=True)
    assert (reply.content, reply.finish, reply.done) == ("Half", "length", True)


async def test_retries_run_out_and_the_backends_words_are_kept(rig, stream):
    weir = await rig.weir(fail(500, "CUDA error"), retries={"count": 3, "delay": 0.001})
    reply = await weir.chat(stream=stream)
    assert (reply.status, len(weir.backend.requests)) == (502, 4)
    assert "CUDA error" in reply.error["message"]


async def test_a_long_wait_goes_to_the_client(rig):
    weir = await rig.weir(fail(429, "Slow down", {"Retry-After": "30"}))
    reply = await weir.chat()
    assert (reply.status, reply.headers["Retry-After"], len(weir.backend.requests)) == (429, "30", 1)


async def test_a_rejected_key_is_not_the_clients_and_is_not_shown(rig, log):
    weir = await rig.weir(fail(401, "Bad key sk-0123456789."), settings={"api_key": "sk-0123456789"})
    reply = await weir.post("/v1/chat/completions", {"Authorization": "Bearer clients"}, messages=HI)
    assert (reply.status, reply.headers["x-should-retry"]) == (502, "false")
    assert weir.backend.requests[0].headers["Authorization"] == "Bearer sk-0123456789"
    assert "Bad key" in reply.text
    assert "0123456789" not in reply.text + str(log)


async def two_targets(rig, first_url):
    second = await rig.backend(say("Second."))
    backends = {"a": {"type": "vllm", "url": first_url}, "b": {"type": "vllm", "url": second.url}}
    targets = [{"backend": "a", "model": "gemma-2-9b"}, {"backend": "b"}]
    return await rig.gateway(backends=backends, models={"m": {"targets": targets}}), second


@pytest.mark.parametrize("status", [401, 404, 429, 500, None])
async def test_the_next_target_gets_the_clients_own_request(rig, stream, status):
    url = (await rig.backend(fail(status, "No."))).url if status else f"http://127.0.0.1:{free_port()}"
    weir, second = await two_targets(rig, url)
    messages = [{"role": "system", "content": "Be brief."}, *HI]
    reply = await weir.chat(stream=stream, messages=messages)
    assert (reply.content, reply.repairs, second.body["messages"]) == ("Second.", [], messages)


async def test_a_clients_mistake_goes_to_no_other_target(rig):
    weir, second = await two_targets(rig, (await rig.backend(fail(400, "Bad top_k."))).url)
    reply = await weir.chat()
    assert (reply.status, reply.error["message"], second.requests) == (400, "Bad top_k.", [])


async def test_an_unreachable_backend_is_named_by_cause_not_by_address(rig):
    port = free_port()
    weir = await rig.gateway(
        backends={"b": {"url": f"127.0.0.1:{port}"}}, models={"m": {"targets": [{"backend": "b"}]}}
    )
    reply = await weir.chat()
    assert (reply.status, reply.error["message"]) == (502, "The backend cannot be reached: connection refused.")


async def test_the_connect_timeout(rig):
    """The server takes the connection but never begins the TLS handshake."""
    server = await rig.enter_async_context(
        await asyncio.start_server(lambda _, writer: rig.callback(writer.close), "127.0.0.1")
    )
    backends = {"b": {"type": "vllm", "url": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"}}
    models = {"m": {"targets": [{"backend": "b"}]}}
    reply = await (await rig.gateway(backends=backends, models=models, timeouts={"connect": 0.05})).chat()
    assert (reply.status, reply.error["code"]) == (504, "backend_timeout")
    assert "connection" in reply.error["message"]


PINGS = [step for _ in range(500) for step in (b": ping\n\n", 0.02)]
ENDLESS = [step for _ in range(500) for step in (HALF, 0.02)]


@pytest.mark.parametrize(
    ("steps", "name", "attempts"),
    [
        ([HANG], "first_event", 3),
        ([ROLE, *PINGS], "first_event", 3),
        ([HALF, *PINGS], "idle", 1),
        (ENDLESS, "total", 1),
        ([HANG], "total", 1),
    ],
    ids=range(5),
)
async def test_each_timeout_is_named(rig, steps, name, attempts):
    weir = await rig.weir(raw(*steps), timeouts={name: 0.4})
    reply = await weir.chat(stream=True)
    assert f"`timeouts.{name}`" in reply.error["message"]
    assert (reply.error["code"], reply.finish, len(weir.backend.requests)) == ("backend_timeout", None, attempts)
    await asyncio.wait_for(weir.backend.hung_up.wait(), 10)


async def test_only_the_total_timeout_limits_an_unstreamed_reply(rig):
    body = json.dumps({"choices": [{"message": {"content": "Late."}}]}).encode()
    weir = await rig.weir(
        raw(0.3, body[:9], 0.3, body[9:]), raw(HANG), timeouts={"first_event": 0.1, "idle": 0.1, "total": 2}
    )
    assert (await weir.chat()).content == "Late."
    assert "`timeouts.total`" in (await weir.chat()).error["message"]


async def test_silence_is_filled_and_a_retry_is_still_possible(rig):
    go_on = asyncio.Event()
    weir = await rig.weir(raw(go_on, RESET), say("Hello."), keep_alive={"first": 0.01, "every": 0.01})
    async with weir.http.post(
        f"{weir.url}/v1/chat/completions", json={"model": "m", "messages": HI, "stream": True}
    ) as response:
        assert await response.content.readexactly(28) == b": keep-alive\n\n" * 2
        go_on.set()
        rest = await response.read()
    assert rest.endswith(DONE)
    assert rest.count(b'"role"') == 1


async def test_a_failure_after_a_keep_alive_is_an_error_event(rig):
    weir = await rig.weir(raw(0.2, sse({"error": {"message": "No.", "code": 400}})), keep_alive={"first": 0.01})
    reply = await weir.chat(stream=True)
    assert (reply.status, reply.error["message"], reply.done) == (200, "No.", False)


@pytest.mark.parametrize("steps", [[HANG], [ROLE, HALF, HANG]], ids=["before the first token", "after it"])
async def test_the_backend_is_cancelled_when_the_client_leaves(rig, log, stream, steps):
    weir = await rig.weir(raw(*steps))
    asking = asyncio.create_task(weir.chat(stream=stream))
    await weir.backend.called.wait()
    await asyncio.sleep(0.05)
    asking.cancel()
    await asyncio.wait_for(weir.backend.hung_up.wait(), 10)
    assert ([line["status"] for line in log], len(weir.backend.requests)) == ([499], 1)


async def test_the_backend_is_cancelled_when_the_reply_is_cut(rig, stream):
    weir = await rig.weir(raw(chunk(content="Done.<|im_end|>"), *ENDLESS))
    reply = await weir.chat(stream=stream)
    assert (reply.content, reply.finish) == ("Done.", "stop")
    await asyncio.wait_for(weir.backend.hung_up.wait(), 5)


async def test_a_slow_client_slows_the_backend_and_is_not_a_timeout(rig):
    written = 0

    async def flood(request, body):
        nonlocal written
        response = await raw(ROLE)(request, body)
        for written in range(1, 401):  # noqa: B007
            await response.write(chunk(content="x" * 250_000))
        await response.write(chunk("stop"))
        return response

    weir = await rig.weir(flood, timeouts={"idle": 1})
    async with weir.http.post(
        f"{weir.url}/v1/chat/completions", json={"model": "m", "messages": HI, "stream": True}
    ) as response:
        await asyncio.sleep(1.5)
        assert written < 300
        assert (await response.read()).endswith(DONE)


@pytest.mark.parametrize(
    ("limit", "steps"),
    [
        ("event_bytes", [b"data: " + b"x" * 3000, HANG]),
        ("event_bytes", [b"data: x\n" * 3000, HANG]),
        ("reply_bytes", [b'{"a": "' + b"x" * 3000, HANG]),
        ("reply_bytes", [HALF * 100, HANG]),
    ],
    ids=range(4),
)
async def test_an_endless_event_or_reply_is_given_up(rig, stream, limit, steps):
    weir = await rig.weir(raw(*steps), limits={limit: 2000})
    assert f"`limits.{limit}`" in (await weir.chat(stream=stream)).error["message"]
    assert len(weir.backend.requests) == 1


async def test_a_redirect_is_not_followed(rig):
    elsewhere = await rig.backend()
    weir = await rig.weir(answer({}, 307, {"Location": elsewhere.url}))
    assert ((await weir.chat()).status, elsewhere.requests) == (502, [])


async def test_connections_are_reused_and_not_capped(rig):
    peers, queue = [], asyncio.Event()

    async def backend(request, body):
        peers.append(request.transport)
        if len(peers) == 150:
            queue.set()
        await queue.wait()
        return await say("Hello.")(request, body)

    weir = await rig.weir(backend)
    await asyncio.gather(*(weir.chat(stream=True) for _ in range(150)))
    await weir.chat(stream=True)
    assert peers[-1] in peers[:-1]


async def test_a_failed_request_is_freed_without_the_collector(rig, stream):
    weir = await rig.weir(fail(503, "Busy."), raw(b"not JSON"), raw(chunk(content="a"), RESET))
    gc.collect()
    gc.disable()
    rig.callback(gc.enable)
    assert (await weir.chat(stream=stream, user="the last")).error
    await weir.send("GET", "/healthz")
    assert [each for each in gc.get_objects() if type(each) is ChatRequest and "user" in each.body] == []
