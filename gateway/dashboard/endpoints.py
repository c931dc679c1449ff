"""The dashboard's routes. What they return is for the page alone, and may change with any version."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.access.operators import admit_operator
from gateway.dashboard import requests
from gateway.dashboard.assets import HEADERS, asset
from gateway.dashboard.explanations import EXPLANATIONS
from gateway.dashboard.overview import overview
from gateway.fronts.openai.bodies import error_body
from gateway.fronts.openai.endpoints import generate
from gateway.history.timeline import SPANS
from gateway.http.call import Endpoint, HttpCall
from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid
from normalizers.request.kinds import ChatRequest


async def _page(call: HttpCall) -> web.StreamResponse:
    """A browser cannot send a key when it navigates. So a refusal is the same empty page, which then asks for one."""
    if call.http.path.endswith("/"):
        return web.Response(status=308, headers={"Location": "../ui"})  # Relative, for a proxy that adds a prefix.
    try:
        admit_operator(call.http.headers, call.snapshot.config, call.snapshot.keys)
    except GatewayError as error:
        response = asset("index.html", error.status)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    return asset("index.html")


async def _asset(call: HttpCall) -> web.StreamResponse:
    return asset(call.name)


async def _about(call: HttpCall) -> Json:
    return {"user": call.caller.name or None, "repairs": EXPLANATIONS}


async def _overview(call: HttpCall) -> Json:
    if (span := call.http.query.get("span", "5m")) not in SPANS:
        raise invalid("span", f"`span` must be one of {', '.join(SPANS)}.")
    return await overview(call.service, span)


async def _requests(call: HttpCall) -> Json:
    return await requests.listing(call.service, dict(call.http.query))


async def _request(call: HttpCall) -> Json:
    return await requests.detail(call.service, call.name)


async def _wire(call: HttpCall) -> Json:
    return await requests.wire(call.service, call.name)


async def _models(call: HttpCall) -> Json:
    names = list(filter(call.caller.may_use, await call.snapshot.router.model_names()))
    return {"models": names, "needs_key": bool(call.snapshot.config.keys) and not call.caller.key}


async def _playground(call: HttpCall) -> web.StreamResponse:
    """Being on loopback opens the dashboard, but it is no way around the keys and their limits."""
    call.context.caller = call.snapshot.keys.identify(call.http.headers)
    call.record.key = call.caller.name or None
    return await generate(ChatRequest, call)


def _data(path: str, read: Callable[[HttpCall], Awaitable[Json]]) -> Endpoint:
    async def handle(call: HttpCall) -> web.StreamResponse:
        call.record.extra_headers = dict(HEADERS)
        return call.json(await read(call))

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
