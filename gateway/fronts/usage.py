"""`GET /v1/usage`: what the caller's own key has used, and what it has left."""

from collections import Counter
from datetime import UTC, datetime

from aiohttp import web

from gateway.access.ledger import BILLIONTHS
from gateway.access.meter import period
from gateway.config.schema import Budget, Key
from gateway.http.call import HttpCall
from gateway.service import Service
from gateway.store.base import Store
from normalizers.codec import Json
from normalizers.errors import GatewayError

_LIMITS = {"requests_per_minute", "tokens_per_minute", "concurrency", "models", "expires"}


async def usage(call: HttpCall) -> web.StreamResponse:
    return call.json(await usage_of(call))


def own_key(call: HttpCall) -> Key:
    if call.caller.key is None:
        raise GatewayError(404, "Usage is counted by key, and this gateway asks for none.", code="unknown_url")
    return call.caller.key


async def usage_of(call: HttpCall) -> Json:
    key, name, now = own_key(call), call.caller.name, datetime.now(UTC)
    await call.service.ask_workers(_write_ledger)
    days = await call.service.ledger.month(name, now)
    budget = await budget_of(call.service.store, name, key.budget, now) if key.budget else None
    if not call.service.store.up:
        raise GatewayError(503, "This key's usage cannot be read just now.", code="store_unavailable", retry_after=1)
    return {
        "object": "usage",
        "key": name,
        "month": {"start": f"{now:%Y-%m}-01"} | totals_of(sum(days.values(), Counter())),
        "days": [{"date": date} | totals_of(totals) for date, totals in sorted(days.items())],
        "budget": budget,
        "limits": key.model_dump(mode="json", include=_LIMITS, exclude_none=True),
    }


async def _write_ledger(service: Service) -> None:
    await service.ledger.flush()


def totals_of(totals: Counter[str]) -> Json:
    return {
        "requests": totals["requests"],
        "prompt_tokens": totals["prompt_tokens"],
        "completion_tokens": totals["completion_tokens"],
        "total_tokens": totals["prompt_tokens"] + totals["completion_tokens"],
        "cost": totals["cost"] / BILLIONTHS,
    }


async def budget_of(store: Store, key: str, budget: Budget, now: datetime) -> Json:
    """From the counter that requests are refused on, which holds money in millionths."""
    counter, ends = period(budget, now)
    spent: float = await store.spent(key, counter)
    unit, limit = "tokens", budget.tokens or budget.money or 0
    if budget.money:
        unit, spent = "money", spent / 1e6
    amounts = {"limit": limit, "spent": spent, "remaining": max(round(limit - spent, 6), 0)}
    return {"unit": unit, "per": budget.per, **amounts, "resets_at": f"{ends:%Y-%m-%dT%H:%M:%SZ}"}
