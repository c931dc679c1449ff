"""The routes."""

from aiohttp import web

from gateway.fronts.openai.bodies import error_body
from gateway.fronts.responses.conversation import Conversation
from gateway.fronts.responses.deletion import delete_at_vendor
from gateway.fronts.responses.reply import ResponseWriter
from gateway.fronts.responses.request import decode
from gateway.fronts.responses.storage import ResponseStore, StoredResponse
from gateway.fronts.shared.field import JsonField
from gateway.fronts.shared.writer import accept, answer
from gateway.http.call import Endpoint, HttpCall
from gateway.serving.native import NativeRequest
from normalizers.errors import GatewayError, invalid, quoted


def _response_store(call: HttpCall) -> ResponseStore:
    return ResponseStore(call.service.store, call.caller.name, call.snapshot.config)


async def _create(call: HttpCall) -> web.StreamResponse:
    body, responses = await call.body(), _response_store(call)
    talk, stored = await call.work(Conversation.of, body), JsonField(body)["store"].flag(True)
    await talk.look_up(responses)
    builder, tools = await call.work(decode, body, talk.items)
    native = NativeRequest("responses", "responses", talk.for_vendor, builder.losses)
    if (betas := call.http.headers.get("OpenAI-Beta", "")) and betas.isascii():
        native.headers = {"OpenAI-Beta": betas}
    request, exchange = accept(call, builder, native)
    if exchange.may_relay:
        await talk.trace_ids(responses, shared=bool(call.snapshot.config.keys))
    writer = await call.work(ResponseWriter, request, body, tools, exchange.may_relay)

    async def keep() -> None:
        backend = (writer.relayed and call.record.backend) or ""
        await responses.keep(writer.body(), [item.value for item in talk.own], talk.chain, backend, stored)

    return await answer(call, builder, exchange, writer, keep)


async def _named(call: HttpCall) -> StoredResponse:
    if "/" in call.name:
        raise GatewayError(404, f"There is no route {quoted(call.http.path)}.", code="unknown_url")
    return await _response_store(call).get(call.name)


async def _retrieve(call: HttpCall) -> web.StreamResponse:
    if call.http.query.get("stream", "").lower() == "true":
        raise invalid("stream", "A stored response cannot be streamed. Leave `stream` out.", "unsupported_parameter")
    return call.json((await _named(call)).response)


async def _delete(call: HttpCall) -> web.StreamResponse:
    """The vendor's copy goes first, so that the client can try again if that fails."""
    await delete_at_vendor(entry := await _named(call), call.snapshot)
    await _response_store(call).delete(entry)
    return call.json({"id": call.name, "object": "response.deleted", "deleted": True})


ENDPOINTS = (
    Endpoint("POST", "/v1/responses", _create, error_body),
    Endpoint("GET", "/v1/responses/*", _retrieve, error_body),
    Endpoint("DELETE", "/v1/responses/*", _delete, error_body),
)
