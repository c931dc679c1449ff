"""HTTP requests to handlers, and the one place where every request ends: with a response and a log line."""

import asyncio
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

import structlog
from aiohttp import web

from gateway.access.keys import ANYONE, Caller
from gateway.access.origins import cors_headers
from gateway.backends.routing import unknown_model
from gateway.exchange.exchange import Exchange
from gateway.fronts.openai.bodies import embeddings_body, error_body, model_body, reply_body
from gateway.fronts.openai.chunks import ChunkEncoder
from gateway.http.body import read_json
from gateway.http.stream import ClientGoneError, EventStream
from gateway.record import Record
from gateway.service import Edition, Service
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError, near_miss, quoted
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import AnyRequest, settle_search
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Generation

_REQUEST_ID = re.compile(r"[!-~]{1,200}")
# A base URL may lack `/v1`, repeat it, or be a whole endpoint. The last endpoint in the path is the one meant.
_MISTAKEN_PATH = re.compile(
    r"(?:/v1|/chat/completions|/completions|/embeddings)*?(/chat/completions|/completions|/embeddings|/models(?:/.+)?)"
)
_NO_CACHE = re.compile("no-cache|no-store", re.IGNORECASE)
_PROBES = ("/healthz", "/readyz")
_CLIENT_GONE = 499


@dataclass(slots=True)
class Visit:
    """One HTTP request, and all that is known of it before its body is read."""

    http: web.BaseRequest
    record: Record
    edition: Edition
    caller: Caller = ANYONE

    async def accept(self, kind: type[AnyRequest]) -> tuple[AnyRequest, Exchange]:
        body = await read_json(self.http, self.edition.config.limits)
        request, exchange = self.edition.accept(kind(body), self.record, self.caller)
        exchange.may_cache = not _NO_CACHE.search(self.http.headers.get("Cache-Control", ""))
        return request, exchange

    async def model_names(self) -> list[str]:
        return list(filter(self.caller.may_use, await self.edition.router.model_names()))


Handler = Callable[[Visit], Awaitable[web.StreamResponse]]


def _json(body: Json, record: Record) -> web.Response:
    return web.Response(
        body=dumps(body), status=record.status, headers=record.headers(), content_type="application/json"
    )


def _refusal(error: GatewayError, record: Record) -> web.Response:
    record.status, record.error = error.status, error
    response = _json(error_body(error), record)
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(math.ceil(error.retry_after))
    if error.code == "insufficient_quota" or (
        error.status >= 500 and not error.retryable and error.retry_after is None
    ):
        response.headers["x-should-retry"] = "false"  # OpenAI's SDKs would retry any 429 or 5xx.
    return response


class Routes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._log = structlog.get_logger().bind()
        self._started = int(time.time())
        self._routes: dict[str, tuple[str, Handler]] = {
            "/v1/chat/completions": ("POST", partial(self._generate, ChatRequest)),
            "/v1/completions": ("POST", partial(self._generate, CompletionRequest)),
            "/v1/embeddings": ("POST", self._embed),
            "/v1/models": ("GET", self._models),
            "/healthz": ("GET", self._health),
            "/readyz": ("GET", self._readiness),
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        given = request.headers.get("x-request-id", "")
        record = Record(given if _REQUEST_ID.fullmatch(given) else f"req_{secrets.token_hex(12)}", Repairs({}))
        try:
            with self._service.current() as edition:
                return await self._dispatch(Visit(request, record, edition))
        except GatewayError as error:
            return _refusal(error, record)
        except asyncio.CancelledError:
            record.status = _CLIENT_GONE
            raise
        except (ClientGoneError, ConnectionError):
            record.status = _CLIENT_GONE
            return web.Response(status=_CLIENT_GONE)
        except Exception:  # noqa: BLE001 - the edge of the request.
            return _refusal(self._bug(record), record)
        finally:
            if request.path not in _PROBES:
                self._log.info("request", path=request.path[:200], **record.fields())

    async def _dispatch(self, visit: Visit) -> web.StreamResponse:
        http, record, config = visit.http, visit.record, visit.edition.config
        record.repairs.modes = config.repairs
        record.extra_headers = cors_headers(http.headers, config)
        if http.method == "OPTIONS":
            record.status = 204
            return web.Response(status=record.status, headers=record.headers())
        if http.path not in _PROBES:
            visit.caller = visit.edition.keys.identify(http.headers)
            record.key = visit.caller.name or None
        return await self._handler(http, record)(visit)

    def _bug(self, record: Record) -> GatewayError:
        self._log.exception("bug", request_id=record.id)
        return GatewayError(
            500, f"weir failed. Its log has the details, under the id {record.id}.", code="internal_error"
        )

    def _handler(self, request: web.BaseRequest, record: Record) -> Handler:
        path = request.path
        if path not in self._routes:
            tidy = re.sub("/+", "/", request.raw_path.partition("?")[0]).rstrip("/")
            match = _MISTAKEN_PATH.fullmatch(tidy)
            meant = unquote(f"/v1{match[1]}" if match else tidy)
            model = meant.removeprefix("/v1/models/")
            known = meant in self._routes or model != meant
            if not known or (meant != path and not record.repairs.fire(Repair.CLIENT_PATH)):
                message = f"There is no route {quoted(path)}.{near_miss(path, list(self._routes))}"
                raise GatewayError(404, message, code="unknown_url")
            path = meant
        method, handler = self._routes.get(path) or ("GET", partial(self._model, path.removeprefix("/v1/models/")))
        if request.method not in (method, "HEAD" if method == "GET" else method):
            raise GatewayError(405, f"{quoted(path)} takes {method}, not {request.method}.", code="method_not_allowed")
        return handler

    async def _generate(self, kind: type[Generation], visit: Visit) -> web.StreamResponse:
        (request, exchange), record = await visit.accept(kind), visit.record
        record.stream = request.stream
        asked = settle_search(request, exchange.route.settings.simulate_stream, record.repairs)
        if not request.stream:
            return _json(reply_body(request, await exchange.generate(asked)), record)
        encoder = ChunkEncoder(request)
        with EventStream(visit.http, record, visit.edition.config.keep_alive) as stream:
            try:
                rest = await exchange.generate(asked, lambda events: stream.write(encoder.encode(events)))
                ending = encoder.encode(rest) + encoder.DONE
            except ClientGoneError:
                raise
            except Exception as error:
                if not stream.begun:
                    raise
                record.error = error if isinstance(error, GatewayError) else self._bug(record)
                ending = encoder.error(record.error)
            await stream.write(ending)
        return stream.response

    async def _embed(self, visit: Visit) -> web.StreamResponse:
        request, exchange = await visit.accept(EmbeddingRequest)
        return _json(embeddings_body(request.model, await exchange.embed(request)), visit.record)

    async def _models(self, visit: Visit) -> web.StreamResponse:
        models = [model_body(name, self._started) for name in await visit.model_names()]
        return _json({"object": "list", "data": models}, visit.record)

    async def _model(self, name: str, visit: Visit) -> web.StreamResponse:
        if name not in (names := await visit.model_names()):
            raise unknown_model(name, names)
        return _json(model_body(name, self._started), visit.record)

    async def _health(self, visit: Visit) -> web.StreamResponse:
        return _json({"status": "alive"}, visit.record)

    async def _readiness(self, visit: Visit) -> web.StreamResponse:
        if not self._service.ready:
            raise GatewayError(503, "weir is waiting for its engine.", code="not_ready", retryable=True)
        return _json({"status": "ready"}, visit.record)
