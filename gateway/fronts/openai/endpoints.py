"""The routes of OpenAI's API for chats, completions, embeddings and models."""

from functools import partial

from aiohttp import web

from gateway.fronts.forward.endpoints import EMBED, forward_json
from gateway.fronts.openai.bodies import embeddings_body, error_body, model_body, reply_body
from gateway.fronts.openai.chunks import ChunkEncoder
from gateway.fronts.shared.naming import listed_model, listed_models, named_body
from gateway.http.call import Endpoint, HttpCall
from gateway.http.reply import HttpReply, JsonReply
from gateway.serving.operations.embed import Embed, Embedded
from gateway.serving.operations.generate import Generate
from gateway.serving.serve import serve
from normalizers.codec import Json, dumps
from normalizers.events import Event
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Generation


class ChatReply(HttpReply[list[Event]]):
    """A chat or a completion, as chunks or as one body."""

    def __init__(self, call: HttpCall, operation: Generate) -> None:
        super().__init__(call)
        self._operation = operation
        self._chunks: ChunkEncoder | None = None

    async def begin(self) -> None:
        request = self._operation.request
        if request.stream:
            self._chunks = ChunkEncoder(request)
            self._start_stream(self._chunks)

    async def finish(self, result: list[Event]) -> None:
        if self._chunks:
            await self._end(self._chunks.encode(result) + self._chunks.DONE)
        else:
            await self._end(dumps(reply_body(self._operation.request, result)))


async def generate(kind: type[Generation], call: HttpCall) -> web.StreamResponse:
    operation = Generate(kind(await named_body(call)))
    reply = ChatReply(call, operation)
    await serve(call.context, operation, reply)
    return reply.response


def _wants_raw_vectors(body: Json) -> bool:
    """Some servers pack vectors in ways that OpenAI's API does not have, and that weir so cannot check."""
    if body.get("encoding_format") in ("bytes", "bytes_only"):
        return True
    is_odd = body.get("embed_dtype") not in (None, "float32") or body.get("endianness") == "big"
    return is_odd and body.get("encoding_format") == "base64"


async def _embed(call: HttpCall) -> web.StreamResponse:
    body = await named_body(call)
    if body.get("input") is None and body.get("content") is not None:
        # A server that takes `content` also answers in a form of its own, at the path without `/v1`.
        return await forward_json(
            call, body, "/embeddings" if call.http.path == "/embeddings" else "/v1/embeddings", EMBED
        )
    if _wants_raw_vectors(body):
        return await forward_json(call, body, "/v1/embeddings", EMBED)
    operation = Embed(EmbeddingRequest(body))
    reply = JsonReply[Embedded](call, lambda embedded: embedded.extra | embeddings_body(operation.model, embedded))
    await serve(call.context, operation, reply)
    return reply.response


async def _models(call: HttpCall) -> web.StreamResponse:
    models = [model_body(entry, call.service.started) for entry in await listed_models(call)]
    return call.json({"object": "list", "data": models})


async def _model(call: HttpCall) -> web.StreamResponse:
    return call.json(model_body(await listed_model(call, call.name), call.service.started))


ENDPOINTS = (
    Endpoint("POST", "/v1/chat/completions", partial(generate, ChatRequest), error_body),
    Endpoint("POST", "/v1/completions", partial(generate, CompletionRequest), error_body),
    Endpoint("POST", "/v1/embeddings", _embed, error_body),
    Endpoint("GET", "/v1/models", _models, error_body),
    Endpoint("GET", "/v1/models/*", _model, error_body),
)
