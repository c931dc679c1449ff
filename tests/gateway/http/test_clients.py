"""Clients that never finish, and too many of them."""

import asyncio
from contextlib import suppress

import pytest

from tests.harness import DONE, HANG, raw, say

HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n"
BODY = HEAD + b"Content-Length: 100000\r\n\r\n{"


@pytest.mark.parametrize("drips", [False, True])
@pytest.mark.parametrize(
    ("start", "answer"),
    [
        (b"", b""),
        (HEAD + b"X-Slow: ", b""),
        (b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n" + HEAD + b"X-Slow: ", b"HTTP/1.1 200"),
        (BODY, b"HTTP/1.1 408"),
    ],
    ids=["nothing", "headers", "second-request", "body"],
)
async def test_a_client_that_never_finishes_is_dropped(rig, start, answer, drips):
    weir = await rig.weir(timeouts={"client": 0.2})
    reader, writer = await asyncio.open_connection(*weir.url.removeprefix("http://").split(":"))
    rig.callback(writer.close)
    writer.write(start)
    got = b""
    async with asyncio.timeout(8):
        with suppress(ConnectionError):
            while not reader.at_eof():
                writer.write(b" " if drips and start else b"")
                with suppress(TimeoutError):
                    got += await asyncio.wait_for(reader.read(9999), 0.05)
    assert got[:12] == answer


async def test_a_steady_upload_and_a_long_reply_may_take_longer(rig):
    async def slowly(request, body):
        await asyncio.sleep(1.2)
        return await say("Hello.")(request, body)

    async def body():
        yield b'{"model": "m", "prompt": "Hi."'
        for _ in range(12):
            await asyncio.sleep(0.1)
            yield b" " * 4096
        yield b"}"

    weir = await rig.weir(slowly, timeouts={"client": 1})
    assert (await weir.send("POST", "/v1/completions", data=body())).content == "Hello."


async def test_past_the_limit_on_open_requests_clients_are_refused_and_probes_are_not(rig):
    weir = await rig.weir(raw(HANG), say("Hello."), limits={"open_requests": 1})
    first = asyncio.create_task(weir.chat())
    await weir.backend.called.wait()
    refused = await weir.chat()
    assert (refused.status, refused.error["code"], refused.headers["Retry-After"]) == (503, "gateway_overloaded", "1")
    assert (await weir.send("GET", "/readyz")).status == 200
    first.cancel()
    await weir.backend.hung_up.wait()
    assert (await weir.chat()).status == 200


async def test_a_stream_in_old_http_has_no_chunks_and_ends_with_its_connection(rig):
    weir, body = await rig.weir(), b'{"model": "m", "prompt": "Hi.", "stream": true}'
    reader, writer = await asyncio.open_connection(*weir.url.removeprefix("http://").split(":"))
    rig.callback(writer.close)
    writer.write(b"POST /v1/completions HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: %d\r\n\r\n" % len(body))
    writer.write(body)
    events = (await asyncio.wait_for(reader.read(), 10)).partition(b"\r\n\r\n")[2]
    assert (events[:7], b"\r" in events, events.endswith(DONE)) == (b"data: {", False, True)
