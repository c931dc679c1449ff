"""Clients that never finish a request, and clients that stop reading a reply."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from benchmarks import markdown
from benchmarks.stress.client import Order, Verdict, ask
from benchmarks.stress.report import Check
from benchmarks.stress.rig import Gateway, Rig, eventually
from benchmarks.stress.script import Script

_TIMEOUT = 1
_PATIENCE = 15
"""A server may read on for some seconds after its answer, so that a reset does not destroy it."""
_EACH, _READERS = 100, 10
_REPLY_WORDS, _PADDING = 5000, 10_000
_HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: weir\r\n"


@dataclass(frozen=True)
class Idler:
    opening: bytes
    drip: bytes = b""
    """Is sent again and again, well within the timeout."""


IDLERS = {
    "Sends nothing": Idler(b""),
    "Stops in its headers": Idler(_HEAD),
    "Drips its headers": Idler(_HEAD + b"X-Padding: ", b"x"),
    "Stops in its second request's headers": Idler(b"GET /healthz HTTP/1.1\r\nHost: weir\r\n\r\n" + _HEAD),
    "Stops in its body": Idler(_HEAD + b'Content-Length: 1000\r\n\r\n{"model":'),
    "Stops in a chunked body": Idler(_HEAD + b'Transfer-Encoding: chunked\r\n\r\n9\r\n{"model":\r\n'),
    "Drips its body": Idler(_HEAD + b"Content-Length: 1000000\r\n\r\n", b" "),
}


async def run(rig: Rig) -> None:
    async with rig.gateway(timeouts={"client": _TIMEOUT}) as gateway:
        await _never_finishing(rig, gateway)
        await _deaf(rig, gateway)
    async with rig.gateway(timeouts={"client": 600}) as gateway:
        await _not_reading(rig, gateway)


async def dropped_after(port: int, idler: Idler, patience: float) -> float:
    """In seconds. Infinite if the connection is still open in the end."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    began = time.monotonic()
    writer.write(idler.opening)
    reading = asyncio.create_task(reader.read())
    while not (await asyncio.wait([reading], timeout=_TIMEOUT / 4))[0] and time.monotonic() < began + patience:
        if not writer.is_closing():
            writer.write(idler.drip)
    seconds = time.monotonic() - began if reading.done() else inf
    writer.transport.abort()
    with suppress(ConnectionError):
        await reading
    return seconds


async def _never_finishing(rig: Rig, gateway: Gateway) -> None:
    count, port = rig.scaled(_EACH), gateway.server.port
    groups = (asyncio.gather(*(dropped_after(port, each, _PATIENCE) for _ in range(count))) for each in IDLERS.values())
    times = dict(zip(IDLERS, await asyncio.gather(*groups), strict=True))
    kept = [name for name in times if inf in times[name]]
    dropped = sum(seconds < inf for group in times.values() for seconds in group)
    found = f"{dropped:,} of {count * len(IDLERS):,}, with `timeouts.client` at {_TIMEOUT} s"
    rig.report.checks.append(Check("Clients that never finish headers or a body are dropped", not kept, found, kept))
    rows = ([name, f"not in {_PATIENCE}" if name in kept else f"{max(times[name]):.1f}"] for name in times)
    rig.report.tables.append(markdown.table(["A client that…", "Is dropped after, s"], rows))


async def _deaf(rig: Rig, gateway: Gateway) -> None:
    count = rig.scaled(_READERS, least=2)
    orders = [Order(Script(i, _REPLY_WORDS, _PADDING)) for i in range(count)]
    posts = (gateway.session.post(order.front.path, data=order.body(), headers=order.headers()) for order in orders)
    responses = await asyncio.gather(*posts)

    async def all_ended() -> bool:
        return not await rig.generations()

    await eventually(all_ended, 60)
    freed = count - await rig.generations()
    for response in responses:
        response.close()
    rig.report.checks.append(Check("Clients that stop reading lose their slots", freed == count, f"{freed} of {count}"))


async def _not_reading(rig: Rig, gateway: Gateway) -> None:
    """Each reply is far more than the sockets' buffers hold. In the end one client reads on, and the others vanish."""
    count, server, may_read = rig.scaled(_READERS, least=2), gateway.server, asyncio.Event()
    stopped = asyncio.Barrier(count + 1)

    async def stop() -> None:
        if not may_read.is_set():
            await stopped.wait()
            await may_read.wait()

    async def at_rest() -> bool:
        began = server.cpu_seconds()
        await asyncio.sleep(0.5)
        return server.cpu_seconds() - began < 0.005

    async def all_ended() -> bool:
        return not await rig.generations()

    before, orders = server.rss_mib(), (Order(Script(i, _REPLY_WORDS, _PADDING)) for i in range(count))
    patient, *vanishing = (asyncio.create_task(ask(gateway.session, order, stop)) for order in orders)
    await asyncio.wait_for(stopped.wait(), 60)
    await eventually(at_rest, 30)
    waiting, held = await rig.generations(), server.rss_mib() - before
    for task in vanishing:
        task.cancel()
    may_read.set()
    outcome = await patient
    passed = waiting == count and outcome.verdict is Verdict.WHOLE and await eventually(all_ended, 10)
    offer = _REPLY_WORDS * _PADDING / 2**20
    found = f"{waiting} of {count} replies of {offer:.0f} MiB wait; weir holds {held / count:.0f} MiB for each"
    rig.report.checks.append(Check("A client that stops reading slows its backend", passed, found, [outcome]))
