"""Time to first token on two llama-servers of which one is slow, under `least_busy` and under `load`.

python -m benchmarks.fleet.balance
"""

import asyncio
import json
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from benchmarks.fleet.streams import Stream, client_of, keep_streaming
from tests.processes import Running, weir
from tests.real import servers

TOKENS, WARM_UP, SECONDS = 8, 8, 35
CASES = {
    # Clients, the slow replica's slots and share of its core, and the other's slots.
    "A quarter of the speed": (6, 2, 0.25, 2),
    "A quarter of the slots": (5, 1, 1, 4),
}
_PERIOD = 0.04


async def throttle(server: Running, share: float) -> None:
    try:
        while share < 1:
            server.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(_PERIOD * (1 - share))
            server.process.send_signal(signal.SIGCONT)
            await asyncio.sleep(_PERIOD * share)
    finally:
        server.process.send_signal(signal.SIGCONT)


async def load(url: str, clients: int, slow: Running, share: float) -> list[Stream]:
    streams: list[Stream] = []
    enough, throttling = asyncio.Event(), asyncio.create_task(throttle(slow, share))
    async with client_of(url) as client, asyncio.TaskGroup() as group:
        for _ in range(clients):
            group.create_task(keep_streaming(client, TOKENS, streams, enough))
        await asyncio.sleep(WARM_UP)
        early = len(streams)
        await asyncio.sleep(SECONDS)
        enough.set()
    throttling.cancel()
    return streams[early:]


def measure(case: str, clients: int, slow_slots: int, share: float, other_slots: int) -> None:
    with ExitStack() as stack:
        slow, other = (
            stack.enter_context(servers.llama_server("-np", slots, "--metrics")) for slots in (slow_slots, other_slots)
        )
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "weir.yaml")
        backends = {"slow": {"url": slow.url}, "other": {"url": other.url}}
        for balance in ("least_busy", "load"):
            model = {"balance": balance, "targets": [{"backend": name} for name in backends]}
            config.write_text(json.dumps({"backends": backends, "models": {"smollm2": model}}))
            with weir("--config", config) as gateway:
                streams = asyncio.run(load(gateway.url, clients, slow, share))
            waits = [stream.first_token for stream in streams]
            on_slow = sum(stream.backend == "slow" for stream in streams)
            times = f"{median(waits):.2f} s | {quantiles(waits, n=20)[-1]:.2f} s"
            print(f"| {case} | `{balance}` | {len(streams)} | {on_slow} | {times} |", flush=True)


if __name__ == "__main__":
    print(
        "| The slow replica has | `balance` | Streams | On the slow one | Median | p95 |\n|---|---" + "|--:" * 4 + "|"
    )
    for name, case in CASES.items():
        measure(name, *case)
