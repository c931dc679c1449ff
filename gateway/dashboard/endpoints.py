"""The dashboard's routes. What they return is for the page alone, and may change with any version."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.access.operators import admit_operator
from gateway.dashboard.assets import HEADERS, asset
from gateway.dashboard.explanations import EXPLANATIONS
from gateway.dashboard.overview import overview
from gateway.fronts.openai.bodies import error_body
from gateway.fronts.openai.endpoints import generate
from gateway.history.entries import Entry
from gateway.history.timeline import SPANS
from gateway.http.visit import Endpoint, Visit
from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid, quoted
from normalizers.request.kinds import ChatRequest

_LISTED = 100


async def _page(visit: Visit) -> web.StreamResponse:
    """A browser cannot send a key when it navigates. So a refusal is the same empty page, which then asks for one."""
    if visit.http.path.endswith("/"):
        return web.Response(status=308, headers={"Location": "../ui"})  # Relative, for a proxy that adds a prefix.
    try:
        admit_operator(visit.http.headers, visit.edition.config, visit.edition.keys)
    except GatewayError as error:
        response = asset("index.html", error.status)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    return asset("index.html")


async def _asset(visit: Visit) -> web.StreamResponse:
    return asset(visit.name)


async def _about(visit: Visit) -> Json:
    return {"user": visit.caller.name or None, "repairs": EXPLANATIONS}


async def _overview(visit: Visit) -> Json:
    if (span := visit.http.query.get("span", "5m")) not in SPANS:
        raise invalid("span", f"`span` must be one of {', '.join(SPANS)}.")
    return overview(visit.service, span)


async def _requests(visit: Visit) -> Json:
    entries, wanted = visit.service.telemetry.journal.entries(), dict(visit.http.query)
    found = [entry for entry in entries if entry.matches(wanted)]
    listed = [entry.describe() for entry in found[:_LISTED]]
    return {"kept": len(entries), "found": len(found), "requests": listed}


async def _request(visit: Visit) -> Json:
    from gateway.dashboard import comparison  # Most gateways never need it.

    journal, entry = visit.service.telemetry.journal, _entry(visit)
    kept = journal.shelf.kept.get(entry.number)
    words = await asyncio.to_thread(comparison.words, kept) if kept else None
    return entry.describe() | {"captures": journal.captures, "capture": words}


async def _wire(visit: Visit) -> Json:
    from gateway.dashboard import comparison

    if not (kept := visit.service.telemetry.journal.shelf.kept.get(_entry(visit).number)):
        raise GatewayError(404, "That request has no capture, or it has made room for newer ones.", code="not_kept")
    return await asyncio.to_thread(comparison.wire, kept)


def _entry(visit: Visit) -> Entry:
    for entry in visit.service.telemetry.journal.entries():
        if str(entry.number) == visit.name:
            return entry
    raise GatewayError(404, f"Request {quoted(visit.name)} is not among the recent ones.", code="not_kept")


async def _models(visit: Visit) -> Json:
    names = list(filter(visit.caller.may_use, await visit.edition.router.model_names()))
    return {"models": names, "needs_key": bool(visit.edition.config.keys) and not visit.caller.key}


async def _playground(visit: Visit) -> web.StreamResponse:
    """Being on loopback opens the dashboard, but it is no way around the keys and their limits."""
    visit.caller = visit.edition.keys.identify(visit.http.headers)
    visit.record.key = visit.caller.name or None
    return await generate(ChatRequest, visit)


def _data(path: str, read: Callable[[Visit], Awaitable[Json]]) -> Endpoint:
    async def handle(visit: Visit) -> web.StreamResponse:
        visit.record.extra_headers = dict(HEADERS)
        return visit.json(await read(visit))

    return Endpoint("GET", f"/ui/data/{path}", handle, error_body, "operator")


ENDPOINTS = (
    Endpoint("GET", "/ui", _page, error_body, "page"),
    Endpoint("GET", "/ui/static/*", _asset, error_body, "page"),
    _data("about", _about),
    _data("overview", _overview),
    _data("requests", _requests),
    _data("requests/*", _request),
    _data("wire/*", _wire),
    _data("models", _models),
    Endpoint("POST", "/ui/playground", _playground, error_body, "playground"),
)
