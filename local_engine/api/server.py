"""The HTTP routes. Closing a connection cancels its handler, which aborts its request."""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from local_engine.api.fields import Fields
from local_engine.api.prompts import render_chat
from local_engine.api.replies import ChatReply, CompletionReply, Json, Reply, error_body
from local_engine.api.requests import Request, read_chat, read_completion
from local_engine.core.choice import Delta
from local_engine.core.engine import Engine, StepOutput
from local_engine.core.worker import Worker
from local_engine.errors import RequestError, SetupError, brief
from local_engine.options import Options
from local_engine.startup import LoadedModel

MAX_BODY = 32 << 20

Reader = Callable[[Fields, LoadedModel, Callable[[int], None]], Request]


def serve(model: LoadedModel, options: Options) -> None:
    """Returns only by raising, when the engine crashes."""

    async def for_ever() -> None:
        async with listening(model, options) as stepping:
            await stepping

    asyncio.run(for_ever())


@contextlib.asynccontextmanager
async def listening(model: LoadedModel, options: Options) -> AsyncIterator[asyncio.Future[None]]:
    worker = Worker(Engine(model.route, options.max_batch), options.max_batch + options.max_queue)
    runner = web.AppRunner(Api(model, worker).app(), handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    loop = asyncio.get_running_loop()
    try:
        try:
            await web.UnixSite(runner, options.socket).start()
        except OSError as error:
            raise SetupError(f"Cannot listen on {options.socket} ({brief(error)}): choose another path.") from error
        yield loop.run_in_executor(None, worker.run, loop)
    finally:
        worker.stop()
        await runner.cleanup()


class Api:
    def __init__(self, model: LoadedModel, worker: Worker) -> None:
        self._model = model
        self._worker = worker
        self._started = int(time.time())

    def app(self) -> web.Application:
        app = web.Application(middlewares=[_explain_errors], client_max_size=MAX_BODY)
        app.router.add_get("/health", self._health)
        app.router.add_get("/stats", self._stats)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/apply-template", self._apply_template)
        app.router.add_post("/v1/chat/completions", partial(self._generate, read_chat, ChatReply))
        app.router.add_post("/v1/completions", partial(self._generate, read_completion, CompletionReply))
        return app

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _stats(self, _: web.Request) -> web.Response:
        scheduler = self._worker.engine.scheduler
        return web.json_response(
            {
                "route": self._model.route.name,
                "running": len(scheduler.running),
                "waiting": len(scheduler.waiting),
                "kv_blocks_used": scheduler.pool.used,
                "kv_blocks_total": scheduler.pool.total,
                "preemptions": scheduler.preemptions,
            }
        )

    async def _models(self, _: web.Request) -> web.Response:
        name = self._model.name
        entry = {"id": name, "object": "model", "created": self._started, "owned_by": "weir", "root": name}
        return web.json_response({"object": "list", "data": [entry | {"max_model_len": self._model.max_context}]})

    async def _apply_template(self, http: web.Request) -> web.Response:
        prompt = await asyncio.to_thread(render_chat, await _body(http), self._model)
        return web.json_response({"prompt": self._model.tokenizer.unquote(prompt)})

    async def _generate(self, read: Reader, writer: type[Reply], http: web.Request) -> web.StreamResponse:
        request = await asyncio.to_thread(read, await _body(http), self._model, self._worker.require_fit)
        reply = writer(request, self._model)
        with self._worker.submit(request.groups) as updates:
            deltas = _deltas(request, updates)
            if request.stream:
                return await _stream(http, request, reply, deltas)
            choices = defaultdict(list)
            async for index, delta in deltas:
                choices[index].append(delta)
        return web.json_response(reply.whole(choices))


async def _deltas(request: Request, updates: asyncio.Queue[StepOutput]) -> AsyncIterator[tuple[int, Delta]]:
    first_index = {group: position * group.n for position, group in enumerate(request.groups)}
    unfinished = len(first_index)
    while unfinished:
        update = await updates.get()
        if update.error:
            raise update.error
        unfinished -= update.done
        for index, delta in update.deltas:
            yield first_index[update.group] + index, delta


async def _stream(
    http: web.Request, request: Request, reply: Reply, deltas: AsyncIterator[tuple[int, Delta]]
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})
    with contextlib.suppress(ConnectionError):
        await response.prepare(http)
        try:
            async for index, delta in deltas:
                if chunk := reply.chunk(index, delta):
                    await response.write(_event(chunk))
        except RequestError as error:
            await response.write_eof(_event(error_body(error)))
        else:
            usage = _event(reply.usage_chunk()) if request.include_usage else b""
            await response.write_eof(usage + b"data: [DONE]\n\n")
    return response


def _event(data: Json) -> bytes:
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


async def _body(http: web.Request) -> Fields:
    try:
        return Fields(json.loads(await http.read()))
    except (ValueError, RecursionError) as error:
        raise RequestError(f"The request body is not valid JSON: {brief(error)}.") from error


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
