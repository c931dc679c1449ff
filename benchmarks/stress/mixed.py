"""Many requests of every kind, with faults on both sides, and what is left of them afterwards."""

import json
import time
from collections.abc import Callable
from itertools import islice

from benchmarks import markdown
from benchmarks.stress import traffic
from benchmarks.stress.client import Order, Tally, Verdict
from benchmarks.stress.crowd import Crowd
from benchmarks.stress.report import Check
from benchmarks.stress.rig import Gateway, Rig, eventually, session
from benchmarks.stress.script import Script

_WARM_UP, _REQUESTS, _CLIENTS = 10_000, 100_000, 200
_SETTLING_SECONDS = 15
_GROWTH_MIB = 5
"""Over the warm-up's peak. An allocator does not give back all that it has once needed."""
_FILLING_MIB = 20
"""What bounded caches and pools take in a full warm-up. A shorter one leaves them to fill afterwards."""
_GAUGES = {
    "Tasks": "weir_tasks",
    "Open requests": "weir_open_requests",
    "Bytes of the memory budget": "weir_memory_held_bytes",
    "Reservations": "weir_open_leases",
    "Requests at a backend": "weir_backend_active_requests",
    "Queued requests": "weir_backend_queued_requests",
}
_UNSERVED = (Verdict.FAILED, Verdict.REFUSED, Verdict.TOO_LARGE)
Level = dict[str, int]


async def run(rig: Rig, pooled: Callable[[], int] = lambda: 0, **settings: object) -> None:
    """`pooled` counts the connections that weir keeps open to its store. `settings` go into the config."""
    clients, orders, tally = rig.scaled(_CLIENTS, least=20), traffic.orders(seed=0), Tally()
    async with rig.gateway(**traffic.config(rig, concurrency=2 * clients) | settings) as gateway:
        before = await _level(rig, gateway, pooled)
        idle, began = gateway.server.rss_mib(), time.monotonic()
        async with session(gateway.server.url) as client:
            await tally.drive(client, islice(orders, rig.scaled(_WARM_UP)), clients)
            warm = gateway.server.peak_mib()
            await tally.drive(client, islice(orders, rig.scaled(_REQUESTS)), clients)
        seconds = time.monotonic() - began

        async def settled() -> bool:
            await rig.hang_up()
            return not excess(before, await _level(rig, gateway, pooled))

        await eventually(settled, _SETTLING_SECONDS)
        after, final = await _level(rig, gateway, pooled), gateway.server.rss_mib()
        accounts = await _accounts(gateway)
        admitted = await _admitted_at_once(rig, gateway, 2 * clients)

    allowed = _GROWTH_MIB + _FILLING_MIB * max(1 - rig.scale, 0)
    memory = (
        f"{idle:.0f} MiB idle, up to {warm:.0f} in the first {rig.scaled(_WARM_UP):,} requests, {final:.0f} after all"
    )
    counts = ", ".join(f"{name.lower()} {before[name]} → {after[name]}" for name in before)
    rig.report.checks += [
        *integrity(tally),
        accounts,
        Check("Memory stays at its level", final <= warm + allowed, memory),
        Check("Sockets, tasks and reservations return to their level", not excess(before, after), counts),
        Check(
            "A key has its whole concurrency again", admitted == 2 * clients, f"{admitted} of {2 * clients} admitted"
        ),
    ]
    rig.report.tables.append(_table(tally, f"{clients} clients, {seconds:.0f} s"))


def integrity(tally: Tally) -> list[Check]:
    def none_is(claim: str, *verdicts: Verdict, timed: bool = False) -> Check:
        count = sum(tally.surprises[verdict] for verdict in verdicts)
        evidence = [outcome for outcome in tally.examples if outcome.verdict in verdicts]
        return Check(claim, not count, f"{count:,} of {tally.verdicts.total():,} mixed requests", evidence, timed)

    return [
        none_is("No broken reply passes as whole", Verdict.PASSED_OFF, Verdict.SHORTENED),
        none_is("No reply reaches the wrong client", Verdict.FOREIGN),
        none_is("No reply is cut off, or fails in another form than its API's", Verdict.MALFORMED),
        none_is("No request fails that a backend could have served", *_UNSERVED, timed=True),
    ]


def excess(before: Level, after: Level) -> list[str]:
    return [name for name in before if after[name] > before[name]]


async def _level(rig: Rig, gateway: Gateway, pooled: Callable[[], int]) -> Level:
    sockets = gateway.server.sockets() - pooled()
    gauges = dict(zip(_GAUGES, await gateway.gauge(*_GAUGES.values()), strict=True))
    return {"Sockets": sockets, **gauges, "Generations": await rig.generations()}


async def _accounts(gateway: Gateway) -> Check:
    """The log says what each request of the key `counted` used. Its budget and its usage must say the same in sum."""
    sums = (0, 0, 0)

    async def agree() -> bool:
        nonlocal sums
        with gateway.server.log.open() as log:
            lines = [json.loads(line) for line in log if '"counted"' in line and line.endswith("\n")]
        logged = sum(line.get("prompt_tokens", 0) + line.get("completion_tokens", 0) for line in lines)
        async with gateway.session.get("/v1/usage", headers={"Authorization": "Bearer counted"}) as response:
            usage = await response.json()
        sums = logged, usage["budget"]["spent"], usage["month"]["total_tokens"]
        return logged > 0 and len(set(sums)) == 1

    agreed = await eventually(agree, _SETTLING_SECONDS)
    found = "{:,} in the log, {:,} of the budget, {:,} in `/v1/usage`".format(*sums)
    return Check("No token is lost or counted twice", agreed, found)


async def _admitted_at_once(rig: Rig, gateway: Gateway, count: int) -> int:
    """The store's own count of a key's reservations, which no gauge shows."""
    crowd = Crowd(rig, gateway)
    async with rig.holding():
        await crowd.join(Order(Script(i, held=True), model="alone", key="metered") for i in range(count))
    return sum(outcome.status == 200 for outcome in await crowd.outcomes())


def _table(tally: Tally, setting: str) -> str:
    counts = {
        "Whole": tally.verdicts[Verdict.WHOLE],
        "… of them, after a failed attempt": tally.rescued,
        "… of them, from the cache": tally.cached,
        "Ended in an error": tally.verdicts[Verdict.FAILED],
        "Refused by a key's limits": tally.verdicts[Verdict.REFUSED],
        "Left by the client": tally.verdicts[Verdict.LEFT],
    }
    head = [f"Mixed requests ({setting})", f"{tally.verdicts.total():,}"]
    return markdown.table(head, ([name, f"{count:,}"] for name, count in counts.items()))
