"""The routes."""

from aiohttp import web

from gateway.exchange.origin import Origin
from gateway.fronts.openai.bodies import error_body
from gateway.fronts.responses.archive import Archive
from gateway.fronts.responses.conversation import Conversation
from gateway.fronts.responses.reply import ResponseWriter
from gateway.fronts.responses.request import decode
from gateway.fronts.shared.node import Node
from gateway.fronts.shared.writer import accept, answer
from gateway.http.visit import Endpoint, Visit
from normalizers.errors import invalid


def _archive(visit: Visit) -> Archive:
    return Archive(visit.service.store, visit.caller.name, visit.edition.config)


async def _create(visit: Visit) -> web.StreamResponse:
    body, archive = await visit.body(), _archive(visit)
    talk, stored = await Conversation.of(body, archive), Node(body)["store"].flag(True)
    draft, tools = decode(body, talk.items)
    origin = Origin("responses", "responses", talk.for_vendor, draft.losses)
    if (betas := visit.http.headers.get("OpenAI-Beta", "")) and betas.isascii():
        origin.headers = {"OpenAI-Beta": betas}
    request, exchange = accept(visit, draft, origin)
    if exchange.may_relay:
        await talk.trace_ids(archive, shared=bool(visit.edition.config.keys))
    writer = ResponseWriter(request, body, tools, exchange.may_relay)

    async def keep() -> None:
        account = (writer.relayed and visit.record.backend) or ""
        await archive.keep(writer.body(), [item.value for item in talk.own], talk.chain, account, stored)

    return await answer(visit, draft, exchange, writer, keep)


async def _retrieve(visit: Visit) -> web.StreamResponse:
    if visit.http.query.get("stream", "").lower() == "true":
        raise invalid("stream", "A stored response cannot be streamed. Leave `stream` out.", "unsupported_parameter")
    return visit.json((await _archive(visit).get(visit.name)).response)


async def _delete(visit: Visit) -> web.StreamResponse:
    await _archive(visit).delete(visit.name)
    return visit.json({"id": visit.name, "object": "response.deleted", "deleted": True})


ENDPOINTS = (
    Endpoint("POST", "/v1/responses", _create, error_body),
    Endpoint("GET", "/v1/responses/*", _retrieve, error_body),
    Endpoint("DELETE", "/v1/responses/*", _delete, error_body),
)
