"""What clients see when each of two replicas in turn is frozen, stopped and killed under streaming load.

python -m benchmarks.fleet.loss llama-server|vllm [--tokens N]
"""

import argparse
import asyncio
import json
import os
import signal
import tempfile
import urllib.request
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from benchmarks.fleet.streams import TOPICS, Stream, client_of, keep_streaming
from tests.processes import Running, eventually, weir
from tests.real import servers

CLIENTS = 4
_UNROUNDED = ("--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32")
"""With fewer bits, llama-server's greedy reply depends on what else is in its batch."""
SERVERS: dict[str, Callable[[], AbstractContextManager[Running]]] = {
    "llama-server": lambda: servers.llama_server("-np", CLIENTS, *_UNROUNDED, precision="f32"),
    "vllm": lambda: servers.vllm("", servers.SMALL, "--served-model-name", "smollm2"),
}


class Fleet(ExitStack):
    """Two replicas behind weir. A lost one is replaced by a change to the config."""

    def __init__(self, start: Callable[[], AbstractContextManager[Running]]) -> None:
        super().__init__()
        self._start = start
        self._config = Path(self.enter_context(tempfile.TemporaryDirectory()), "weir.yaml")
        self.replicas: dict[str, Running] = {}

    def start(self) -> None:
        self.replicas = {name: self.enter_context(self._start()) for name in "ab"}
        self._write_config()
        self.gateway = self.enter_context(weir("--config", self._config))

    def replace(self, name: str) -> None:
        reloads = len(self.gateway.events("config reloaded"))
        self.replicas[name] = self.enter_context(self._start())
        self._write_config()
        eventually(lambda: len(self.gateway.events("config reloaded")) > reloads)

    def _write_config(self) -> None:
        backends = {name: {"url": replica.url} for name, replica in self.replicas.items()}
        model = {"balance": "least_busy", "resume": True, "targets": [{"backend": name} for name in backends]}
        self._config.write_text(json.dumps({"backends": backends, "models": {"smollm2": model}}))

    def all_up(self) -> bool:
        with urllib.request.urlopen(f"{self.gateway.url}/metrics") as page:
            return all(line.endswith(b" 1.0\n") for line in page if line.startswith(b"weir_backend_up"))

    def resumed(self) -> int:
        return sum("resume" in line["repairs"] for line in self.gateway.events("request"))

    def signal(self, name: str, number: signal.Signals) -> None:
        """Only the first process gets SIGTERM, as in a container."""
        with suppress(ProcessLookupError):
            (os.kill if number is signal.SIGTERM else os.killpg)(self.replicas[name].process.pid, number)


async def uninterrupted(url: str, tokens: int) -> dict[str, Stream]:
    streams = {topic: Stream(topic) for topic in TOPICS}
    async with client_of(url) as client:
        for stream in streams.values():
            await stream.run(client, tokens)
    return streams


async def under_load(fleet: Fleet, victim: str, number: signal.Signals | None, tokens: int) -> list[Stream]:
    """The signal comes when the victim is in the middle of a reply. The load goes on until that reply has ended."""
    streams: list[Stream] = []
    enough = asyncio.Event()

    def in_the_middle() -> list[Stream]:
        return [each for each in streams if each.backend == victim and tokens / 4 <= len(each.arrivals) <= tokens / 2]

    async with client_of(fleet.gateway.url) as client, asyncio.TaskGroup() as clients:
        for _ in range(CLIENTS):
            clients.create_task(keep_streaming(client, tokens, streams, enough))
        while not (struck := in_the_middle()):  # noqa: ASYNC110 - polling keeps the streams plain.
            await asyncio.sleep(0.01)
        if number:
            fleet.signal(victim, number)
        while not struck[0].ended or len(streams) < 2 * CLIENTS:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        enough.set()
    return streams


def measure(fleet: Fleet, number: signal.Signals | None, expected: dict[str, Stream], tokens: int) -> None:
    streams, resumed = [], fleet.resumed()
    for victim in fleet.replicas:
        eventually(fleet.all_up)
        streams += asyncio.run(under_load(fleet, victim, number, tokens))
        if number is signal.SIGSTOP:
            fleet.signal(victim, signal.SIGCONT)
        elif number:
            fleet.signal(victim, signal.SIGKILL)
            if (number, victim) != (signal.SIGKILL, "b"):  # Nothing follows that.
                fleet.replace(victim)
    errors = sum(bool(each.error) for each in streams)
    same_text = sum(each.text == expected[each.topic].text for each in streams)
    same_usage = sum(each.usage == expected[each.topic].usage for each in streams)
    pause = max(each.longest_pause for each in streams)
    cells = [number.name if number else "none", len(streams), fleet.resumed() - resumed, errors, same_text, same_usage]
    print("|", " | ".join(map(str, cells)), f"| {pause:.1f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=SERVERS)
    parser.add_argument("--tokens", type=int, default=40, help="of each reply")
    options = parser.parse_args()
    with Fleet(SERVERS[options.server]) as fleet:
        fleet.start()
        expected = asyncio.run(uninterrupted(fleet.gateway.url, options.tokens))
        print(
            "| Signal | Streams | Resumed | Errors | Same text | Same usage | Longest pause |\n|---" + "|--:" * 6 + "|"
        )
        for number in (None, signal.SIGSTOP, signal.SIGTERM, signal.SIGKILL):
            measure(fleet, number, expected, options.tokens)


if __name__ == "__main__":
    main()
