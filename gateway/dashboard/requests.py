"""Recent requests. Each worker keeps those that it served, so every one is asked."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from gateway.history.summaries import RequestSummary
from gateway.service import Service
from normalizers.codec import Json
from normalizers.errors import GatewayError, quoted

_LISTED = 100


class _Search(NamedTuple):
    """What one worker found."""

    kept: int
    found: int
    newest: list[RequestSummary]


async def listing(service: Service, wanted: dict[str, str]) -> Json:
    searches = await service.ask_workers(_search, wanted)
    entries = [entry for search in searches for entry in search.newest]
    entries.sort(key=lambda entry: entry.ended, reverse=True)
    return {
        "kept": sum(search.kept for search in searches),
        "found": sum(search.found for search in searches),
        "requests": [entry.describe() for entry in entries[:_LISTED]],
    }


async def detail(service: Service, number: str) -> Json:
    return _the_one(await service.ask_workers(_detail, number), number)


async def wire(service: Service, number: str) -> Json:
    return _the_one(await service.ask_workers(_wire, number), number)


def _the_one(answers: Sequence[Json | None], number: str) -> Json:
    for answer in answers:
        if answer:
            return answer
    raise GatewayError(404, f"Request {quoted(number)} is not among the recent ones.", code="not_kept")


async def _search(service: Service, wanted: dict[str, str]) -> _Search:
    entries = service.telemetry.journal.entries()
    found = [entry for entry in entries if entry.matches(wanted)]
    return _Search(len(entries), len(found), found[:_LISTED])


async def _detail(service: Service, number: str) -> Json | None:
    from gateway.dashboard import comparison  # Most gateways never need it.

    journal, entry = service.telemetry.journal, _entry(service, number)
    if not entry:
        return None
    kept = journal.buffer.kept.get(entry.number)
    words = await asyncio.to_thread(comparison.words, kept) if kept else None
    return entry.describe() | {"captures": journal.captures, "capture": words}


async def _wire(service: Service, number: str) -> Json | None:
    from gateway.dashboard import comparison

    entry = _entry(service, number)
    if not entry:
        return None
    kept = service.telemetry.journal.buffer.kept.get(entry.number)
    if not kept:
        raise GatewayError(404, "That request has no capture, or it has made room for newer ones.", code="not_kept")
    return await asyncio.to_thread(comparison.wire, kept)


def _entry(service: Service, number: str) -> RequestSummary | None:
    return next((entry for entry in service.telemetry.journal.entries() if str(entry.number) == number), None)
