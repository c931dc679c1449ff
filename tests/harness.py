"""A real gateway and a scripted backend, both on loopback in the test's own event loop."""

import asyncio
import json
import os
import re
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web

from gateway.config import load
from gateway.server.server import running
from gateway.service import Service
from tests.processes import ROOT, WEIR

HI = [{"role": "user", "content": "Hi."}]
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
DONE = b"data: [DONE]\n\n"
HANG, RESET = object(), object()


def sse(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def chunk(finish=None, **delta):
    return sse({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def raw(*steps, status=200, headers=None):
    """A reply made of steps: bytes to write, seconds to wait, an event to wait for, HANG or RESET."""

    async def reply(request, body):
        response = web.StreamResponse(status=status, headers=headers)
        for step in steps:
            if isinstance(step, bytes):
                await response.prepare(request)
                await response.write(step)
            elif step is RESET:
                await asyncio.sleep(0.05)
                request.transport.abort()
            elif isinstance(step, float):
                await asyncio.sleep(step)
            else:
                await (asyncio.Event() if step is HANG else step).wait()
        return response

    return reply


def answer(value, status=200, headers=None):
    return raw(json.dumps(value).encode(), status=status, headers=headers)


def fail(status, message, headers=None, **fields):
    return answer({"error": {"message": message, **fields}}, status, headers)


def say(text, finish="stop", **message):
    """A correct reply in OpenAI's protocol, streamed or not, as asked."""

    async def reply(request, body):
        if body.get("stream"):
            pieces = [chunk(role="assistant", **message), *(chunk(content=char) for char in text or ""), chunk(finish)]
            return await raw(*pieces, sse({"choices": [], "usage": USAGE}), DONE)(request, body)
        said = {"message": {"role": "assistant", "content": text, **message}} if "messages" in body else {"text": text}
        return web.json_response({"choices": [{"index": 0, "finish_reason": finish, **said}], "usage": USAGE})

    return reply


def events_on(exchange, decoder):
    return [event for piece in [*(piece for _, piece in exchange.pieces), b""] for event in decoder.feed(piece)]


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict


class Backend:
    """Gives `replies` in order and repeats the last. `probes` answers look-ups, by path, with JSON or a function."""

    LOOK_UPS = ("/tokenize", "/detokenize", "/apply-template", "/api/show")

    def __init__(self, replies, probes):
        self.replies, self.probes = list(replies), probes or {}
        self.requests, self.probed = [], []
        self.called, self.hung_up = asyncio.Event(), asyncio.Event()
        self.url, self.unavailable = "", False

    @property
    def body(self):
        return self.requests[-1].body

    async def handle(self, request):
        if self.unavailable:
            return web.Response(status=503)
        body = json.loads(await request.content.read() or "null")
        if request.method == "GET" or request.path.endswith(self.LOOK_UPS):
            self.probed.append(request.path)
            found = self.probes.get(request.path)
            found = await found(body) if callable(found) else found
            return web.Response(status=404) if found is None else web.json_response(found)
        self.requests.append(Seen(request.raw_path, request.headers, body))
        self.called.set()
        try:
            return await self.replies[min(len(self.requests), len(self.replies)) - 1](request, body)
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up.set()
            raise


@dataclass
class Reply:
    """What a client got. A stream's first choice is put together as a whole reply's would be."""

    status: int
    headers: dict
    text: str
    json: dict = None
    chunks: list = field(default_factory=list)
    done: bool = False
    error: dict = None
    message: dict = field(default_factory=dict)
    finish: str = None
    usage: dict = None

    def __post_init__(self):
        if "event-stream" not in self.headers["Content-Type"]:
            self.json = json.loads(self.text)
            self.error, self.usage = self.json.get("error"), self.json.get("usage")
            for choice in self.json.get("choices", [])[:1]:
                self.message, self.finish = (
                    choice.get("message", {"content": choice.get("text")}),
                    choice["finish_reason"],
                )
            return
        payloads = [line[6:] for line in self.text.split("\n") if line.startswith("data: ")]
        self.done = payloads[-1] == "[DONE]"
        self.chunks = [json.loads(payload) for payload in payloads if payload != "[DONE]"]
        for each in self.chunks:
            self.error, self.usage = each.get("error"), each.get("usage")
            for choice in each.get("choices", []):
                if choice["index"] == 0:
                    self._add(dict(choice.get("delta", {"content": choice.get("text")})))
                    self.finish = choice["finish_reason"]

    def _add(self, delta):
        for call in delta.pop("tool_calls", []):
            calls = self.message.setdefault("tool_calls", [])
            if call["index"] == len(calls):
                calls.append({name: json.loads(json.dumps(value)) for name, value in call.items() if name != "index"})
            else:
                function = calls[call["index"]][calls[call["index"]]["type"]]
                function["arguments"] = function.get("arguments", "") + call["function"]["arguments"]
        for name, value in delta.items():
            self.message[name] = self.message[name] + (value or "") if self.message.get(name) else value

    @property
    def content(self):
        return self.message.get("content") or ""

    @property
    def calls(self):
        functions = (call["function"] for call in self.message.get("tool_calls", []))
        return [(function["name"], json.loads(function["arguments"])) for function in functions]

    @property
    def repairs(self):
        return self.headers.get("x-weir-repairs", "").replace(",", " ").split()


@dataclass
class Client:
    url: str
    http: aiohttp.ClientSession
    service: Service
    admin_url: str = ""
    backend: Backend = None

    async def send(self, method, path, **options):
        async with self.http.request(method, self.url + path, **options) as response:
            return Reply(response.status, response.headers, (await response.read()).decode())

    async def post(self, path, headers=None, **body):
        return await self.send("POST", path, data=json.dumps({"model": "m", **body}), headers=headers)

    async def chat(self, **body):
        return await self.post("/v1/chat/completions", **{"messages": HI, **body})


@dataclass
class Process(Client):
    process: asyncio.subprocess.Process = None
    output: Path = None

    @property
    def lines(self):
        return [json.loads(line) for line in self.output.read_text().splitlines(True) if re.match(r"{.*}\n", line)]

    async def stop(self):
        """Its exit status, and what it logged besides its start and its stop."""
        self.process.terminate()
        status = await asyncio.wait_for(self.process.wait(), 30)
        return status, [line for line in self.lines if line["event"] not in ("listening", "stopping")]


class Rig(AsyncExitStack):
    async def backend(self, *replies, probes=None, tls=None):
        backend = Backend(replies or [say("Hello.")], probes)
        runner = web.ServerRunner(web.Server(backend.handle, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        self.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        backend.url = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
        return backend

    async def gateway(self, **config):
        config = load.from_data({"listen": "127.0.0.1:0", "retries": {"delay": 0.001}, **config})
        service, api, dashboard = await self.enter_async_context(running(config))
        http = await self.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        return Client(api.removesuffix("/v1"), http, service, dashboard.removesuffix("/ui"))

    async def process(self, config, env=None, command=WEIR):
        """A gateway in a process of its own."""
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (folder / "weir.yaml").write_text(json.dumps(config))
        env = {"WEIR_LISTEN": "0", "WEIR_CONFIG": str(folder / "weir.yaml") if config else "", **(env or {})}
        out = self.enter_context((folder / "log").open("wb"))
        process = await asyncio.create_subprocess_exec(
            *command, "serve", stdout=out, stderr=out, env=os.environ | env, cwd=ROOT
        )
        self.push_async_callback(process.wait)
        self.callback(lambda: process.returncode is None and process.kill())
        http = await self.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        weir = Process("", http, None, process=process, output=folder / "log")
        while not (started := [line for line in weir.lines if line["event"] == "listening"]):
            assert process.returncode is None, weir.output.read_text()
            await asyncio.sleep(0.05)
        weir.url, weir.admin_url = started[0]["url"].removesuffix("/v1"), started[0]["dashboard"].removesuffix("/ui")
        return weir

    async def weir(self, *replies, kind="vllm", model="Qwen/Qwen2.5-7B-Instruct", probes=None, settings=None, **config):
        """One model, `m`, on one scripted backend. `settings` go into the backend's section."""
        backend = await self.backend(*replies, probes=probes)
        config = {"models": {"m": {"targets": [{"backend": "b", "model": model}]}}, **config}
        client = await self.gateway(backends={"b": {"type": kind, "url": backend.url, **(settings or {})}}, **config)
        client.backend = backend
        return client
