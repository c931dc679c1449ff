"""The routes."""

from aiohttp import web

from gateway.fronts.openai.bodies import error_body
from gateway.fronts.responses.archive import Archive, Entry
from gateway.fronts.responses.conversation import Conversation
from gateway.fronts.responses.deletion import delete_at_vendor
from gateway.fronts.responses.reply import ResponseWriter
from gateway.fronts.responses.request import decode
from gateway.fronts.shared.node import Node
from gateway.fronts.shared.writer import accept, answer
from gateway.http.visit import Endpoint, Visit
from gateway.serving.origin import Origin
from normalizers.errors import GatewayError, invalid, quoted


def _archive(visit: Visit) -> Archive:
    return Archive(visit.service.store, visit.caller.name, visit.edition.config)


async def _create(visit: Visit) -> web.StreamResponse:
    body, archive = await visit.body(), _archive(visit)
    talk, stored = await visit.work(Conversation.of, body), Node(body)["store"].flag(True)
    await talk.look_up(archive)
    draft, tools = await visit.work(decode, body, talk.items)
    origin = Origin("responses", "responses", talk.for_vendor, draft.losses)
    if (betas := visit.http.headers.get("OpenAI-Beta", "")) and betas.isascii():
        origin.headers = {"OpenAI-Beta": betas}
    request, exchange = accept(visit, draft, origin)
    if exchange.may_relay:
        await talk.trace_ids(archive, shared=bool(visit.edition.config.keys))
    writer = await visit.work(ResponseWriter, request, body, tools, exchange.may_relay)

    async def keep() -> None:
        backend = (writer.relayed and visit.record.backend) or ""
        await archive.keep(writer.body(), [item.value for item in talk.own], talk.chain, backend, stored)

    return await answer(visit, draft, exchange, writer, keep)


async def _named(visit: Visit) -> Entry:
    if "/" in visit.name:
        raise GatewayError(404, f"There is no route {quoted(visit.http.path)}.", code="unknown_url")
    return await _archive(visit).get(visit.name)


async def _retrieve(visit: Visit) -> web.StreamResponse:
    if visit.http.query.get("stream", "").lower() == "true":
        raise invalid("stream", "A stored response cannot be streamed. Leave `stream` out.", "unsupported_parameter")
    return visit.json((await _named(visit)).response)


async def _delete(visit: Visit) -> web.StreamResponse:
    """The vendor's copy goes first, so that the client can try again if that fails."""
    await delete_at_vendor(entry := await _named(visit), visit.edition)
    await _archive(visit).delete(entry)
    return visit.json({"id": visit.name, "object": "response.deleted", "deleted": True})


ENDPOINTS = (
    Endpoint("POST", "/v1/responses", _create, error_body),
    Endpoint("GET", "/v1/responses/*", _retrieve, error_body),
    Endpoint("DELETE", "/v1/responses/*", _delete, error_body),
)
