"""The routes of an embedding model, in OpenAI's format, and of a reranker, in that of Cohere, Jina and vLLM."""

import asyncio
import base64
import uuid

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from local_engine.api.fields import Fields, read_body
from local_engine.api.replies import Json
from local_engine.encoders.batcher import Batcher
from local_engine.encoders.encoder import Encoder, Tokens, Vector
from local_engine.errors import RequestError
from local_engine.model.task import Task

EMBEDDING_PATHS = ("/v1/embeddings",)
RERANK_PATHS = ("/v1/rerank", "/v2/rerank", "/rerank")
MAX_INPUTS = 2048
SHORTEST_LIMIT = 8  # Tokens. There must be room for more than the control tokens.


class EncodingApi:
    """Answers requests with an encoder."""

    def __init__(self, encoder: Encoder, max_queue: int) -> None:
        self.task = encoder.task
        self._encoder = encoder
        self._batcher = Batcher(encoder, 1 + max_queue)

    def handlers(self) -> dict[str, Handler]:
        if self.task == Task.EMBED:
            return dict.fromkeys(EMBEDDING_PATHS, self._embed)
        return dict.fromkeys(RERANK_PATHS, self._rerank)

    def stats(self) -> Json:
        return {"route": self._encoder.route_name, "running": self._batcher.running, "waiting": self._batcher.waiting}

    async def run(self) -> None:
        await self._batcher.run()

    async def _embed(self, http: web.Request) -> web.Response:
        body = await read_body(http)
        encoding = body.get("encoding_format", "float")
        if encoding not in ("float", "base64"):
            raise body.wrong("encoding_format", "float or base64")
        inputs = await asyncio.to_thread(self._tokenize, body, "input", _texts(body))
        vectors = await self._batcher.encode(inputs)
        size = body.integer("dimensions", len(vectors[0]), 1, len(vectors[0]))
        data = [
            {"object": "embedding", "index": index, "embedding": _written(_shortened(vector, size), encoding)}
            for index, vector in enumerate(vectors)
        ]
        return web.json_response({"object": "list", "model": self._encoder.name, "data": data, "usage": _usage(inputs)})

    async def _rerank(self, http: web.Request) -> web.Response:
        body = await read_body(http)
        query, documents = body.get("query", ""), _documents(body)
        if not query:
            raise body.wrong("query", "a string that is not empty")
        top_n = body.integer("top_n", 0, 0) or len(documents)
        with_documents = body.get("return_documents", True)
        inputs = await asyncio.to_thread(self._tokenize, body, "documents", [query] * len(documents), documents)
        scores = [float(row[0]) for row in await self._batcher.encode(inputs)]
        results = []
        for index in sorted(range(len(scores)), key=lambda index: -scores[index])[:top_n]:
            result: Json = {"index": index, "relevance_score": scores[index]}
            if with_documents:
                result["document"] = {"text": documents[index]}
            results.append(result)
        head = {"id": f"rerank-{uuid.uuid4().hex}", "model": self._encoder.name}
        return web.json_response(head | {"results": results, "usage": _usage(inputs)})

    def _tokenize(self, body: Fields, param: str, texts: list[str], seconds: list[str] | None = None) -> list[Tokens]:
        """A long input is cut, as sentence-transformers cuts it, unless `truncate` is false."""
        context = self._encoder.max_context
        limit = body.integer("truncate_prompt_tokens", -1, -1)
        if 0 <= limit < SHORTEST_LIMIT:
            raise body.wrong("truncate_prompt_tokens", f"-1, or at least {SHORTEST_LIMIT}")
        limit = context if limit == -1 else min(limit, context)
        inputs = self._encoder.tokenize(texts, seconds, limit=limit if body.get("truncate", True) else None)
        for index, tokens in enumerate(inputs):
            if not tokens.ids:
                raise RequestError(f"{param}[{index}] is empty.", param)
            if len(tokens.ids) > context:
                raise RequestError(
                    f"This model's maximum context length is {context} tokens and {param}[{index}] has "
                    f"{len(tokens.ids)} tokens: shorten it.",
                    param,
                    code="context_length_exceeded",
                )
        return inputs


def _texts(body: Fields) -> list[str]:
    given = body.raw.get("input")
    texts = given if isinstance(given, list) else [given]
    if any(isinstance(text, int | list) for text in texts):
        # Clients that send token ids make them with OpenAI's tokenizer, so to this model they would be noise.
        raise body.wrong("input", "text, not token ids; in LangChain, set check_embedding_ctx_length=False")
    return _strings(body, "input", texts)


def _documents(body: Fields) -> list[str]:
    documents = body.get("documents", list[object]())
    return _strings(body, "documents", [each.get("text") if isinstance(each, dict) else each for each in documents])


def _strings(body: Fields, name: str, items: list[object]) -> list[str]:
    strings = [item for item in items if isinstance(item, str)]
    if len(strings) < len(items) or not 0 < len(strings) <= MAX_INPUTS:
        raise body.wrong(name, f"from 1 to {MAX_INPUTS} strings")
    return strings


def _shortened(vector: Vector, size: int) -> Vector:
    """The first values, scaled to the length that the whole vector had."""
    if size == len(vector):
        return vector
    scale = np.linalg.norm(vector) / max(float(np.linalg.norm(vector[:size])), 1e-12)
    return np.asarray(vector[:size] * scale, np.float32)


def _written(vector: Vector, encoding: str) -> object:
    if encoding == "base64":
        return base64.b64encode(vector.astype("<f4").tobytes()).decode()
    return vector.tolist()


def _usage(inputs: list[Tokens]) -> Json:
    count = sum(len(tokens.ids) for tokens in inputs)
    return {"prompt_tokens": count, "total_tokens": count}
