"""The routes for machines that watch weir."""

from aiohttp import web

from gateway.fronts.openai.bodies import error_body
from gateway.http.call import Endpoint, HttpCall
from normalizers.errors import GatewayError


async def _health(call: HttpCall) -> web.StreamResponse:
    return call.json({"status": "alive"})


async def _readiness(call: HttpCall) -> web.StreamResponse:
    if not call.service.ready:
        why = "is stopping" if call.service.stopping else "is waiting for its engine"
        raise GatewayError(503, f"weir {why}.", code="not_ready", retryable=True)
    return call.json({"status": "ready"})


async def _metrics(call: HttpCall) -> web.StreamResponse:
    from gateway.telemetry import prometheus  # Its library is loaded only where somebody scrapes.

    page = await prometheus.page(call.service.telemetry.metrics.instruments)
    return web.Response(body=page, headers={"Content-Type": prometheus.CONTENT_TYPE})


ENDPOINTS = (
    Endpoint("GET", "/healthz", _health, error_body, "probe"),
    Endpoint("GET", "/readyz", _readiness, error_body, "probe"),
    Endpoint("GET", "/metrics", _metrics, error_body, "scraper"),
)
