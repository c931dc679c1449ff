"""Throughput and memory with one worker and with more. The clients and the mock backend run in this process."""

import argparse
import asyncio
import json
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp
import uvloop

from benchmarks.fronts import CHAT
from benchmarks.markdown import figure, table
from benchmarks.overhead.backend import Backend, digest, words
from benchmarks.processes import Server, configured, free_port, serving, weir
from benchmarks.samples import Json, tools

_CLIENTS = 32
_CHUNKS = 1000
_HELLO = CHAT.body(["Say hello."], [])


@dataclass(frozen=True)
class Load:
    """One request, which every client sends again and again."""

    title: str
    body: Json
    key: str
    says: str
    units: int = 1
    """What one reply counts for."""


LOADS = [
    Load("Small requests a second", _HELLO | {"model": "free"}, "free", digest(_HELLO)),
    Load("The same, with a key's limits and a `concurrency`", _HELLO | {"model": "queued"}, "limited", digest(_HELLO)),
    Load(
        "Chunks of native calls a second, in bursts",
        CHAT.body([f"call {_CHUNKS} 0"], tools(3)) | {"model": "free", "stream": True},
        "free",
        "".join(words("call", _CHUNKS)),
        _CHUNKS,
    ),
]


@asynccontextmanager
async def _gateway(backend: Backend, workers: int) -> AsyncIterator[Server]:
    section = {"type": "vllm", "url": backend.url}
    config = {
        "workers": workers,
        "backends": {"free": section, "queued": section | {"concurrency": 1000}},
        "models": {name: {"targets": [{"backend": name, "model": "mock"}]} for name in ("free", "queued")},
        "keys": {"free": {"secret": "free"}, "limited": {"secret": "limited", "requests_per_minute": 10**9}},
    }
    port = free_port()
    with configured(config) as path, serving(weir(path, port), port) as server:
        async with asyncio.timeout(120):
            while '"listening"' not in server.log.read_text():  # noqa: ASYNC110 - the port opens before the workers do.
                await asyncio.sleep(0.05)
        yield server


async def _measure(server: Server, load: Load, seconds: float) -> tuple[float, float]:
    """Units a second, and the cores that weir used. To spare the cores, only one reply is read closely."""
    data, streamed = json.dumps(load.body).encode(), bool(load.body.get("stream"))

    async def ask(session: aiohttp.ClientSession) -> bytes:
        async with session.post(CHAT.path, data=data) as response:
            raw = await response.read()
        if response.status != 200 or (streamed and not raw.endswith(b"data: [DONE]\n\n")):
            raise RuntimeError(f"weir answered {response.status}: {raw[-300:]!r}")
        return raw

    async def client(session: aiohttp.ClientSession, until: float) -> int:
        replies = 0
        while time.monotonic() < until:
            await ask(session)
            replies += 1
        return replies

    async with aiohttp.ClientSession(server.url, headers={"Authorization": f"Bearer {load.key}"}) as session:
        raw, *_ = await asyncio.gather(*(ask(session) for _ in range(_CLIENTS)))
        if not CHAT.read(200, streamed, raw).says(load.says, streamed):
            raise RuntimeError("The reply is not what the backend said.")
        cpu, began = server.cpu_seconds(), time.monotonic()
        replies = sum(await asyncio.gather(*(client(session, began + seconds) for _ in range(_CLIENTS))))
        took = time.monotonic() - began
    return replies * load.units / took, (server.cpu_seconds() - cpu) / took


def _cell(results: list[tuple[float, float]]) -> str:
    rates, cores = zip(*results, strict=True)
    spread = f"{figure(min(rates))} to {figure(max(rates))}"
    return f"{figure(statistics.median(rates))} ({spread}) on {statistics.median(cores):.1f} cores"


async def compare(counts: list[int], rounds: int, seconds: float) -> str:
    backend = Backend()
    results: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    async with backend.running(), AsyncExitStack() as stack:
        servers = {count: await stack.enter_async_context(_gateway(backend, count)) for count in counts}
        idle = [figure(server.rss_mib()) for server in servers.values()]
        for _ in range(rounds):
            for load in LOADS:
                for count, server in servers.items():
                    results[load.title, count].append(await _measure(server, load, seconds))
        used = [figure(server.rss_mib()) for server in servers.values()]
    rows = [[load.title, *(_cell(results[load.title, count]) for count in counts)] for load in LOADS]
    rows += [["Memory of all processes when idle, MiB", *idle], ["The same after the load", *used]]
    return table(["", *(f"`workers: {count}`" for count in counts)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each load in each round")
    args = parser.parse_args()
    print(uvloop.run(compare(args.workers, args.rounds, args.seconds)))


if __name__ == "__main__":
    main()
