"""The routes."""

from datetime import UTC, datetime
from functools import partial

from aiohttp import web

from adapters.lookup import text_at
from gateway.backends.routing import unknown_model
from gateway.fronts.messages import threads
from gateway.fronts.messages.reply import MessageWriter, error_body
from gateway.fronts.messages.request import decode
from gateway.fronts.messages.vendor import for_vendor, passed_headers
from gateway.fronts.openai.bodies import model_body
from gateway.fronts.openai.endpoints import model_names
from gateway.fronts.shared.draft import Draft
from gateway.fronts.shared.writer import accept, answer
from gateway.http.visit import Endpoint, Visit
from gateway.serving.exchange import Exchange
from gateway.serving.origin import Origin
from normalizers.codec import Json
from normalizers.request.kinds import ChatRequest


async def _accept(visit: Visit, body: Json, route: str) -> tuple[Draft, ChatRequest, Exchange]:
    visit.record.extra_headers["request-id"] = visit.record.id
    draft = await visit.work(decode, body, route == "messages")
    if holder := await threads.holder(visit, body):
        draft.losses.refusal = threads.lost()
    query = "?beta=true" if visit.http.query.get("beta") == "true" else ""
    origin = Origin("messages", route + query, partial(for_vendor, body, holder), draft.losses)
    origin.headers = passed_headers(visit.http.headers)
    return draft, *accept(visit, draft, origin)


async def _create(visit: Visit) -> web.StreamResponse:
    draft, request, exchange = await _accept(visit, body := await visit.body(), "messages")
    writer = MessageWriter(request)

    async def note_thread() -> None:
        if writer.relayed and body.get("thread"):
            await threads.note(visit, text_at(writer.body(), "id"))

    return await answer(visit, draft, exchange, writer, note_thread)


async def _count(visit: Visit) -> web.StreamResponse:
    _, request, exchange = await _accept(visit, await visit.body(), "messages/count_tokens")
    counted = await exchange.count(request)
    return visit.json(counted if isinstance(counted, bytes) else {"input_tokens": counted})


def _model_body(name: str, created: int) -> Json:
    made = f"{datetime.fromtimestamp(created, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return model_body(name, created) | {
        "type": "model",
        "display_name": name,
        "created_at": made,
        "lifecycle": "active",
    }


async def _models(visit: Visit) -> web.StreamResponse:
    """One page holds them all."""
    names, started = await model_names(visit), visit.service.started
    if visit.name and visit.name not in names:
        return visit.refuse(unknown_model(visit.name, names), error_body)
    if visit.name:
        return visit.json(_model_body(visit.name, started))
    ends = {"first_id": names[0] if names else None, "last_id": names[-1] if names else None, "has_more": False}
    return visit.json({"object": "list", "data": [_model_body(name, started) for name in names]} | ends)


def sharing(endpoint: Endpoint) -> Endpoint:
    """Both APIs list models at one path. Anthropic's clients are known by a header."""

    async def handle(visit: Visit) -> web.StreamResponse:
        return await (_models if "anthropic-version" in visit.http.headers else endpoint.handle)(visit)

    return endpoint._replace(handle=handle) if endpoint.path.startswith("/v1/models") else endpoint


ENDPOINTS = (
    Endpoint("POST", "/v1/messages", _create, error_body),
    Endpoint("POST", "/v1/messages/count_tokens", _count, error_body),
)
