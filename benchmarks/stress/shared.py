"""The mixed requests again, on two workers that share a real Redis."""

from dataclasses import replace
from typing import cast

from redis import Redis

from benchmarks.processes import free_port, serving
from benchmarks.stress import mixed
from benchmarks.stress.report import Report
from benchmarks.stress.rig import Rig


async def run(rig: Rig) -> None:
    """Redis is small, so that the cache and the stored responses fill it. Its timeout is long, for a busy machine."""
    port, own = free_port(), replace(rig, report=Report())
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--maxmemory", "24mb"]
    with serving(["redis-server", *options], port), Redis("127.0.0.1", port) as redis:

        def pooled() -> int:
            return len(cast(list[object], redis.client_list())) - 1

        await mixed.run(own, pooled, workers=2, store={"redis": f"redis://127.0.0.1:{port}", "timeout": 10})
    rig.report.checks += [replace(check, claim=f"Two workers and Redis: {check.claim}") for check in own.report.checks]
