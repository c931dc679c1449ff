"""The same work at its usual size and at ten times that, in one process, the usual first."""

import json
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import markdown
from benchmarks.fronts import CONVERSING
from benchmarks.samples import CODE, tools
from benchmarks.stress.client import Order, Tally, Verdict
from benchmarks.stress.report import Check
from benchmarks.stress.rig import Gateway, Rig, eventually, route
from benchmarks.stress.script import Form, Script

_MOST_GROWTH = 15
"""Linear growth is 10, and quadratic 100."""
_LEAST_MIB = 1
"""Less memory than this is lost in the allocator's steps."""
_MODELS = {"sound": route("sound"), "prompted": route("sound", needs=["tools_in_prompt"])}
Work = Callable[[Gateway, int, Tally], Awaitable[None]]


@dataclass(frozen=True)
class Cost:
    cpu_ms: float
    peak_mib: float
    """Above the idle process's."""


async def _long_requests(gateway: Gateway, messages: int, tally: Tally) -> None:
    script = Script(0, least_bytes=messages * len(CODE))
    orders = [Order(script, front, history=[CODE] * messages) for front in CONVERSING]
    await tally.drive(gateway.session, orders * 10, clients=3)


async def _long_replies(form: Form, gateway: Gateway, words: int, tally: Tally) -> None:
    """Paced, or weir would get many chunks in one read and handle them as one."""
    script = Script(0, words, padding=20, form=form, gap=0.001)
    await tally.drive(gateway.session, [Order(script, front) for front in CONVERSING], clients=3)


async def _many_tools(gateway: Gateway, count: int, tally: Tally) -> None:
    offer, ways = tools(count), {"sound": Form.CALL, "prompted": Form.TEXT_CALL}
    orders = [
        Order(Script(0, form=form, least_bytes=count * 500), front, model, tools=offer)
        for front in CONVERSING
        for model, form in ways.items()
    ]
    await tally.drive(gateway.session, orders * 5, clients=3)


async def _many_models(gateway: Gateway, count: int, tally: Tally) -> None:
    """Loads a config that has them, and asks each once."""
    names = [f"model-{count}-{i}" for i in range(count)]
    config = json.loads(gateway.config.read_text())
    config["models"] = {name: route("sound", model=f"Qwen/Qwen3-8B-{name}") for name in names}
    gateway.config.with_suffix(".new").write_text(json.dumps(config))
    gateway.config.with_suffix(".new").replace(gateway.config)
    gateway.server.process.send_signal(signal.SIGHUP)

    async def loaded() -> bool:
        async with gateway.session.get("/v1/models") as response:
            return names[-1] in await response.text()

    await eventually(loaded, 60)
    await tally.drive(gateway.session, [Order(Script(i), model=name) for i, name in enumerate(names)], clients=3)


_DIMENSIONS: dict[str, tuple[int, Work]] = {
    "Messages of 2 KB in a request": (100, _long_requests),
    "Chunks of text": (500, partial(_long_replies, Form.TEXT)),
    "Chunks of a native call": (500, partial(_long_replies, Form.CALL)),
    "Chunks of a call in the text": (500, partial(_long_replies, Form.TEXT_CALL)),
    "Tools": (30, _many_tools),
    "Models": (100, _many_models),
}


async def run(rig: Rig) -> None:
    tally, costs, rows = Tally(), [], []
    for name, (full_size, work) in _DIMENSIONS.items():
        size = rig.scaled(full_size, least=2)
        usual, tenfold = await _measure(rig, work, size, tally)
        costs.append((usual, tenfold))
        cpu = f"{usual.cpu_ms:,.0f} → {tenfold.cpu_ms:,.0f}"
        memory = f"{usual.peak_mib:.1f} → {tenfold.peak_mib:.1f}"
        rows.append([name, f"{size:,} → {size * 10:,}", cpu, f"{tenfold.cpu_ms / usual.cpu_ms:.1f}", memory])
    whole = f"{tally.verdicts[Verdict.WHOLE]:,} of {tally.verdicts.total():,}"
    rig.report.checks.append(
        Check("At ten times the size, replies are whole", not tally.surprises, whole, tally.examples)
    )
    rig.report.checks += linearity(costs)
    rig.report.tables.append(markdown.table(["Tenfold", "Count", "CPU, ms", "Times", "Peak over idle, MiB"], rows))


def linearity(costs: list[tuple[Cost, Cost]]) -> list[Check]:
    def check(what: str, growth: float, timed: bool) -> Check:
        found = f"at most {growth:.1f} times; with noise, {_MOST_GROWTH} passes"
        return Check(
            f"At ten times the size, {what} grows no faster than linearly", growth <= _MOST_GROWTH, found, (), timed
        )

    return [
        check("time", max(tenfold.cpu_ms / usual.cpu_ms for usual, tenfold in costs), timed=True),
        check(
            "memory", max(tenfold.peak_mib / max(usual.peak_mib, _LEAST_MIB) for usual, tenfold in costs), timed=False
        ),
    ]


async def _measure(rig: Rig, work: Work, size: int, tally: Tally) -> list[Cost]:
    async with rig.gateway(models=_MODELS) as gateway:
        await work(gateway, 1, tally)  # So that neither size pays for what is done only once.
        server, costs, idle = gateway.server, [], gateway.server.rss_mib()
        for count in (size, size * 10):
            gateway.forget_peak()
            before = server.cpu_seconds()
            await work(gateway, count, tally)
            costs.append(Cost((server.cpu_seconds() - before) * 1000, server.peak_mib() - idle))
    return costs
