"""Puts weir under stress, prints what it finds as Markdown, and exits with 1 if a check fails."""

import argparse
import asyncio
import sys
import time

import aiohttp
import uvloop

from benchmarks.processes import StartError, allow_many_sockets
from benchmarks.stress import growth, idlers, mixed, overload, stalls, streams
from benchmarks.stress.report import Check, Report
from benchmarks.stress.rig import Rig, backend

PARTS = {part.__name__.rpartition(".")[2]: part for part in (streams, mixed, growth, stalls, idlers, overload)}
_PART_SECONDS = 900


async def stress(parts: list[str], scale: float) -> Report:
    with backend() as server:
        rig = Rig(server, scale)
        for name in parts:
            began = time.monotonic()
            try:
                await asyncio.wait_for(PARTS[name].run(rig), _PART_SECONDS * max(scale, 1))
            except (StartError, aiohttp.ClientError, OSError, LookupError) as error:
                rig.report.checks.append(
                    Check(f"The part `{name}` runs to its end", False, type(error).__name__, [error])
                )
            print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    found = f"{len(rig.complaints):,} logged"
    rig.report.checks.append(Check("weir meets no bug of its own", not rig.complaints, found, rig.complaints[:3]))
    return rig.report


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.stress", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the counts and the sizes")
    options = parser.parse_args()

    allow_many_sockets()
    report = uvloop.run(stress(options.parts, options.scale))
    print(report.markdown())
    return bool(report.failed)


if __name__ == "__main__":
    sys.exit(main())
