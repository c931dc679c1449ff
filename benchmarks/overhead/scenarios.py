"""What each contender is asked to do, and how its cost is read. A chunk's cost includes a share of its request's."""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import aiohttp

from benchmarks.fronts import CHAT, MESSAGES, RESPONSES, Front
from benchmarks.overhead.backend import Backend, digest, words
from benchmarks.overhead.contenders import Contender
from benchmarks.processes import Server
from benchmarks.samples import CODE, Json, tools

_PASS_SECONDS = 0.7
_PACED_CHUNKS, _PACE = 200, 0.01
_BURST_CHUNKS = 1000
_SLOW_SHARE = 0.2
"""Of the paced streams. So many still keep a slow contender's core busy, as all of them would."""


class WrongReplyError(Exception):
    pass


@dataclass(frozen=True)
class Stream:
    kind: str = "text"
    front: Front = CHAT
    tools: int = 0


def agent_request() -> Json:
    """About 200 KB: 100 messages, a third of them tool calls, and 30 tools."""
    messages: list[Json] = [{"role": "system", "content": CODE}]
    for i in range(33):
        function = {"name": f"tool_{i % 30}", "arguments": json.dumps({"arg_0": f"src/{i}.py"})}
        call = {"id": f"call_{i}", "type": "function", "function": function}
        messages += [
            {"role": "user", "content": CODE},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": CODE},
        ]
    return CHAT.body([], tools(30)) | {"messages": messages}


@dataclass
class Bench:
    """One contender, running."""

    contender: Contender
    server: Server
    session: aiohttp.ClientSession
    backend: Backend
    scale: float
    _begun: int = 0

    async def memory(self) -> float:
        """In MiB. It comes first, while the process is fresh."""
        await self._stream(Stream(), 5, 0)
        count, self._begun = self._scaled(1000), 0
        self.backend.may_finish.clear()
        try:
            streams = asyncio.gather(*(self._stream(Stream(), 5, 0, delay=i / 500) for i in range(count)))
            while self._begun < count and not streams.done():
                await asyncio.wait([streams], timeout=0.1)
            await asyncio.sleep(self.scale)
            loaded = self.server.rss_mib()
        finally:
            self.backend.may_finish.set()
        await streams
        return loaded

    async def small(self) -> float:
        return await self._cost(self._whole(CHAT.body(["Say hello."], [])), workers=16, most=3000)

    async def agent(self) -> float:
        return await self._cost(self._whole(agent_request()), workers=4, most=200)

    async def burst(self, stream: Stream) -> float:
        call = partial(self._stream, stream, _BURST_CHUNKS, 0)
        return await self._cost(call, workers=1 if self.contender.slow else 2, most=40) / _BURST_CHUNKS

    async def paced(self, stream: Stream) -> float:
        count, chunks = self._scaled(100 * (_SLOW_SHARE if self.contender.slow else 1)), self._scaled(_PACED_CHUNKS)
        await self._stream(stream, chunks, 0.001)
        before = self.server.cpu_seconds()
        await asyncio.gather(*(self._stream(stream, chunks, _PACE, delay=_PACE * i / count) for i in range(count)))
        return (self.server.cpu_seconds() - before) / (count * chunks) * 1e6

    async def _cost(self, call: Callable[[], Awaitable[None]], workers: int, most: int) -> float:
        """CPU microseconds for a call: a warm-up, then the median of three passes, or a slow contender's one."""

        async def worker(deadline: float) -> int:
            calls = 0
            while calls < self._scaled(most // workers) and (not calls or time.monotonic() < deadline):
                await call()
                calls += 1
            return calls

        passes = []
        for _ in range(2 if self.contender.slow else 4):
            before, deadline = self.server.cpu_seconds(), time.monotonic() + _PASS_SECONDS
            calls = sum(await asyncio.gather(*(worker(deadline) for _ in range(workers))))
            await asyncio.sleep(0.1 * self.scale)  # To count the work that a gateway puts off until after a reply.
            passes.append((self.server.cpu_seconds() - before) / calls * 1e6)
        return statistics.median(passes[1:])

    def _whole(self, body: Json) -> Callable[[], Awaitable[None]]:
        data, expected = json.dumps({"model": "mock", **body}).encode(), digest(body)

        async def call() -> None:
            async with self.session.post(CHAT.path, data=data) as response:
                _check(CHAT, response.status, False, await response.read(), expected)

        return call

    async def _stream(self, stream: Stream, chunks: int, gap: float, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        front = CHAT if self.contender.is_floor else stream.front
        body = front.body([f"{stream.kind} {chunks} {gap}"], tools(stream.tools)) | {"model": "mock", "stream": True}
        async with self.session.post(front.path, json=body | _STOP.get(front, {})) as response:
            raw = await response.content.readany()
            self._begun += 1
            raw += await response.read()
        _check(front, response.status, True, raw, "".join(words(stream.kind, chunks)), as_call=stream.kind == "call")

    def _scaled(self, count: float) -> int:
        return max(round(count * self.scale), 1)


_STOP: dict[Front, Json] = {CHAT: {"stop": ["<|end|>"]}, MESSAGES: {"stop_sequences": ["<|end|>"]}}


def _check(front: Front, status: int, streamed: bool, raw: bytes, expected: str, as_call: bool = False) -> None:
    try:
        reply = front.read(status, streamed, raw)
    except ValueError as error:
        raise WrongReplyError(str(error)) from None
    if reply.error is not None:
        raise WrongReplyError(f"status {status}, {reply.error!r:.200}")
    if not reply.finished:
        raise WrongReplyError(f"the reply ends with {reply.endings}")
    if not reply.says(expected, as_call):
        raise WrongReplyError("the reply is not what the backend said")


@dataclass(frozen=True)
class Scenario:
    title: str
    measure: Callable[[Bench], Awaitable[float]]
    unit: str = "µs"
    steady: bool = False
    """Noise hardly moves it, so a slow contender plays only one round."""


def _streams(name: str, title: str, stream: Stream) -> dict[str, Scenario]:
    return {
        f"{name}paced": Scenario(f"{title}, paced", partial(Bench.paced, stream=stream)),
        f"{name}burst": Scenario(f"{title}, in a burst", partial(Bench.burst, stream=stream)),
    }


SCENARIOS = {
    "memory": Scenario("Memory, 1,000 open streams", Bench.memory, "MiB", steady=True),
    "small": Scenario("Small request", Bench.small),
    "agent": Scenario("200 KB agent request", Bench.agent),
    **_streams("", "Streamed chunk", Stream()),
    **_streams("counted-", "Chunk with usage, as vLLM's", Stream("counted")),
    **_streams("padded-", "Chunk with padding, as OpenAI's", Stream("padded")),
    **_streams("armed-", "Chunk with tools armed", Stream("markup", tools=3)),
    **_streams("call-", "Chunk of a native call", Stream("call", tools=3)),
    **_streams("responses-", "Responses API chunk", Stream(front=RESPONSES)),
    **_streams("messages-", "Messages API chunk", Stream(front=MESSAGES)),
}
