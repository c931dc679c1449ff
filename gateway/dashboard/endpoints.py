"""The dashboard's routes. What they return is for the page alone, and may change with any version."""

from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from gateway.access.operators import admit_operator
from gateway.config.schema import Config
from gateway.dashboard import requests, usage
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


async def _root(call: HttpCall) -> web.StreamResponse:
    """On the dashboard's port this takes the probe's place. It answers the same, and only a browser obeys `Refresh`."""
    return web.Response(text="weir is running\n", headers={"Refresh": "0; url=ui"})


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


async def _icon(call: HttpCall) -> web.StreamResponse:
    """A browser that opens `/` asks for this. As an unknown route, it would be a new gateway's first failed request."""
    return asset("icon.svg")


async def _about(call: HttpCall) -> Json:
    """Small and cheap, for the page asks again and again."""
    config = call.snapshot.config
    return {
        "user": call.caller.name or None,
        "models": list(config.models),
        "asks_for_keys": config.asks_for_keys,
        "api": _clients_port(config),
    }


def _clients_port(config: Config) -> Json | None:
    """Where the clients' port is, if it is not the dashboard's own."""
    if not config.admin.listen:
        return None
    return {"listen": config.listen, "tls": config.tls is not None}


async def _explanations(call: HttpCall) -> Json:
    return EXPLANATIONS


def _span(call: HttpCall) -> str:
    span = call.http.query.get("span", "5m")
    if span not in SPANS:
        raise invalid("span", f"`span` must be one of {', '.join(SPANS)}.")
    return span


async def _overview(call: HttpCall) -> Json:
    return await overview(call.service, _span(call))


async def _usage(call: HttpCall) -> Json:
    return await usage.usage(call.service, _span(call))


async def _months(call: HttpCall) -> Json:
    return await usage.months(call.service)


async def _requests(call: HttpCall) -> Json:
    return await requests.listing(call.service, dict(call.http.query))


async def _request(call: HttpCall) -> Json:
    return await requests.detail(call.service, call.name)


async def _wire(call: HttpCall) -> Json:
    return await requests.wire(call.service, call.name)


async def _recording(call: HttpCall) -> bytes:
    return await requests.recording(call.service, call.name)


async def _cancel(call: HttpCall) -> Json:
    await requests.cancel(call.service, call.name)
    structlog.get_logger().info("request cancelled", number=call.name, by=call.caller.name or None)
    return {}


async def _models(call: HttpCall) -> Json:
    try:
        return {"models": await call.snapshot.catalog.base_models(call.caller.may_use)}
    except GatewayError:
        return {"models": []}  # Only the backends know the names, and none answers. The page still has to work.


async def _playground(call: HttpCall) -> web.StreamResponse:
    """Being on loopback opens the dashboard, but it is no way around the keys and their limits."""
    if not call.caller.key:
        call.context.caller = call.snapshot.keys.identify(call.http.headers)
    call.record.key = call.caller.name or None
    return await generate(ChatRequest, call)


def _data(path: str, read: Callable[[HttpCall], Awaitable[Json | bytes]], method: str = "GET") -> Endpoint:
    async def handle(call: HttpCall) -> web.StreamResponse:
        call.record.extra_headers = dict(HEADERS)
        return call.json(await read(call))

    return Endpoint(method, f"/ui/data/{path}", handle, error_body, "operator")


ENDPOINTS = (
    Endpoint("GET", "/", _root, error_body, "page"),
    Endpoint("GET", "/favicon.ico", _icon, error_body, "page"),
    Endpoint("GET", "/ui", _page, error_body, "page"),
    Endpoint("GET", "/ui/static/*", _asset, error_body, "page"),
    _data("about", _about),
    _data("explanations", _explanations),
    _data("overview", _overview),
    _data("usage", _usage),
    _data("months", _months),
    _data("requests", _requests),
    _data("requests/*", _request),
    _data("wire/*", _wire),
    _data("recording/*", _recording),
    _data("cancel/*", _cancel, "POST"),
    _data("models", _models),
    Endpoint("POST", "/ui/playground", _playground, error_body, "playground"),
)
