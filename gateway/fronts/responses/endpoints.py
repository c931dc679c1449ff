"""The routes of the Responses API."""

from dataclasses import dataclass

from aiohttp import web

from gateway.fronts.responses.conversation import Conversation
from gateway.fronts.responses.deletion import delete_at_vendor
from gateway.fronts.responses.reply import ResponseWriter
from gateway.fronts.responses.request import decode
from gateway.fronts.responses.storage import ResponseStore, StoredResponse
from gateway.fronts.responses.tools import Tools
from gateway.fronts.shared.builder import ChatBuilder
from gateway.fronts.shared.field import JsonField
from gateway.fronts.shared.naming import named_body
from gateway.fronts.shared.reply import CountReply, NativeReply
from gateway.http.call import HttpCall
from gateway.serving.native import NativeRequest
from gateway.serving.operations.count import CountTokens
from gateway.serving.operations.generate import Generate
from gateway.serving.serve import serve
from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid, quoted
from normalizers.request.kinds import ChatRequest


def _response_store(call: HttpCall) -> ResponseStore:
    return ResponseStore(call.service.store, call.caller.name, call.snapshot.config, call.context.memory)


@dataclass(slots=True)
class _Turn:
    """One request of a conversation, with what it needs in order to be answered and stored."""

    body: Json
    conversation: Conversation
    tools: Tools
    native: NativeRequest
    responses: ResponseStore
    stored: bool


class ResponseReply(NativeReply[ResponseWriter]):
    """A response, which is stored for the turns that follow."""

    def __init__(self, call: HttpCall, operation: Generate, builder: ChatBuilder, turn: _Turn) -> None:
        super().__init__(call, operation, builder)
        self._turn = turn

    async def _open_writer(self, request: ChatRequest) -> ResponseWriter:
        call, turn = self._call, self._turn
        if turn.native.may_relay:
            await turn.conversation.trace_ids(turn.responses, shared=bool(call.snapshot.config.keys))
        return await call.work(ResponseWriter, request, turn.body, turn.tools, turn.native.may_relay)

    async def _remember(self, writer: ResponseWriter) -> None:
        turn = self._turn
        given = [item.value for item in turn.conversation.own]
        holder = self._call.record.backend if writer.relayed else None
        await turn.responses.keep(writer.body(), given, turn.conversation.chain, holder or "", turn.stored)


async def create(call: HttpCall) -> web.StreamResponse:
    body, responses = await named_body(call), _response_store(call)
    conversation = await call.work(Conversation.of, body)
    stored = JsonField(body)["store"].flag(True)
    await conversation.look_up(responses)
    builder, tools = await call.work(decode, body, conversation.items)
    native = NativeRequest("responses", "responses", conversation.for_vendor, builder.losses, _passed_headers(call))
    operation = Generate(builder.request(), native)
    reply = ResponseReply(call, operation, builder, _Turn(body, conversation, tools, native, responses, stored))
    await serve(call.context, operation, reply)
    return reply.response


async def count(call: HttpCall) -> web.StreamResponse:
    body, responses = await named_body(call), _response_store(call)
    conversation = await call.work(Conversation.of, body)
    await conversation.look_up(responses)
    await conversation.trace_ids(responses, shared=bool(call.snapshot.config.keys))
    builder, _ = await call.work(decode, body, conversation.items)
    native = NativeRequest("responses", "responses/input_tokens", conversation.for_vendor, builder.losses)
    reply = CountReply(call, builder, {"object": "response.input_tokens"})
    await serve(call.context, CountTokens(builder.request(), native), reply)
    return reply.response


def _passed_headers(call: HttpCall) -> dict[str, str]:
    betas = call.http.headers.get("OpenAI-Beta", "")
    return {"OpenAI-Beta": betas} if betas and betas.isascii() else {}


async def _named(call: HttpCall) -> StoredResponse:
    if "/" in call.name:
        raise GatewayError(404, f"There is no route {quoted(call.http.path)}.", code="unknown_url")
    return await _response_store(call).get(call.name)


async def retrieve(call: HttpCall) -> web.StreamResponse:
    if call.http.query.get("stream", "").lower() == "true":
        raise invalid("stream", "A stored response cannot be streamed. Leave `stream` out.", "unsupported_parameter")
    return call.json((await _named(call)).response)


async def delete(call: HttpCall) -> web.StreamResponse:
    """The vendor's copy goes first, so that the client can try again if that fails."""
    entry = await _named(call)
    await delete_at_vendor(entry, call.snapshot)
    await _response_store(call).delete(entry)
    return call.json({"id": call.name, "object": "response.deleted", "deleted": True})
