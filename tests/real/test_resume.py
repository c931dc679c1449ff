"""Streams of real servers, cut at each of many places, go on to the very reply that an uncut one gives."""

from itertools import count

import aiohttp
import pytest
from aiohttp import web

from tests.harness import WEATHER

pytestmark = [pytest.mark.real, pytest.mark.slow]

STORY = [{"role": "user", "content": "Write a story about a river."}]
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


class Cutter:
    """Stands before a server, and drops the next stream after `events` events. Of a dictation, it asks for the rest."""

    def __init__(self, http, server):
        self._http, self._server, self.events, self._begun = http, server, None, ""

    async def handle(self, request):
        body = await request.json() if request.can_read_body else None
        if body and body.get("continue_final_message"):
            self._begun = body["messages"][-1]["content"]
        if body and "vllm_xargs" in body and request.path.startswith("/v1/"):
            body["vllm_xargs"]["say"], self._begun = body["vllm_xargs"]["say"].removeprefix(self._begun), ""
        async with self._http.request(request.method, self._server + request.path_qs, json=body) as answer:
            if request.path == "/detokenize":
                self._begun = (await answer.json())["prompt"]
            if answer.content_type != "text/event-stream":
                return web.Response(status=answer.status, body=await answer.read())
            response, (events, self.events) = web.StreamResponse(), (self.events, None)
            await response.prepare(request)
            for sent in count():
                event = await answer.content.readuntil(b"\n\n")
                if not event or (sent == events and b'"finish_reason":null' in event):
                    break
                await response.write(event)
            return response


async def cut_everywhere(rig, log, server, kind, model, places, path="/v1/chat/completions", **body):
    """The replies, of which the first is uncut, and how many were resumed."""
    cutter = Cutter(await rig.enter_async_context(aiohttp.ClientSession()), server.url)
    runner = web.ServerRunner(web.Server(cutter.handle))
    await runner.setup()
    rig.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    backend = {"type": kind, "url": f"http://127.0.0.1:{runner.addresses[0][1]}", "breaker_failures": 999}
    weir = await rig.gateway(
        backends={"a": backend, "b": backend},
        models={"m": {"resume": True, "targets": [{"backend": name, "model": model} for name in "ab"]}},
    )
    replies = []
    for cutter.events in (None, *places):
        reply = await weir.post(path, stream=True, stream_options={"include_usage": True}, temperature=0, **body)
        assert reply.error is None
        counts = reply.usage["prompt_tokens"], reply.usage["completion_tokens"]
        replies.append((reply.message.get("reasoning_content"), reply.content, reply.calls, reply.finish, counts))
    return replies, sum("resume" in line.get("repairs", ()) for line in log)


@pytest.mark.parametrize(("fixture", "kind"), [("llama_server", "llamacpp"), ("vllm", "vllm")])
@pytest.mark.parametrize(
    "body", [{"messages": STORY}, {"path": "/v1/completions", "prompt": "One, two, three,"}], ids=["chat", "completion"]
)
async def test_a_greedy_reply_is_the_same(request, rig, log, fixture, kind, body):
    server = request.getfixturevalue(fixture)
    (whole, *cut), resumed = await cut_everywhere(rig, log, server, kind, "smollm2", [2, 5], max_tokens=8, **body)
    assert (cut, resumed) == ([whole] * 2, 2)


@pytest.mark.parametrize(
    ("said", "body"),
    [
        ("<think>\nOne two.\n</think>\n\nThree 你好 four.", {}),
        ("<think>One.</think>Two three four five six seven eight nine ten.", {"stop": ["a long stop string"]}),
        (f"<think>One.</think>Let me see.\n{CALL}", {"tools": [WEATHER]}),
    ],
    ids=["reasoning", "held-back-text", "call"],
)
async def test_vllms_parsers_are_none_the_wiser(rig, log, vllm_thinker, said, body):
    body = body | {"messages": STORY, "max_tokens": 80, "vllm_xargs": {"say": said}}
    (whole, *cut), resumed = await cut_everywhere(rig, log, vllm_thinker, "vllm", "thinker", range(3, 24, 2), **body)
    assert cut == [whole] * len(cut)
    assert resumed >= 2


@pytest.mark.parametrize(("said", "body"), [('So:\n{"a": 1}', {}), (CALL, {"tools": [WEATHER]})], ids=["json", "call"])
async def test_a_continuation_that_starts_with_a_brace_is_no_call(rig, log, vllm_wrong_parser, said, body):
    body = body | {"messages": STORY, "max_tokens": 80, "vllm_xargs": {"say": f"Well.{said}"}}
    (whole, *cut), resumed = await cut_everywhere(rig, log, vllm_wrong_parser, "vllm", "thinker", range(4, 8), **body)
    assert (cut, resumed) == ([whole] * 4, 4)
