"""The HTTP server. Closing a connection cancels its handler, which aborts its request."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NoReturn

from aiohttp import web
from aiohttp.typedefs import Handler

from local_engine.api.encoding import EMBEDDING_PATHS, RERANK_PATHS, EncodingApi
from local_engine.api.generation import GENERATION_PATHS, GenerationApi
from local_engine.api.replies import error_body
from local_engine.encoders.encoder import Encoder
from local_engine.errors import RequestError, SetupError, brief
from local_engine.model.task import Task
from local_engine.options import Options
from local_engine.startup import LoadedModel

MAX_BODY = 32 << 20
KINDS = {Task.GENERATE: "a language model", Task.EMBED: "an embedding model", Task.RERANK: "a reranker"}


def serve(model: LoadedModel | Encoder, options: Options) -> None:
    """Returns only by raising, when the engine crashes."""

    async def for_ever() -> None:
        async with listening(model, options) as working:
            await working

    asyncio.run(for_ever())


@contextlib.asynccontextmanager
async def listening(model: LoadedModel | Encoder, options: Options) -> AsyncIterator[asyncio.Task[None]]:
    """Gives the task that runs the model."""
    api: EncodingApi | GenerationApi
    if isinstance(model, Encoder):
        api = EncodingApi(model, options.max_queue)
    else:
        api = GenerationApi(model, options.max_queue)
    runner = web.AppRunner(_application(model, api), handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    working = asyncio.create_task(api.run())
    try:
        try:
            await web.UnixSite(runner, options.socket).start()
        except OSError as error:
            raise SetupError(f"Cannot listen on {options.socket} ({brief(error)}): choose another path.") from error
        yield working
    finally:
        working.cancel()
        await runner.cleanup()


def _application(model: LoadedModel | Encoder, api: GenerationApi | EncodingApi) -> web.Application:
    handlers = api.handlers()
    entry = {"id": model.name, "object": "model", "created": int(time.time()), "owned_by": "weir", "root": model.name}

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def stats(_: web.Request) -> web.Response:
        return web.json_response(api.stats())

    async def models(_: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [entry | {"max_model_len": model.max_context}]})

    async def wrong_task(http: web.Request) -> NoReturn:
        message = f"{model.name} is {KINDS[api.task]}, so it answers {next(iter(handlers))} and not {http.path}."
        raise RequestError(message, "model", code="unsupported_value")

    app = web.Application(middlewares=[_explain_errors], client_max_size=MAX_BODY)
    app.router.add_get("/health", health)
    app.router.add_get("/stats", stats)
    app.router.add_get("/v1/models", models)
    for path in (*GENERATION_PATHS, *EMBEDDING_PATHS, *RERANK_PATHS):
        app.router.add_post(path, handlers.get(path, wrong_task))
    return app


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as refusal:
        error = RequestError(f"{request.method} {request.path}: {refusal.reason}.", status=refusal.status)
    except RequestError as failure:
        error = failure
    headers = {"Retry-After": "1"} if error.status == 429 else None
    return web.json_response(error_body(error), status=error.status, headers=headers)
