"""The routes of a language model: chat, completions, and the prompt that a chat becomes."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from local_engine.api.fields import Fields, read_body
from local_engine.api.prompts import render_chat
from local_engine.api.replies import ChatReply, CompletionReply, Json, Reply, error_body
from local_engine.api.requests import Request, read_chat, read_completion
from local_engine.core.choice import Delta
from local_engine.core.engine import Engine, StepOutput
from local_engine.core.worker import Worker
from local_engine.errors import RequestError
from local_engine.model.task import Task
from local_engine.startup import LoadedModel

GENERATION_PATHS = CHAT, COMPLETIONS, TEMPLATE = "/v1/chat/completions", "/v1/completions", "/apply-template"

Reader = Callable[[Fields, LoadedModel, Callable[[int], None]], Request]


class GenerationApi:
    """Answers requests with a language model."""

    task = Task.GENERATE

    def __init__(self, model: LoadedModel, max_queue: int) -> None:
        self._model = model
        self._worker = Worker(Engine(model.route, model.max_batch), model.max_batch + max_queue)

    def handlers(self) -> dict[str, Handler]:
        return {
            CHAT: partial(self._generate, read_chat, ChatReply),
            COMPLETIONS: partial(self._generate, read_completion, CompletionReply),
            TEMPLATE: self._apply_template,
        }

    def stats(self) -> Json:
        scheduler = self._worker.engine.scheduler
        return {
            "route": self._model.route.name,
            "running": len(scheduler.running),
            "waiting": len(scheduler.waiting),
            "kv_blocks_used": scheduler.pool.used,
            "kv_blocks_total": scheduler.pool.total,
            "preemptions": scheduler.preemptions,
        }

    async def run(self) -> None:
        try:
            await asyncio.to_thread(self._worker.run, asyncio.get_running_loop())
        finally:
            self._worker.stop()

    async def _apply_template(self, http: web.Request) -> web.Response:
        prompt = await asyncio.to_thread(render_chat, await read_body(http), self._model)
        return web.json_response({"prompt": self._model.tokenizer.unquote(prompt)})

    async def _generate(self, read: Reader, writer: type[Reply], http: web.Request) -> web.StreamResponse:
        request = await asyncio.to_thread(read, await read_body(http), self._model, self._worker.require_fit)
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
