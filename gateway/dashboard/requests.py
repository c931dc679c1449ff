"""Requests in flight and recent ones. Each worker keeps those that it serves, so every one is asked."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict

from gateway.dashboard.filters import matches
from gateway.history.captures import KeptCapture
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
    """The oldest of those in flight."""


async def listing(service: Service, query: dict[str, str]) -> Json:
    """One page. `older` is the next one's `before`."""
    since = -math.inf
    if query.get("span") in SPANS:
        since = start_of(query["span"], time.monotonic())
    try:
        before = float(query.get("before", "inf"))
    except ValueError:
        raise invalid("before", "`before` must be a number.") from None
    searches = await service.ask_workers(_search, query, since, before)
    ended = [request for search in searches for request in search.newest]
    page = sorted(ended, key=lambda request: request.ended, reverse=True)[:PAGE]
    in_flight = [request for search in searches for request in search.longest]
    longest = sorted(in_flight, key=lambda request: request.began)[:PAGE]
    found = sum(search.found for search in searches)
    remaining = sum(search.remaining for search in searches)
    return {
        "kept": sum(search.kept for search in searches),
        "found": found,
        "newer": found - remaining,
        "older": page[-1].ended if remaining > len(page) else None,
        "requests": [_describe(request) for request in page],
        "in_flight": sum(search.in_flight for search in searches),
        "longest": [_describe(request) for request in longest],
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


def _describe(request: RequestSummary) -> Json:
    """`at` is the time of day at which it ended, or now. Other times are in seconds since it began."""
    now = time.monotonic()

    def since_start(moment: float) -> float:
        return round((moment or now) - request.began, 5)

    attempts = [
        asdict(each) | {"began": since_start(each.began), "ended": since_start(each.ended), "open": not each.ended}
        for each in request.attempts
    ]
    return asdict(request) | {
        "at": round(time.time() - now + (request.ended or now), 2),
        "began": 0,
        "ended": since_start(request.ended),
        "first_content": since_start(request.first_content) if request.first_content else None,
        "repairs": dict(request.repairs),
        "attempts": attempts,
        "passed_over": [target._asdict() for target in request.passed_over],
    }


# The rest runs in every worker. Those that do not have the request answer None or False.


async def _search(service: Service, query: dict[str, str], since: float, before: float) -> _Search:
    journal = service.telemetry.journal
    ended = journal.ended()
    found = [request for request in ended if request.ended >= since and matches(request, query)]
    remaining = [request for request in found if request.ended < before]
    in_flight = [request for request in journal.in_flight() if matches(request, query)]
    return _Search(len(ended), len(found), len(remaining), remaining[:PAGE], len(in_flight), in_flight[:PAGE])


async def _cancel(service: Service, number: int) -> bool:
    return service.telemetry.journal.cancel(number)


async def _detail(service: Service, number: int) -> Json | None:
    from gateway.dashboard.comparison import compare  # Most gateways never need it.

    journal = service.telemetry.journal
    request = journal.find(number)
    if not request:
        return None
    capture = journal.buffer.kept.get(number)
    compared = await asyncio.to_thread(compare, capture, request) if capture else None
    return _describe(request) | {"captures": journal.captures, "capture": compared}


async def _wire(service: Service, number: int) -> Json | None:
    from gateway.dashboard.wire import bodies  # Most gateways never need it.

    capture = _capture(service, number)
    return await asyncio.to_thread(bodies, capture) if capture else None


async def _recording(service: Service, number: int) -> bytes | None:
    capture = _capture(service, number)
    if not capture:
        return None
    pending = capture.recording
    if not pending:
        raise GatewayError(404, "That request cannot be replayed.", code="not_kept")
    return await asyncio.to_thread(lambda: pending.finished().written())


def _capture(service: Service, number: int) -> KeptCapture | None:
    journal = service.telemetry.journal
    capture = journal.buffer.kept.get(number)
    if not capture and journal.find(number):
        raise GatewayError(404, "That request has no capture, or it has made room for newer ones.", code="not_kept")
    return capture
