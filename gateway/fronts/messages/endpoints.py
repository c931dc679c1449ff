"""The routes of the Messages API."""

from datetime import UTC, datetime
from functools import partial

from aiohttp import web

from adapters.lookup import dig, text_at
from gateway.backends.catalog import Entry
from gateway.fronts.messages import threads
from gateway.fronts.messages.reply import MessageWriter, error_body
from gateway.fronts.messages.request import decode
from gateway.fronts.messages.vendor import for_vendor, passed_headers
from gateway.fronts.openai.bodies import model_body
from gateway.fronts.shared.builder import ChatBuilder
from gateway.fronts.shared.naming import listed_model, listed_models, named_body
from gateway.fronts.shared.reply import CountReply, NativeReply
from gateway.http.call import HttpCall
from gateway.serving.native import NativeRequest
from gateway.serving.operations.count import CountTokens
from gateway.serving.operations.generate import Generate
from gateway.serving.serve import serve
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.request.kinds import ChatRequest


class MessageReply(NativeReply[MessageWriter]):
    """A message, and a note of the thread that it began or continued."""

    def __init__(self, call: HttpCall, operation: Generate, builder: ChatBuilder, in_thread: bool) -> None:
        super().__init__(call, operation, builder)
        self._in_thread = in_thread

    async def _open_writer(self, request: ChatRequest) -> MessageWriter:
        return MessageWriter(request)

    async def _remember(self, writer: MessageWriter) -> None:
        if writer.relayed and self._in_thread:
            await threads.note(self._call, text_at(writer.body(), "id"))


async def _translate(call: HttpCall, body: Json, route: str) -> tuple[ChatBuilder, NativeRequest]:
    call.record.extra_headers["request-id"] = call.record.id
    builder = await call.work(decode, body, route == "messages")
    holder = await threads.holder(call, body)
    if holder:
        builder.losses.refusal = threads.lost()
    if call.http.query.get("beta") == "true":
        route += "?beta=true"
    headers = passed_headers(call.http.headers)
    return builder, NativeRequest("messages", route, partial(for_vendor, body, holder), builder.losses, headers)


async def create(call: HttpCall) -> web.StreamResponse:
    body = await named_body(call)
    builder, native = await _translate(call, body, "messages")
    operation = Generate(builder.request(), native)
    reply = MessageReply(call, operation, builder, in_thread=bool(body.get("thread")))
    await serve(call.context, operation, reply)
    return reply.response


async def count(call: HttpCall) -> web.StreamResponse:
    builder, native = await _translate(call, await named_body(call), "messages/count_tokens")
    reply = CountReply(call, builder, {})
    await serve(call.context, CountTokens(builder.request(), native), reply)
    return reply.response


def _model_body(entry: Entry, created: int) -> Json:
    made = f"{datetime.fromtimestamp(created, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return model_body(entry, created) | {
        "type": "model",
        "display_name": entry.name,
        "created_at": made,
        "lifecycle": "active",
    }


async def models(call: HttpCall) -> web.StreamResponse:
    """One page holds them all."""
    started = call.service.started
    try:
        if call.name:
            return call.json(_model_body(await listed_model(call, call.name), started))
        cards = [_model_body(entry, started) for entry in await listed_models(call)]
    except GatewayError as error:
        return call.refuse(error, error_body)
    ends = {"first_id": dig(cards, 0, "id"), "last_id": dig(cards[-1:], 0, "id"), "has_more": False}
    return call.json({"object": "list", "data": cards} | ends)
