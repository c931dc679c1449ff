"""The routes."""

from functools import partial

from aiohttp import web

from gateway.backends.routing import unknown_model
from gateway.fronts.openai.bodies import embeddings_body, error_body, model_body, reply_body
from gateway.fronts.openai.chunks import ChunkEncoder
from gateway.http.visit import Endpoint, Visit
from gateway.serving.pump import Deliver
from normalizers.request.admit import settle_search
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Generation


async def generate(kind: type[Generation], visit: Visit) -> web.StreamResponse:
    (request, exchange), record = visit.accept(kind(await visit.body())), visit.record
    record.stream = request.stream
    asked = settle_search(request, exchange.route.settings.simulate_stream, record.repairs)
    if not request.stream:
        return visit.json(reply_body(request, await exchange.generate(asked)))
    encoder = ChunkEncoder(request)

    async def produce(deliver: Deliver) -> bytes:
        return encoder.encode(await exchange.generate(asked, deliver)) + encoder.DONE

    return await visit.stream(encoder, produce)


async def _embed(visit: Visit) -> web.StreamResponse:
    request, exchange = visit.accept(EmbeddingRequest(await visit.body()))
    return visit.json(embeddings_body(request.model, await exchange.embed(request)))


async def model_names(visit: Visit) -> list[str]:
    return list(filter(visit.caller.may_use, await visit.edition.router.model_names()))


async def _models(visit: Visit) -> web.StreamResponse:
    models = [model_body(name, visit.service.started) for name in await model_names(visit)]
    return visit.json({"object": "list", "data": models})


async def _model(visit: Visit) -> web.StreamResponse:
    if visit.name not in (names := await model_names(visit)):
        raise unknown_model(visit.name, names)
    return visit.json(model_body(visit.name, visit.service.started))


ENDPOINTS = (
    Endpoint("POST", "/v1/chat/completions", partial(generate, ChatRequest), error_body),
    Endpoint("POST", "/v1/completions", partial(generate, CompletionRequest), error_body),
    Endpoint("POST", "/v1/embeddings", _embed, error_body),
    Endpoint("GET", "/v1/models", _models, error_body),
    Endpoint("GET", "/v1/models/*", _model, error_body),
)
