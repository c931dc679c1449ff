"""HTTP requests to handlers, and the one place where every request ends: with a response and a report."""

import asyncio
import math
import random
import re
from collections.abc import Collection

from aiohttp import web

from gateway.access.cors import cors_headers
from gateway.access.keys import given_key
from gateway.access.operators import admit_operator, admit_scraper
from gateway.capture import Capture
from gateway.dashboard import endpoints as dashboard
from gateway.fronts import catalog as fronts
from gateway.fronts.forward.listed import listed_endpoints
from gateway.http.call import Audience, HttpCall
from gateway.record import CLIENT_GONE, Record
from gateway.server import probes
from gateway.server.paths import Match, Paths
from gateway.service import Service
from normalizers.errors import GatewayError
from normalizers.repairs import Repair, Repairs

_REQUEST_ID = re.compile(r"[!-~]{1,200}")
_NO_CACHE = re.compile("no-cache|no-store", re.IGNORECASE)
_TOO_SLOW = 408
_REPORTED = ("client", "playground")


def _request_id(http: web.BaseRequest) -> str:
    """The client's own, if it is fit for a header and a log."""
    given = http.headers.get("x-request-id")
    if given and _REQUEST_ID.fullmatch(given):
        return given
    return f"req_{random.getrandbits(96):024x}"


def _release_when_sent(call: HttpCall, response: web.StreamResponse | None) -> None:
    """aiohttp sends a whole response after the handler has returned, in the same task."""
    memory = call.context.memory

    def release(_: object) -> None:
        memory.release()
        if isinstance(response, web.Response):
            response.body = None  # An idle connection keeps its last response.

    if call.task:
        call.task.add_done_callback(release)


class RequestHandler:
    """The routes of one port, and the requests that are open on it."""

    def __init__(self, service: Service, audiences: Collection[Audience]) -> None:
        self.open: set[HttpCall] = set()
        self._service, self._has_clients = service, "client" in audiences
        self._default_audience: Audience = "client" if self._has_clients else "probe"
        endpoints = (*fronts.ENDPOINTS, *probes.ENDPOINTS, *dashboard.ENDPOINTS)
        self._paths = Paths([endpoint for endpoint in endpoints if endpoint.audience in audiences])

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        service = self._service
        match = self._paths.find(http.path, http.raw_path) or self._listed(http.path)
        known = next(iter(match.endpoints.values())) if match else None
        audience = known.audience if known else self._default_audience
        snapshot = service.borrow()
        record = Record(_request_id(http), Repairs(snapshot.config.repairs), http.path, known.path if known else "")
        call = HttpCall(http, service, service.context(record), task=asyncio.current_task())
        self.open.add(call)
        reported = audience in _REPORTED
        if reported:
            service.telemetry.began(record, http.method, http.headers, call.cancel)
        response: web.StreamResponse | None = None
        try:
            response = await self._dispatch(call, match, audience)
        except (Exception, asyncio.CancelledError) as error:
            if not call.left(error):
                response = call.refuse(
                    call.explain(error), known.error_body if known else fronts.error_body_at(http.path)
                )
            else:
                record.status, response = CLIENT_GONE, web.Response(status=CLIENT_GONE)
                if isinstance(error, asyncio.CancelledError):
                    raise
        finally:
            self.open.remove(call)
            service.give_back(snapshot)
            _release_when_sent(call, response)
            if reported:
                service.ledger.add(record)
                service.telemetry.ended(record)
        if service.stopping or record.status == _TOO_SLOW:
            response.force_close()  # The next request should go to another replica, or cannot be told from this one.
        return response

    def _listed(self, path: str) -> Match | None:
        """A route that only the config opens."""
        endpoints = listed_endpoints(path, self._service.snapshot.config)
        return Match(endpoints) if endpoints and self._has_clients else None

    async def _dispatch(self, call: HttpCall, match: Match | None, audience: Audience) -> web.StreamResponse:
        http, record, config = call.http, call.record, call.snapshot.config
        if audience == "client":
            record.extra_headers = cors_headers(http.headers, config)
            if http.method == "OPTIONS":
                record.status = 204
                return web.Response(status=record.status, headers=record.headers())
            call.context.caller = call.snapshot.keys.identify(http.headers)
        elif audience == "scraper" and self._has_clients:
            admit_scraper(http.headers, config, call.snapshot.keys)
        elif audience in ("operator", "playground"):
            call.context.caller = admit_operator(http.headers, config, call.snapshot.keys)
        if audience in _REPORTED:
            self._admit(call)
        if not match or (match.mistaken and not record.repairs.fire(Repair.CLIENT_PATH)):
            raise self._paths.unknown(http.path)
        call.name, call.model = match.name, match.model
        return await match.for_method(http.method, http.path).handle(call)

    def _admit(self, call: HttpCall) -> None:
        config = call.snapshot.config
        call.record.key = call.caller.name or None
        call.context.client_headers = call.http.headers
        if len(self.open) > math.ceil(config.limits.open_requests / config.workers):
            message = f"weir has {len(self.open) - 1} requests open (`limits.open_requests`)."
            raise GatewayError(503, message, code="gateway_overloaded", retry_after=1)
        if control := call.http.headers.get("Cache-Control"):
            call.context.may_cache = not _NO_CACHE.search(control)
        if config.captures or call.record.capture:
            http = call.http
            call.record.capture = Capture(
                key=given_key(http.headers),
                method=http.method,
                target=http.rel_url.raw_path_qs,
                content_type=http.content_type,
            )
