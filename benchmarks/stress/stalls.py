"""How long a request at the size limit keeps another stream waiting."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from itertools import pairwise

from benchmarks import markdown
from benchmarks.fronts import CHAT, CONVERSING
from benchmarks.samples import CODE, tools
from benchmarks.stress.client import Order, Outcome, Tally, Verdict, ask
from benchmarks.stress.report import Check
from benchmarks.stress.rig import Gateway, Rig, backend, route
from benchmarks.stress.script import Form, Script

_LIMIT, _CONTAINERS, _KEYS = 64 << 20, 500_000, 1_000_000
"""weir's defaults."""
_KEYS_OF_A_TOOL = 26
_LONGEST_SECONDS = 2
_TICK = 0.005
_SMALL = Order(Script(1))
Shape = Callable[[Order, int], Order]
"""Fills an order up to nearly so many bytes."""


def _one_string(order: Order, size: int) -> Order:
    return replace(order, history=["word " * (size // 5), "Yes."])


def _code(order: Order, size: int) -> Order:
    return replace(order, history=[CODE * int(size / len(CODE) / 1.07), "Yes."])  # Escapes add to it.


def _many_messages(order: Order, size: int) -> Order:
    count = int(size / _LIMIT * _CONTAINERS * 0.98) // 2 * 2
    return replace(order, history=["x" * (size // count - 33)] * count)


def _many_tools(order: Order, size: int) -> Order:
    offer = tools(int(size / _LIMIT * _KEYS * 0.98) // _KEYS_OF_A_TOOL)
    description = "x" * (size // len(offer) - 820)
    script = Script(1, form=Form.TEXT_CALL, least_bytes=order.script.least_bytes)
    return replace(order, script=script, tools=[tool | {"description": description} for tool in offer])


_SHAPES: dict[str, Shape] = {
    "One string": _one_string,
    "One string of code": _code,
    "Messages, as many as allowed": _many_messages,
    "Tools, as many as allowed": _many_tools,
    "The same tools, written into the prompt": lambda order, size: replace(_many_tools(order, size), model="prompted"),
}


async def run(rig: Rig) -> None:
    size, tally, stalls, rows = rig.scaled(_LIMIT), Tally(), [], []
    # A sidecar has no room for the largest of them, and must say so.
    expected = frozenset({Verdict.WHOLE, Verdict.TOO_LARGE} if rig.sidecar else {Verdict.WHOLE})
    # The large requests go to a process of their own, whose pauses the other stream does not feel.
    with backend() as other:
        backends = {"sound": rig.section("sound"), "other": replace(rig, backend=other).section("sound")}
        models = {
            "sound": route("sound"),
            "large": route("other"),
            "prompted": route("other", needs=["tools_in_prompt"]),
        }
        async with rig.gateway(backends=backends, models=models, limits={"body_bytes": size}) as gateway:
            quiet, _ = await _longest_silence(gateway, replace(_SMALL, model="large"))
            for name, shape in _SHAPES.items():
                gateway.forget_peak()
                for front in CONVERSING:
                    order = Order(Script(1, least_bytes=size * 8 // 10), front, "large", expected=expected)
                    stall, outcome = await _longest_silence(gateway, shape(order, size - 1000))
                    stalls.append(stall)
                    tally.add(outcome)
                figures = (f"{stall * 1000:,.0f}" for stall in stalls[-len(CONVERSING) :])
                rows.append([name, *figures, f"{gateway.server.peak_mib():,.0f}"])
    served = f"{tally.verdicts[Verdict.WHOLE]} of {tally.verdicts.total()}"
    unless = ", or refused as too large for the container" if rig.sidecar else ""
    found = f"{max(stalls) * 1000:,.0f} ms at most, against {quiet * 1000:.0f} ms beside a small request"
    rig.report.checks += [
        Check(f"A request at the size limit is served{unless}", not tally.surprises, served, tally.examples),
        Check(
            f"It stalls other streams for under {_LONGEST_SECONDS} s", max(stalls) < _LONGEST_SECONDS, found, timed=True
        ),
    ]
    head = [f"Longest stall beside {markdown.figure(size / 2**20)} MiB, ms", *(front.name for front in CONVERSING)]
    rig.report.tables.append(markdown.table([*head, "Peak, MiB"], rows))


async def _longest_silence(gateway: Gateway, order: Order) -> tuple[float, Outcome]:
    """In a stream that has a word every few milliseconds, from before the order is sent until after its reply."""
    body, ticks = order.body(), asyncio.Queue[float]()
    ticking = Order(Script(0, words=10_000, gap=_TICK), CHAT)
    ticker = asyncio.create_task(ask(gateway.session, ticking, lambda: ticks.put(time.monotonic())))

    async def hear_out() -> None:
        """Before the reply is parsed, which can stall this process for seconds."""
        end = time.monotonic() + 20 * _TICK  # What a request leaves behind takes time to free.
        while heard[-1] < end:
            heard.append(await asyncio.wait_for(ticks.get(), 30))

    try:
        heard = [await asyncio.wait_for(ticks.get(), 30)]
        outcome = await ask(gateway.session, order, body=_in_pieces(body), before_judging=hear_out)
    finally:
        ticker.cancel()
    return max(later - earlier for earlier, later in pairwise(heard)), outcome


async def _in_pieces(body: bytes) -> AsyncIterator[bytes]:
    """One write of it all would stall this process too."""
    for at in range(0, len(body), 1 << 20):
        yield body[at : at + (1 << 20)]
        await asyncio.sleep(0)
