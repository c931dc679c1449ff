"""A chat server that does as each request's script says. It acts out the faults under /faulty, and not under /sound.

python -m benchmarks.stress.backend PORT
"""

import asyncio
import socket
import struct
import sys
from itertools import pairwise

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.json import decode, encode

from benchmarks.samples import ARGUMENT, DONE, EVENT_STREAM, TOOL, USAGE, Json, call_deltas, chunk, completion, event
from benchmarks.stress.script import Fault, Form, Script

_SPOILERS = {
    Fault.GARBAGE: b'data: {"choices": [\x00\xff{"delta\n\n',
    Fault.ERROR: event({"error": {"message": "The engine died.", "code": 500}}),
}


def _texts(script: Script, words: list[str]) -> list[str]:
    end_token = "" if script.fault else "<|im_end|>"  # It makes a reply whole, whatever follows.
    before, after = {
        Form.THOUGHT: ("<think>Let me see.</think>", end_token),
        Form.TEXT_CALL: (f'<tool_call>{{"name": "{TOOL}", "arguments": {{"{ARGUMENT}": "', '"}}</tool_call>'),
    }.get(script.form, ("", ""))
    texts = [before + words[0], *words[1:]]
    texts[-1] += after
    return texts


def _streamed(route: str, script: Script, words: list[str]) -> list[bytes]:
    """A piece for each word, and one for the end."""
    ending = event({"choices": [], "usage": USAGE}) + DONE
    if route == "audio/speech":
        return [*(word.encode() for word in words), b""]
    if route == "completion":
        return [event({"content": word, "stop": not word}) for word in [*words, ""]]
    if route == "completions":
        *pieces, finish = (event({"choices": [_text_choice(text)]}) for text in [*words, ""])
    elif script.form is Form.CALL:
        opening, *pieces = map(chunk, call_deltas(words))
        pieces[0], finish = chunk({"role": "assistant"}) + opening + pieces[0], chunk({}, "tool_calls")
    else:
        pieces = [chunk({"content": text}) for text in _texts(script, words)]
        pieces[0], finish = chunk({"role": "assistant"}) + pieces[0], chunk({}, "stop")
    return [*pieces, finish + ending]


def _whole(route: str, script: Script, words: list[str], inputs: int) -> list[bytes]:
    """In as many pieces as a stream would have."""
    text = "".join(_texts(script, words))
    if route == "embeddings":
        parts = (text[len(text) * i // inputs : len(text) * (i + 1) // inputs] for i in range(inputs))
        rows = [{"index": i, "embedding": list(map(float, map(ord, part)))} for i, part in enumerate(parts)]
        body = encode({"data": rows, "usage": USAGE})
    elif route == "rerank":
        body = encode({"model": "own", "results": [{"index": 0, "document": {"text": text}}], "usage": USAGE})
    elif route == "audio/transcriptions":
        body = encode({"text": text})
    elif route == "completions":
        body = encode({"choices": [_text_choice(text) | {"finish_reason": "stop"}], "usage": USAGE})
    elif script.form is Form.CALL:
        function = {"name": TOOL, "arguments": encode({ARGUMENT: text}).decode()}
        body = completion({"tool_calls": [{"id": "call_0", "type": "function", "function": function}]}, "tool_calls")
    else:
        body = completion({"content": text}, "stop")
    cuts = (len(body) * i // (script.words + 1) for i in range(script.words + 2))
    return [body[start:end] for start, end in pairwise(cuts)]


def _text_choice(text: str) -> Json:
    return {"index": 0, "text": text, "finish_reason": None if text else "stop"}


def _prompt(body: Json) -> str:
    if "messages" in body:
        prompt = body["messages"][-1]["content"]
    else:
        prompt = body.get("prompt") or body.get("query") or body["input"]
    last = prompt if isinstance(prompt, str) else prompt[-1]
    return last if isinstance(last, str) else last["text"]


def _headers(route: str, streamed: bool) -> dict[str, str]:
    if route == "audio/speech":
        return {"Content-Type": "audio/mpeg"}
    return EVENT_STREAM if streamed else {"Content-Type": "application/json"}


def _reset(request: web.Request, last_words: bytes = b"") -> None:
    if transport := request.transport:
        transport.write(last_words)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()


class Backend:
    def __init__(self) -> None:
        self._open = 0
        self._idle: set[asyncio.Transport | None] = set()
        self._released = asyncio.Event()
        self._released.set()

    def app(self) -> web.Application:
        app = web.Application(client_max_size=256 << 20, middlewares=[self._track])
        routes = "chat/completions|completions|embeddings|rerank|audio/speech|audio/transcriptions"
        app.router.add_post(f"/{{kind:faulty|sound}}/v1/{{route:{routes}}}", self._generate)
        app.router.add_post("/{kind:faulty|sound}/{route:completion}", self._generate)
        app.router.add_post("/{order:hold|release}", self._gate)
        app.router.add_get("/open", self._count)
        app.router.add_post("/hang-up", self._hang_up)
        return app

    @web.middleware
    async def _track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._idle.discard(request.transport)
        try:
            return await handler(request)
        finally:
            self._idle.add(request.transport)

    async def _hang_up(self, request: web.Request) -> web.Response:
        for transport in filter(None, self._idle):
            transport.close()
        self._idle.clear()
        return web.Response()

    async def _gate(self, request: web.Request) -> web.Response:
        (self._released.clear if request.match_info["order"] == "hold" else self._released.set)()
        return web.Response()

    async def _count(self, request: web.Request) -> web.Response:
        return web.json_response(self._open)

    async def _generate(self, request: web.Request) -> web.StreamResponse:
        is_form = request.content_type == "multipart/form-data"
        body = dict(await request.post()) if is_form else decode(await request.read())
        size = request.content_length or 0
        script, route = Script.of(_prompt(body)), request.match_info["route"]
        if size < script.least_bytes:
            return web.json_response({"error": {"message": f"Only {size} bytes arrived."}}, status=400)
        fault = script.fault if request.match_info["kind"] == "faulty" else None
        if fault is Fault.STATUS:
            return web.Response(status=502, text="<h1>Bad Gateway</h1>", content_type="text/html")
        if fault is Fault.NOT_HTTP:
            _reset(request, b"\x15\x03\x01\x00\x02\x02\x46\r\n\r\n")
            return web.Response()
        words = script.said(key=request.headers["X-Request-Id"].partition("-")[0])
        inputs = len(given) if isinstance(given := body.get("input"), list) else 1
        pieces = _streamed(route, script, words) if body.get("stream") else _whole(route, script, words, inputs)
        if fault in _SPOILERS:
            pieces[script.fault_at] = _SPOILERS[fault] + (DONE if script.fault_at == script.words else b"")
        elif fault:
            del pieces[script.fault_at :]
        response = web.StreamResponse(headers=_headers(route, bool(body.get("stream"))))
        self._open += 1
        try:
            await response.prepare(request)
            await self._send(response, script, pieces)
            if fault is Fault.STALL:
                await asyncio.Future()
            if fault is Fault.RESET:
                _reset(request)
        except ConnectionError:
            pass
        finally:
            self._open -= 1
        return response

    async def _send(self, response: web.StreamResponse, script: Script, pieces: list[bytes]) -> None:
        half = len(pieces) // 2
        for part in (pieces[:half], pieces[half:]) if script.held else (pieces,):
            for data in part if script.gap else [b"".join(part)]:
                await asyncio.sleep(script.gap)
                await response.write(data)
            if script.held:
                await self._released.wait()


if __name__ == "__main__":
    web.run_app(
        Backend().app(),
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=4096,
        access_log=None,
        handler_cancellation=True,
        keepalive_timeout=3600,
        loop=uvloop.new_event_loop(),
    )
