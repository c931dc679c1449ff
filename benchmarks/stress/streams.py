"""Thousands of streams, all open at once, on every front."""

from benchmarks.fronts import CONVERSING
from benchmarks.stress.client import Order, Tally, Verdict
from benchmarks.stress.crowd import Crowd
from benchmarks.stress.report import Check
from benchmarks.stress.rig import Rig
from benchmarks.stress.script import Form, Script

_STREAMS, _WORDS = 5000, 24
_ARRIVING_TOGETHER = 500


async def run(rig: Rig) -> None:
    count, forms = rig.scaled(_STREAMS, least=12), list(Form)
    orders = [
        Order(Script(i, _WORDS, form=forms[i % len(forms)], gap=0.02, held=True), CONVERSING[i % len(CONVERSING)])
        for i in range(count)
    ]
    async with rig.gateway() as gateway:
        crowd, idle = Crowd(rig, gateway), gateway.server.rss_mib()
        async with rig.holding():
            for at in range(0, count, _ARRIVING_TOGETHER):
                await crowd.join(orders[at : at + _ARRIVING_TOGETHER])
            together, loaded = min(crowd.open, await rig.generations()), gateway.server.rss_mib()
        tally = Tally.of(await crowd.outcomes())
    whole = tally.verdicts[Verdict.WHOLE]
    found = f"{together:,} open at once, {whole:,} intact; {loaded:.0f} MiB, up from {idle:.0f}"
    rig.report.checks.append(
        Check(f"{count:,} concurrent streams arrive intact", together == whole == count, found, tally.examples)
    )
