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
from gateway.fronts.shared.builder import ChatBuilder
from gateway.fronts.shared.writer import accept, answer
from gateway.http.call import Endpoint, HttpCall
from gateway.serving.exchange import Exchange
from gateway.serving.native import NativeRequest
from normalizers.codec import Json
from normalizers.request.kinds import ChatRequest


async def _accept(call: HttpCall, body: Json, route: str) -> tuple[ChatBuilder, ChatRequest, Exchange]:
    call.record.extra_headers["request-id"] = call.record.id
    builder = await call.work(decode, body, route == "messages")
    if holder := await threads.holder(call, body):
        builder.losses.refusal = threads.lost()
    query = "?beta=true" if call.http.query.get("beta") == "true" else ""
    native = NativeRequest("messages", route + query, partial(for_vendor, body, holder), builder.losses)
    native.headers = passed_headers(call.http.headers)
    return builder, *accept(call, builder, native)


async def _create(call: HttpCall) -> web.StreamResponse:
    builder, request, exchange = await _accept(call, body := await call.body(), "messages")
    writer = MessageWriter(request)

    async def note_thread() -> None:
        if writer.relayed and body.get("thread"):
            await threads.note(call, text_at(writer.body(), "id"))

    return await answer(call, builder, exchange, writer, note_thread)


async def _count(call: HttpCall) -> web.StreamResponse:
    _, request, exchange = await _accept(call, await call.body(), "messages/count_tokens")
    counted = await exchange.count(request)
    return call.json(counted if isinstance(counted, bytes) else {"input_tokens": counted})


def _model_body(name: str, created: int) -> Json:
    made = f"{datetime.fromtimestamp(created, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return model_body(name, created) | {
        "type": "model",
        "display_name": name,
        "created_at": made,
        "lifecycle": "active",
    }


async def _models(call: HttpCall) -> web.StreamResponse:
    """One page holds them all."""
    names, started = await model_names(call), call.service.started
    if call.name and call.name not in names:
        return call.refuse(unknown_model(call.name, names), error_body)
    if call.name:
        return call.json(_model_body(call.name, started))
    ends = {"first_id": names[0] if names else None, "last_id": names[-1] if names else None, "has_more": False}
    return call.json({"object": "list", "data": [_model_body(name, started) for name in names]} | ends)


def sharing(endpoint: Endpoint) -> Endpoint:
    """Both APIs list models at one path. Anthropic's clients are known by a header."""

    async def handle(call: HttpCall) -> web.StreamResponse:
        return await (_models if "anthropic-version" in call.http.headers else endpoint.handle)(call)

    return endpoint._replace(handle=handle) if endpoint.path.startswith("/v1/models") else endpoint


ENDPOINTS = (
    Endpoint("POST", "/v1/messages", _create, error_body),
    Endpoint("POST", "/v1/messages/count_tokens", _count, error_body),
)
