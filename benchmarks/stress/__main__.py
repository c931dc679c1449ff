"""Puts weir under stress, prints what it finds as Markdown, and exits with 1 if a check fails."""

import argparse
import asyncio
import signal
import sys
import time

import aiohttp
import uvloop

from benchmarks.processes import StartError, allow_many_sockets
from benchmarks.stress import floods, growth, idlers, mixed, overload, shared, stalls, streams
from benchmarks.stress.report import Check, Report
from benchmarks.stress.rig import SIDECAR_MIB, Rig, backend

_MODULES = (streams, mixed, shared, growth, stalls, floods, idlers, overload)
PARTS = {module.__name__.rpartition(".")[2]: module for module in _MODULES}
_PART_SECONDS = 900


async def stress(parts: list[str], scale: float, sidecar: bool = False) -> Report:
    with backend() as server:
        rig = Rig(server, scale, sidecar)
        for name in parts:
            began, earlier = time.monotonic(), len(rig.peaks)
            try:
                await asyncio.wait_for(PARTS[name].run(rig), _PART_SECONDS * max(scale, 1))
            except (StartError, aiohttp.ClientError, OSError, LookupError) as error:
                rig.report.checks.append(
                    Check(f"The part `{name}` runs to its end", False, type(error).__name__, [error])
                )
            peak = max(rig.peaks[earlier:], default=0)
            print(f"{name}: {time.monotonic() - began:.0f} s, peak {peak:.0f} MiB", file=sys.stderr)
    if sidecar:
        peak = max(rig.peaks, default=0)
        claim = f"Given a sidecar's limit of {SIDECAR_MIB} MiB, weir stays under it throughout"
        rig.report.checks.append(Check(claim, 0 < peak < SIDECAR_MIB, f"{peak:.0f} MiB at most"))
    found = f"{len(rig.complaints):,} logged"
    rig.report.checks.append(Check("weir meets no bug of its own", not rig.complaints, found, rig.complaints[:3]))
    return rig.report


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.stress", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the counts and the sizes")
    parser.add_argument("--sidecar", action="store_true", help="tell weir the sidecar's memory limit, and check it")
    options = parser.parse_args()

    allow_many_sockets()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers are stopped too.
    report = uvloop.run(stress(options.parts, options.scale, options.sidecar))
    print(report.markdown())
    return bool(report.failed)


if __name__ == "__main__":
    sys.exit(main())
