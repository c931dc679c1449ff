"""More large bodies and replies at once than fit in memory, with small requests beside them."""

import asyncio
import gzip
from dataclasses import replace
from io import BytesIO

from benchmarks import markdown
from benchmarks.fronts import CHAT, MESSAGES, RESPONSES
from benchmarks.stress.client import Order, Tally, Verdict, ask
from benchmarks.stress.report import Check
from benchmarks.stress.rig import SIDECAR_MIB, Gateway, Rig, backend, eventually, route
from benchmarks.stress.routes import EMBEDDING_BATCH, OLLAMA, RERANK, TRANSCRIPTION
from benchmarks.stress.script import Script

_SIZE, _CLIENTS = 10_000_000, 30
_WHOLE_OR_REFUSED = frozenset({Verdict.WHOLE, Verdict.REFUSED})


def _floods(size: int) -> dict[str, Order]:
    """Each reply takes a second, so that the requests overlap."""
    brief = Script(1, words=4, gap=0.2, least_bytes=size)
    upload = Order(brief, CHAT, "large", history=["x" * size, "Yes."], expected=_WHOLE_OR_REFUSED)
    download = replace(upload, script=Script(1, words=4, gap=0.2, padding=size // 4), history=[], streamed=False)
    numbers = Script(1, words=4, gap=0.2, padding=size // 24)
    return {
        "Chats": upload,
        "Chats, compressed": replace(upload, compressed=True),
        "Messages with an emoji": replace(upload, front=MESSAGES, history=["x" * size + "🙂", "Yes."]),
        "Responses of many turns": replace(upload, front=RESPONSES, history=["x" * 500] * (size // 1000 * 2)),
        "Ollama's chats": replace(upload, front=OLLAMA),
        "Audio uploads": replace(upload, front=TRANSCRIPTION, streamed=False),
        "Replies to chats": download,
        "Replies to Responses, streamed": replace(download, front=RESPONSES, streamed=True),
        "Replies to reranks": replace(download, front=RERANK),
        "Embeddings": replace(download, front=EMBEDDING_BATCH, script=numbers, history=["x"] * (size // 10_000)),
    }


async def run(rig: Rig) -> None:
    size, clients = rig.scaled(_SIZE), rig.scaled(_CLIENTS, least=4)
    large, small, rows, peak, starved = Tally(), Tally(), [], 0.0, []
    with backend() as other:
        backends = {"sound": rig.section("sound"), "other": replace(rig, backend=other).section("sound")}
        models = {"sound": route("sound"), "large": route("other") | {"repairs": {"runaway": "off"}}}  # It is padded.
        async with rig.gateway(backends=backends, models=models) as gateway:
            for name, order in _floods(size).items():
                gateway.forget_peak()
                before = large.verdicts.copy()
                await _flood(gateway, order, clients, large, small)
                found, flood_peak = large.verdicts - before, gateway.server.peak_mib()
                peak = max(peak, flood_peak)
                if found[Verdict.WHOLE] < _fewest_whole(order):
                    starved.append(name)
                rows.append([name, str(found[Verdict.WHOLE]), str(found[Verdict.REFUSED]), f"{flood_peak:.0f}"])

            async def all_returned() -> bool:
                return await gateway.gauge("weir_memory_held_bytes") == [0]

            returned = await eventually(all_returned, 10)
    shed = f"{large.verdicts[Verdict.WHOLE]:,} whole, {large.verdicts[Verdict.REFUSED]:,} refused"
    beside = f"{small.verdicts[Verdict.WHOLE]:,} of {small.verdicts.total():,}"
    clean = not large.surprises and not starved
    rig.report.checks += [
        Check("In a flood, large requests are whole or get a clean 503", clean, shed, [*starved, *large.examples]),
        Check("Small requests are served beside them", not small.surprises, beside, small.examples),
        Check(f"A flood takes under {SIDECAR_MIB} MiB", peak < SIDECAR_MIB, f"{peak:.0f} MiB at most"),
        Check("All of the memory budget is given back", returned, "all" if returned else "not all"),
    ]
    head = [f"{clients} at once, of {markdown.figure(size / 1e6)} MB", "Whole", "Refused", "Peak, MiB"]
    rig.report.tables.append(markdown.table(head, rows))


def _fewest_whole(order: Order) -> int:
    """Streams cannot wait their turn, since they have begun. Where only one fits, all the others must give way."""
    return 1 if order.streamed and order.script.padding else 2


async def _flood(gateway: Gateway, order: Order, clients: int, large: Tally, small: Tally) -> None:
    body = gzip.compress(order.body(), 1) if order.compressed else order.body()

    async def client() -> None:
        large.add(await ask(gateway.session, order, body=BytesIO(body)))

    flood = asyncio.gather(*(client() for _ in range(clients)))
    while not flood.done():
        small.add(await ask(gateway.session, Order(Script(0))))
        await asyncio.wait([flood], timeout=0.05)
    await flood
