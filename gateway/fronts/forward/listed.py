"""The routes that a backend's `routes` opens to admin keys. They go to that backend, with their body as it came."""

from aiohttp import web

from gateway.backends.deployment import Deployment
from gateway.config.schema import Config
from gateway.fronts.forward.endpoints import forward, query_for_backend
from gateway.fronts.openai.bodies import error_body
from gateway.http.call import Endpoint, HttpCall
from gateway.serving.operations.forward import Terms
from normalizers.errors import GatewayError, invalid, quoted
from normalizers.request.forwarded import ForwardedRequest

_TERMS = Terms("admin", metered=False, administers=True)
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def _backends_with(path: str, config: Config) -> list[str]:
    return [name for name, backend in config.backends.items() if path in backend.routes]


def listed_endpoints(path: str, config: Config) -> dict[str, Endpoint]:
    """By method. It is empty unless a backend lists exactly this path."""
    if not _backends_with(path, config):
        return {}
    return {method: Endpoint(method, path, _administer, error_body) for method in _METHODS}


async def _administer(call: HttpCall) -> web.StreamResponse:
    http = call.http
    call.context.caller = call.snapshot.keys.require_admin(http.headers)
    model, call.context.pinned = _deployment_on(_chosen_backend(call), call)
    data = await call.read()
    request = ForwardedRequest(
        {"model": model},
        operation=_TERMS.operation,
        method="GET" if http.method == "HEAD" else http.method,
        path=http.path,
        query=query_for_backend(call),
        content_type=http.headers.get("Content-Type", "application/json").encode("ascii", "ignore").decode(),
        write=lambda _: data,
    )
    return await forward(call, request, _TERMS)


def _chosen_backend(call: HttpCall) -> str:
    names = _backends_with(call.http.path, call.snapshot.config)
    chosen = call.http.query.get("backend")
    if chosen in names:
        return chosen
    if chosen is None and len(names) == 1:
        return names[0]
    raise invalid("backend", f"Add `?backend=NAME`, with one that lists this route: {', '.join(names)}.")


def _deployment_on(backend: str, call: HttpCall) -> tuple[str, Deployment]:
    """Limits and telemetry go by model, so the request is booked under the first one that the backend serves."""
    for name in filter(call.caller.may_use, call.snapshot.config.models):
        for deployment in call.snapshot.router.require(name).deployments:
            if deployment.target.backend == backend:
                return name, deployment
    message = f"This key may use no model on the backend {quoted(backend)}."
    raise GatewayError(404, message, code="model_not_found")
