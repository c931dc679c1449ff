"""A flood of requests at each of weir's limits, while those that fill it stay open."""

import asyncio
import statistics
from dataclasses import replace

from benchmarks import markdown
from benchmarks.fronts import CONVERSING
from benchmarks.stress.client import Order, Outcome, Tally, Verdict, ask
from benchmarks.stress.crowd import Crowd
from benchmarks.stress.report import Check
from benchmarks.stress.rig import Gateway, Rig, keys, route
from benchmarks.stress.script import Script

_PLACES, _FLOOD, _CLIENTS = 200, 5000, 100
_QUICK_SECONDS = 1
_PATIENCE = 10


async def run(rig: Rig) -> None:
    places, tally, rows, slowest = rig.scaled(_PLACES, least=2), Tally(), [], 0.0
    held = Order(Script(0, held=True))
    cases = {  # What is sent, how many are let in, how many more may queue, and the status for the rest.
        "A key's `concurrency`": (replace(held, key="limited"), places, 0, 429),
        "A backend's `concurrency` and `queue`": (replace(held, model="narrow"), places, places, 503),
        "`limits.open_requests`": (held, 3 * places, 0, 503),
    }
    config = {
        "backends": {"sound": rig.section("sound"), "narrow": rig.section("sound", concurrency=places, queue=places)},
        "models": {"sound": route("sound"), "narrow": route("narrow")},
        "keys": keys(anyone={}, limited={"concurrency": places}),
        "limits": {"open_requests": 3 * places},
    }
    right = total = 0
    async with rig.gateway(**config) as gateway:
        for name, (order, inside, queued, status) in cases.items():
            refusals = await _flood(rig, gateway, order, inside, queued, tally)
            times = [outcome.seconds * 1000 for outcome in refusals]
            count = sum(outcome.status == status for outcome in refusals)
            right, total, slowest = right + count, total + len(refusals), max(slowest, *times)
            rows.append([name, str(inside + queued), f"{count:,} × {status}", *_spread(times)])  # noqa: RUF001
    found = f"{right:,} of {total:,} refused; {tally.verdicts[Verdict.WHOLE]:,} that had a place arrive intact"
    quick = f"{slowest:,.0f} ms at most"
    rig.report.checks += [
        Check(
            "Overload gives 429s or 503s, not a queue", right == total and not tally.surprises, found, tally.examples
        ),
        Check(f"Each refusal takes under {_QUICK_SECONDS} s", slowest < _QUICK_SECONDS * 1000, quick, timed=True),
    ]
    head = [f"Overload, from {rig.scaled(_CLIENTS)} clients", "Places", "Refusals", "Median, ms", "Slowest, ms"]
    rig.report.tables.append(markdown.table(head, rows))


def _spread(times: list[float]) -> list[str]:
    return [markdown.figure(statistics.median(times)), markdown.figure(max(times))]


async def _flood(rig: Rig, gateway: Gateway, order: Order, inside: int, queued: int, tally: Tally) -> list[Outcome]:
    """Returns what became of the requests for which there was no place."""
    crowd, clients, refusals = Crowd(rig, gateway), rig.scaled(_CLIENTS), []
    extra = replace(order, expected=frozenset({Verdict.REFUSED}), patience=_PATIENCE)

    async def client() -> None:
        for i in range(rig.scaled(_FLOOD, least=6) // clients):
            refusals.append(
                outcome := await ask(gateway.session, replace(extra, front=CONVERSING[i % len(CONVERSING)]))
            )
            tally.add(outcome)
            if outcome.verdict is Verdict.LEFT:
                return

    async with rig.holding():
        await crowd.join([order] * (inside + queued), queued)
        await asyncio.gather(*(client() for _ in range(clients)))
    for outcome in await crowd.outcomes():
        tally.add(outcome)
    return refusals
