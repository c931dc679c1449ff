"""A gateway with two workers, and a client that is tied to each."""

import asyncio
import os
import signal
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import aiohttp

from tests.harness import Process

TWO = {"workers": 2, "timeouts": {"client": 600}}


@dataclass
class Worker(Process):
    """A client whose connections all lead to one worker."""

    pid: int = 0


def events(weir, name):
    return [line for line in weir.lines if line["event"] == name]


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


async def tied(rig, weir, pid, other):
    """While the other is frozen, this worker accepts every connection."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=600)
    http = await rig.enter_async_context(aiohttp.ClientSession(connector=connector))
    worker = Worker(**vars(weir) | {"http": http, "pid": pid})
    with frozen(other):
        await asyncio.gather(*(worker.send("GET", "/healthz") for _ in range(12)))
    return worker


async def metric(weir, start):
    async with weir.http.get(f"{weir.admin_url}/metrics") as response:
        lines = (await response.text()).splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(start))


async def reaches(weir, start, value):
    async with asyncio.timeout(60):
        while await metric(weir, start) != value:  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def pair(rig, config, **options):
    weir = await rig.process(config | TWO, **options)
    first, second = (line["pid"] for line in events(weir, "worker ready"))
    return await tied(rig, weir, first, second), await tied(rig, weir, second, first)
