"""Requests in flight and recent ones. Each worker keeps those that it serves, so every one is asked."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from gateway.history.captures import Kept
from gateway.history.summaries import RequestSummary
from gateway.history.timeline import SPANS, start_of
from gateway.service import Service
from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid, quoted

_Answer = TypeVar("_Answer")

PAGE = 100
_LONGEST_NUMBER = 16


class _Search(NamedTuple):
    """What one worker found."""

    kept: int
    found: int
    remaining: int
    """Of those found, how many are on this page or an older one."""
    newest: list[RequestSummary]
    in_flight: int
    longest: list[RequestSummary]


async def listing(service: Service, wanted: dict[str, str]) -> Json:
    """One page. `older` is the next one's `before`."""
    since = start_of(wanted["span"], time.monotonic()) if wanted.get("span") in SPANS else -math.inf
    try:
        before = float(wanted.get("before", "inf"))
    except ValueError:
        raise invalid("before", "`before` must be a number.") from None
    searches = await service.ask_workers(_search, wanted, since, before)
    ended = [entry for search in searches for entry in search.newest]
    page = sorted(ended, key=lambda entry: entry.ended, reverse=True)[:PAGE]
    in_flight = [entry for search in searches for entry in search.longest]
    longest = sorted(in_flight, key=lambda entry: entry.began)[:PAGE]
    found, remaining = sum(search.found for search in searches), sum(search.remaining for search in searches)
    return {
        "kept": sum(search.kept for search in searches),
        "found": found,
        "newer": found - remaining,
        "older": page[-1].ended if remaining > len(page) else None,
        "requests": [entry.describe() for entry in page],
        "in_flight": sum(search.in_flight for search in searches),
        "longest": [entry.describe() for entry in longest],
    }


async def detail(service: Service, number: str) -> Json:
    return await _from_its_worker(service, _detail, number)


async def wire(service: Service, number: str) -> Json:
    return await _from_its_worker(service, _wire, number)


async def recording(service: Service, number: str) -> bytes:
    return await _from_its_worker(service, _recording, number)


async def cancel(service: Service, number: str) -> None:
    await _from_its_worker(service, _cancel, number, "in flight")


async def _from_its_worker(
    service: Service,
    question: Callable[[Service, int], Awaitable[_Answer | None]],
    number: str,
    where: str = "among the recent ones",
) -> _Answer:
    if number.isdecimal() and len(number) <= _LONGEST_NUMBER:
        for answer in await service.ask_workers(question, int(number)):
            if answer:
                return answer
    raise GatewayError(404, f"Request {quoted(number)} is not {where}.", code="not_kept")


async def _search(service: Service, wanted: dict[str, str], since: float, before: float) -> _Search:
    journal = service.telemetry.journal
    entries = journal.entries()
    found = [entry for entry in entries if entry.ended >= since and entry.matches(wanted)]
    remaining = [entry for entry in found if entry.ended < before]
    in_flight = [entry for entry in journal.in_flight() if entry.matches(wanted)]
    return _Search(len(entries), len(found), len(remaining), remaining[:PAGE], len(in_flight), in_flight[:PAGE])


async def _cancel(service: Service, number: int) -> bool:
    return service.telemetry.journal.cancel(number)


async def _detail(service: Service, number: int) -> Json | None:
    from gateway.dashboard import comparison  # Most gateways never need it.

    journal = service.telemetry.journal
    entry = journal.find(number)
    if not entry:
        return None
    kept = journal.buffer.kept.get(number)
    words = await asyncio.to_thread(comparison.words, kept, entry) if kept else None
    return entry.describe() | {"captures": journal.captures, "capture": words}


async def _wire(service: Service, number: int) -> Json | None:
    from gateway.dashboard import comparison

    kept = _capture(service, number)
    return await asyncio.to_thread(comparison.wire, kept) if kept else None


async def _recording(service: Service, number: int) -> bytes | None:
    kept = _capture(service, number)
    if not kept:
        return None
    pending = kept.recording
    if not pending:
        raise GatewayError(404, "That request cannot be replayed.", code="not_kept")
    return await asyncio.to_thread(lambda: pending.finished().written())


def _capture(service: Service, number: int) -> Kept | None:
    """None if the request is not this worker's."""
    journal = service.telemetry.journal
    kept = journal.buffer.kept.get(number)
    if not kept and journal.find(number):
        raise GatewayError(404, "That request has no capture, or it has made room for newer ones.", code="not_kept")
    return kept
