"""The routes for machines that watch weir."""

from aiohttp import web

from gateway.fronts.openai.bodies import error_body
from gateway.http.call import Endpoint, HttpCall
from normalizers.errors import GatewayError

# After weir's own path come those of the servers and gateways that it stands in for.
_ALIVE = ("/healthz", "/health/liveliness", "/health/liveness")
_READY = ("/readyz", "/health", "/v1/health", "/health/readiness", "/ping")


async def _root(call: HttpCall) -> web.StreamResponse:
    """Some clients ask for this before all else, to see whether a server is there."""
    return web.Response(text="weir is running\n")


async def _health(call: HttpCall) -> web.StreamResponse:
    return call.json({"status": "alive"})


async def _readiness(call: HttpCall) -> web.StreamResponse:
    if call.service.stopping:
        raise GatewayError(503, "weir is stopping.", code="not_ready", retryable=True)
    problems = await _engine_problems(call)
    if not call.service.ready:
        message = " ".join(["weir is waiting for its engine.", *problems])
        raise GatewayError(503, message, code="not_ready", retryable=True)
    if problems:
        return call.json({"status": "ready", "problems": problems})
    return call.json({"status": "ready"})


async def _engine_problems(call: HttpCall) -> list[str]:
    """Why each backend that weir runs itself is not serving."""
    problems = []
    for backend in call.service.backends:
        if not backend.adapter.up:
            try:
                await backend.adapter.wait_until_up(patient=False)
            except GatewayError as error:
                problems.append(error.message)
    return problems


async def _metrics(call: HttpCall) -> web.StreamResponse:
    from gateway.telemetry import prometheus  # Its library is loaded only where somebody scrapes.

    page = await prometheus.page(await call.service.instruments())
    return web.Response(body=page, headers={"Content-Type": prometheus.CONTENT_TYPE})


ENDPOINTS = (
    Endpoint("GET", "/", _root, error_body, "probe"),
    *(Endpoint("GET", path, _health, error_body, "probe") for path in _ALIVE),
    *(Endpoint("GET", path, _readiness, error_body, "probe") for path in _READY),
    Endpoint("GET", "/metrics", _metrics, error_body, "scraper"),
)
