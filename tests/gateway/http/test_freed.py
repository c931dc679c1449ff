"""What the memory budget takes back is free at once, and does not wait for the garbage collector."""

import asyncio
import gc
import json
import tracemalloc

import pytest

from benchmarks.fronts import CHAT, EMBEDDINGS, MESSAGES, RESPONSES
from benchmarks.stress.routes import OLLAMA, RERANK, TRANSCRIPTION, content_type, written
from tests.harness import DONE, chunk

SIZE = 2_000_000
WHOLE = {"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}], "data": [{"embedding": [1.0]}]}


async def server(rig, status, streamed):
    """It keeps nothing of what it is sent."""
    body = chunk("stop", content="Hi.") + DONE if streamed else json.dumps(WHOLE).encode()

    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        left = int((head.lower().partition(b"content-length:")[2].split() or [0])[0])
        while left:
            left -= len(await reader.read(left))
        writer.write(b"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body))
        writer.close()

    listener = await rig.enter_async_context(await asyncio.start_server(answer, "127.0.0.1", 0))
    return f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"


@pytest.mark.slow
@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    ("front", "streamed"),
    [(front, False) for front in (CHAT, EMBEDDINGS, RERANK, TRANSCRIPTION)]
    + [(front, True) for front in (CHAT, RESPONSES, MESSAGES, OLLAMA)],
    ids=lambda value: getattr(value, "name", None),
)
async def test_a_large_body_is_freed_when_its_request_ends(rig, front, streamed, status):
    backends = {"b": {"type": "openai", "url": await server(rig, status, streamed)}}
    weir = await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": "b"}]}})
    fields = {"model": "m", "stream": True, "store": False} if streamed else {"model": "m"}
    body = written(front, front.body(["x " * (SIZE // 2), "Yes.", "Hi."], []) | fields)

    async def pieces():
        yield body

    gc.disable()
    rig.callback(gc.enable)
    tracemalloc.start()
    rig.callback(tracemalloc.stop)
    headers = {"Content-Type": content_type(front)}
    async with weir.http.post(weir.url + front.path, data=pieces(), headers=headers) as response:
        await response.read()
    assert response.status == {200: 200, 500: 502}[status]
    for _ in range(100):
        if tracemalloc.get_traced_memory()[0] < SIZE:
            return
        await asyncio.sleep(0.01)
    pytest.fail(f"Still held: {tracemalloc.take_snapshot().statistics('lineno')[:2]}")
