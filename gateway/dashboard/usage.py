"""Who uses what: over a span from the workers' own counts, and for the month from the store."""

import asyncio
import time
from collections import Counter, defaultdict
from dataclasses import asdict
from datetime import UTC, datetime

from gateway.config.schema import Key
from gateway.fronts.usage import budget_of, totals_of
from gateway.history.usage import Used, Who
from gateway.service import Service
from normalizers.codec import Json

_LISTED = 100


async def usage(service: Service, span: str) -> Json:
    keys: dict[str, Used] = defaultdict(Used)
    users: dict[tuple[str, str | None], Used] = defaultdict(Used)
    models: dict[str, Used] = defaultdict(Used)
    for share in await service.ask_workers(_used, span, time.monotonic()):
        for (key, user, model), used in share.items():
            keys[key].add(used)
            models[model].add(used)
            if user != "":
                users[key, user].add(used)
    by_user = [{"key": key, "user": user} | asdict(used) for (key, user), used in users.items()]
    return {
        "keys": _largest_first([{"key": key} | asdict(used) for key, used in keys.items()]),
        "users": _largest_first(by_user)[:_LISTED],
        "user_count": len(users),
        "models": _largest_first([{"model": model} | asdict(used) for model, used in models.items()]),
    }


async def months(service: Service) -> Json:
    """Each key's month and budget, as the key itself gets them from `/v1/usage`."""
    now = datetime.now(UTC)
    config = service.snapshot.config
    await service.ask_workers(_flush_ledger)
    rows = await asyncio.gather(*(_month(service, name, key, now) for name, key in config.keys.items()))
    return {"keys": _largest_first(rows), "store_up": service.store.up, "has_redis": bool(config.store.redis)}


async def _flush_ledger(service: Service) -> None:
    await service.ledger.flush()


async def _used(service: Service, span: str, now: float) -> dict[Who, Used]:
    sums: dict[Who, Used] = defaultdict(Used)
    for step in service.telemetry.journal.usage.steps(span, now):
        for who, used in step.used.items():
            sums[who].add(used)
    return sums


async def _month(service: Service, name: str, key: Key, now: datetime) -> Json:
    days = await service.ledger.month(name, now)
    budget = await budget_of(service.store, name, key.budget, now) if key.budget else None
    return {"key": name, "budget": budget} | totals_of(sum(days.values(), Counter()))


def _largest_first(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: (-row["prompt_tokens"] - row["completion_tokens"], -row["requests"]))
