"""The mock backend: a chat server, and nothing else, that costs as little as it can.

A streamed request's prompt is its script: "KIND CHUNKS GAP_SECONDS". With a gap of 0, all chunks go in one write.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from itertools import cycle, islice

from aiohttp import web
from msgspec.json import decode

from benchmarks.processes import free_port
from benchmarks.samples import (
    DONE,
    EVENT_STREAM,
    OPEN_MODEL,
    Json,
    call_deltas,
    chunk,
    completion,
    counted_chunk,
    padded_chunk,
)

# Many of these could be the start of a call, a reasoning tag or an end token, and none is.
_MARKUP = ' if| a| <| b|:| x|[|0|]| =| {|"|name|"|:| 1|}|\n|<|table|>|<|to|p|>|</|t|d|>| ```|json|\n| <|<| 2'.split("|")  # noqa: SIM905
_LOOK_UPS = {
    "/health": {},
    "/version": {"version": "0"},
    "/v1/models": {
        "object": "list",
        "data": [{"id": "mock", "object": "model", "owned_by": "vllm", "root": OPEN_MODEL}],
    },
}
_OPENING = chunk({"role": "assistant", "content": ""})


def words(kind: str, count: int) -> list[str]:
    if kind == "markup":
        return [*islice(cycle(_MARKUP), count - 1), " end"]
    return [f" w{i}" for i in range(count)]


def digest(body: Json) -> str:
    """The whole of an unstreamed reply. It shows that the request reached the backend complete."""
    size = sum(len(message.get("content") or "") for message in body["messages"])
    return f"{len(body['messages'])} messages, {size} chars, {len(body.get('tools', []))} tools"


@cache
def _chunks(kind: str, count: int) -> list[bytes]:
    said = words(kind, count)
    if kind == "call":
        return list(map(chunk, call_deltas(said)))
    if kind == "counted":
        return [counted_chunk({"content": word}, number) for number, word in enumerate(said, 1)]
    if kind == "padded":
        return [padded_chunk({"content": word}, number) for number, word in enumerate(said)]
    return [chunk({"content": word}) for word in said]


class Backend:
    """It also answers the look-ups without which some gateways send it nothing."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.may_finish = asyncio.Event()
        self.may_finish.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=8 << 20)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_route("*", "/{path:.*}", self._other)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", self.port, backlog=2048).start()
            yield
        finally:
            await runner.cleanup()

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        body = decode(await request.read())
        if not body.get("stream"):
            return web.Response(body=completion({"content": digest(body)}, "stop"), content_type="application/json")
        prompt = body["messages"][-1]["content"]
        kind, count, gap = (prompt if isinstance(prompt, str) else prompt[0]["text"]).split()
        chunks = _chunks(kind, int(count))
        response = web.StreamResponse(headers=EVENT_STREAM)
        if not self.may_finish.is_set():
            response.force_close()  # Or later scenarios would find a pool of 1,000 idle connections.
        await response.prepare(request)
        await response.write(_OPENING)
        for data in chunks if float(gap) else [b"".join(chunks)]:
            await asyncio.sleep(float(gap))
            await response.write(data)
        await self.may_finish.wait()
        await response.write(chunk({}, "tool_calls" if kind == "call" else "stop") + DONE)
        return response

    async def _other(self, request: web.Request) -> web.Response:
        if request.path in _LOOK_UPS:
            return web.json_response(_LOOK_UPS[request.path])
        return web.json_response({"error": {"message": f"The backend has no {request.path}."}}, status=404)
