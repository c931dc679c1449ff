"""HTTP requests to handlers, and the one place where every request ends: with a response and a report."""

import asyncio
import os
import re
from collections.abc import Collection

from aiohttp import web

from gateway.access.keys import given_key
from gateway.access.operators import admit_operator, admit_scraper
from gateway.access.origins import cors_headers
from gateway.capture import Capture
from gateway.dashboard import endpoints as dashboard
from gateway.fronts import catalog as fronts
from gateway.fronts.openai.bodies import error_body
from gateway.http.visit import Audience, Visit
from gateway.record import CLIENT_GONE, Record
from gateway.server import probes
from gateway.server.paths import Match, Paths
from gateway.service import Service
from normalizers.errors import GatewayError
from normalizers.repairs import Repair, Repairs

_REQUEST_ID = re.compile(r"[!-~]{1,200}")
_TOO_SLOW = 408
_REPORTED = ("client", "playground")


class Routes:
    """Those of one port."""

    def __init__(self, service: Service, audiences: Collection[Audience]) -> None:
        self.open: set[Visit] = set()
        self._service, self._has_clients = service, "client" in audiences
        endpoints = (*fronts.ENDPOINTS, *probes.ENDPOINTS, *dashboard.ENDPOINTS)
        self._paths = Paths([endpoint for endpoint in endpoints if endpoint.audience in audiences])

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        service, match = self._service, self._paths.find(http.path, http.raw_path)
        known = next(iter(match.endpoints.values())) if match else None
        audience: Audience = known.audience if known else "client" if self._has_clients else "probe"
        edition, given = service.borrow(), http.headers.get("x-request-id")
        request_id = given if given and _REQUEST_ID.fullmatch(given) else f"req_{os.urandom(12).hex()}"
        record = Record(request_id, Repairs(edition.config.repairs), http.path, known.path if known else "")
        self.open.add(visit := Visit(http, record, service, edition, task=asyncio.current_task()))
        if reported := audience in _REPORTED:
            service.telemetry.began(record, http.method, http.headers)
        try:
            response = await self._dispatch(visit, match, audience)
        except (Exception, asyncio.CancelledError) as error:
            if not visit.left(error):
                response = visit.refuse(visit.explain(error), known.error_body if known else error_body)
            else:
                record.status, response = CLIENT_GONE, web.Response(status=CLIENT_GONE)
                if isinstance(error, asyncio.CancelledError):
                    raise
        finally:
            self.open.remove(visit)
            service.give_back(edition)
            if reported:
                service.telemetry.ended(record)
        if service.stopping or record.status == _TOO_SLOW:
            response.force_close()  # The next request should go to another replica, or cannot be told from this one.
        return response

    async def _dispatch(self, visit: Visit, match: Match | None, audience: Audience) -> web.StreamResponse:
        http, record, config = visit.http, visit.record, visit.edition.config
        if audience == "client":
            record.extra_headers = cors_headers(http.headers, config)
            if http.method == "OPTIONS":
                record.status = 204
                return web.Response(status=record.status, headers=record.headers())
            visit.caller = visit.edition.keys.identify(http.headers)
        elif audience == "scraper" and self._has_clients:
            admit_scraper(http.headers, config, visit.edition.keys)
        elif audience in ("operator", "playground"):
            visit.caller = admit_operator(http.headers, config, visit.edition.keys)
        if audience in _REPORTED:
            self._admit(visit)
        if not match or (match.mistaken and not record.repairs.fire(Repair.CLIENT_PATH)):
            raise self._paths.unknown(http.path)
        visit.name = match.name
        return await match.for_method(http.method, http.path).handle(visit)

    def _admit(self, visit: Visit) -> None:
        config = visit.edition.config
        visit.record.key = visit.caller.name or None
        if len(self.open) > config.limits.open_requests:
            message = f"weir has {config.limits.open_requests} requests open (`limits.open_requests`)."
            raise GatewayError(503, message, code="gateway_overloaded", retry_after=1)
        if config.captures or visit.record.capture:
            visit.record.capture = Capture(key=given_key(visit.http.headers))
