"""The routes."""

from functools import partial

from aiohttp import web

from gateway.backends.routing import unknown_model
from gateway.fronts.openai.bodies import embeddings_body, error_body, model_body, reply_body
from gateway.fronts.openai.chunks import ChunkEncoder
from gateway.http.call import Endpoint, HttpCall
from gateway.serving.reader import Deliver
from normalizers.request.admit import settle_search
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Generation


async def generate(kind: type[Generation], call: HttpCall) -> web.StreamResponse:
    (request, exchange), record = call.accept(kind(await call.body())), call.record
    record.stream = request.stream
    asked = settle_search(request, exchange.route.settings.simulate_stream, record.repairs)
    if not request.stream:
        return call.json(reply_body(request, await exchange.generate(asked)))
    encoder = ChunkEncoder(request)

    async def produce(deliver: Deliver) -> bytes:
        return encoder.encode(await exchange.generate(asked, deliver)) + encoder.DONE

    return await call.stream(encoder, produce)


async def _embed(call: HttpCall) -> web.StreamResponse:
    request, exchange = call.accept(EmbeddingRequest(await call.body()))
    return call.json(embeddings_body(request.model, await exchange.embed(request)))


async def model_names(call: HttpCall) -> list[str]:
    return list(filter(call.caller.may_use, await call.snapshot.router.model_names()))


async def _models(call: HttpCall) -> web.StreamResponse:
    models = [model_body(name, call.service.started) for name in await model_names(call)]
    return call.json({"object": "list", "data": models})


async def _model(call: HttpCall) -> web.StreamResponse:
    if call.name not in (names := await model_names(call)):
        raise unknown_model(call.name, names)
    return call.json(model_body(call.name, call.service.started))


ENDPOINTS = (
    Endpoint("POST", "/v1/chat/completions", partial(generate, ChatRequest), error_body),
    Endpoint("POST", "/v1/completions", partial(generate, CompletionRequest), error_body),
    Endpoint("POST", "/v1/embeddings", _embed, error_body),
    Endpoint("GET", "/v1/models", _models, error_body),
    Endpoint("GET", "/v1/models/*", _model, error_body),
)
