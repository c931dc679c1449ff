"""Prints a Markdown table of each gateway's cost. It exits with 1 if weir or the relay gives a wrong reply."""

import argparse
import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp

from benchmarks.overhead import chart
from benchmarks.overhead.backend import Backend
from benchmarks.overhead.contenders import CONTENDERS, Contender, other_weir
from benchmarks.overhead.results import FLOOR, Results
from benchmarks.overhead.scenarios import SCENARIOS, Bench, WrongReplyError
from benchmarks.processes import StartError, allow_many_sockets

_TIMEOUT = aiohttp.ClientTimeout(total=130)


async def start(contender: Contender, backend: Backend, scale: float, stack: AsyncExitStack) -> Bench:
    server, headers = await asyncio.to_thread(stack.enter_context, contender.start(backend.url))
    session = aiohttp.ClientSession(
        server.url,
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
        headers={"Content-Type": "application/json", **headers},
        timeout=_TIMEOUT,
    )
    return Bench(contender, server, await stack.enter_async_context(session), backend, scale)


async def play_round(results: Results, scale: float) -> None:
    """With fresh processes."""
    backend = Backend()
    async with backend.running(), AsyncExitStack() as stack:
        benches = {name: await start(CONTENDERS[name], backend, scale, stack) for name in [FLOOR, *results.gateways]}
        for scenario in results.scenarios:
            for name, bench in benches.items():
                cell, once = (scenario, name), bench.contender.slow and SCENARIOS[scenario].steady
                if cell in results.failures or (once and results.figures[cell]):
                    continue
                try:
                    results.figures[cell].append(figure := await SCENARIOS[scenario].measure(bench))
                    print(f"{scenario:16}{name:8}{figure:10.1f} {SCENARIOS[scenario].unit}", file=sys.stderr)
                except (WrongReplyError, aiohttp.ClientError, TimeoutError) as error:
                    results.failures[cell] = str(error) or type(error).__name__


def main() -> int:
    gateways = [name for name in CONTENDERS if name != FLOOR]
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=gateways, default=gateways, help="beside the relay")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--scale", type=float, default=1, help="less than 1 for a quick try, whose figures mean little")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also write an SVG chart")
    parser.add_argument("--beside", type=Path, metavar="WEIR", help="also measure another install's `weir` command")
    options = parser.parse_args()
    gateways = [name for name in gateways if name in options.contenders]
    if options.beside:
        CONTENDERS["other"] = other_weir(options.beside)
        gateways.append("other")

    allow_many_sockets()
    results = Results([name for name in SCENARIOS if name in options.scenarios], gateways)
    try:
        for number in range(1, options.rounds + 1):
            print(f"Round {number} of {options.rounds}", file=sys.stderr)
            asyncio.run(play_round(results, options.scale))
    except StartError as error:
        sys.exit(str(error))
    print(results.markdown())
    if options.chart:
        options.chart.write_text(chart.draw(results), encoding="utf-8")
    return any(name in (FLOOR, "weir") for _, name in results.failures)


if __name__ == "__main__":
    sys.exit(main())
