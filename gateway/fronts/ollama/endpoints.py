"""The routes of Ollama's API. What only Ollama itself can answer is forwarded, if the model is on one."""

import time
from functools import partial

from aiohttp import web

from adapters.listing import DEFAULT_TAG
from gateway.backends.catalog import Entry
from gateway.fronts.forward.endpoints import EMBED, forward_json
from gateway.fronts.ollama import context, models, request
from gateway.fronts.ollama.operations import OllamaEmbed, OllamaGenerate, is_ollama
from gateway.fronts.ollama.reply import OllamaReply, nanoseconds, now
from gateway.fronts.shared.field import JsonField
from gateway.fronts.shared.naming import listed_models, with_model
from gateway.http.call import HttpCall
from gateway.http.reply import JsonReply
from gateway.serving.operations.embed import Embedded
from gateway.serving.operations.forward import Terms
from gateway.serving.serve import serve
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.request.forwarded import NestedOptions
from normalizers.request.kinds import Generation

_VERSION = "0.24.0"
"""The release of Ollama whose API this is. Clients choose their features by it."""
_LOAD, _SHOW = Terms("load", metered=False), Terms("show", metered=False)
_OPTIONS = NestedOptions("options", request.OPTIONS)
_CHAT = Terms("chat", generates=True, options=_OPTIONS)
_GENERATE = Terms("text_completion", generates=True, options=_OPTIONS)
_FOR_OLLAMA_ALONE = {
    "template": "Write the whole prompt, and send `raw: true`",
    "_debug_render_only": "Leave it out",
    **dict.fromkeys(("width", "height", "steps"), "For a picture, use `/v1/images/generations`"),
}
"""The fields that cannot be translated, and what to do instead."""


async def _read(call: HttpCall) -> tuple[Json, str]:
    """The body, and the model's name as the client spelt it."""
    body = await call.body()
    body = await with_model(call, body | {"model": body.get("model") or body.get("name")})
    spelt, configured = JsonField(body)["model"].text(), call.snapshot.config.models
    if spelt not in configured and spelt.removesuffix(DEFAULT_TAG) in configured:
        body["model"] = spelt.removesuffix(DEFAULT_TAG)
    return body, spelt


async def _is_on_ollama(call: HttpCall, body: Json) -> bool:
    """Raises if the model is unknown."""
    for deployment in call.context.route_for(body["model"]).deployments:
        if not is_ollama(await deployment.backend.adapter.resolve()):
            return False
    return True


async def _needs_forwarding(call: HttpCall, body: Json) -> bool:
    """Whether the request has a field that only Ollama itself can honour. Raises if the model is elsewhere."""
    name = next((name for name in _FOR_OLLAMA_ALONE if body.get(name)), None)
    if name is None:
        return context.is_foreign(body.get("context")) and await _is_on_ollama(call, body)
    if await _is_on_ollama(call, body):
        return True
    raise invalid(name, f"Only Ollama itself can honour `{name}`. {_FOR_OLLAMA_ALONE[name]}.", "unsupported_parameter")


async def _forward(call: HttpCall, body: Json, terms: Terms) -> web.StreamResponse:
    return await forward_json(call, body, call.record.route, terms)


async def _answer(call: HttpCall, model: str, asked: Generation, as_chat: bool) -> web.StreamResponse:
    reply = OllamaReply(call, model, asked, as_chat)
    await serve(call.context, OllamaGenerate(asked), reply)
    return reply.response


async def _load(call: HttpCall, body: Json, model: str, nothing: Json) -> web.StreamResponse:
    """A request with nothing to answer asks for the model to be loaded, which other servers have done already."""
    if await _is_on_ollama(call, body):
        return await _forward(call, body, _LOAD)
    reason = "unload" if body.get("keep_alive") in (0, "0", "0s") else "load"
    return call.json({"model": model, "created_at": now(), **nothing, "done": True, "done_reason": reason})


async def chat(call: HttpCall) -> web.StreamResponse:
    body, model = await _read(call)
    asked = await call.work(request.chat, body)
    if not asked.messages:
        return await _load(call, body, model, {"message": {"role": "assistant", "content": ""}})
    if body.get("_debug_render_only") and await _needs_forwarding(call, body):
        return await _forward(call, body, _CHAT)
    return await _answer(call, model, asked, as_chat=True)


async def generate(call: HttpCall) -> web.StreamResponse:
    body, model = await _read(call)
    if not JsonField(body)["prompt"].text(""):
        return await _load(call, body, model, {"response": ""})
    if await _needs_forwarding(call, body):
        return await _forward(call, body, _GENERATE)
    return await _answer(call, model, await call.work(request.generation, body), as_chat=False)


async def embed(call: HttpCall) -> web.StreamResponse:
    body, model = await _read(call)
    if body.get("input") in (None, "", []):
        call.context.route_for(body["model"])
        return call.json({"model": model, "embeddings": []})
    reply = JsonReply[Embedded](call, partial(_embeddings_body, model, call.record.began))
    await serve(call.context, OllamaEmbed(request.embedding(body, "input")), reply)
    return reply.response


def _embeddings_body(model: str, began: float, embedded: Embedded) -> Json:
    times = {"total_duration": nanoseconds(time.monotonic() - began), "load_duration": 0}
    return {"model": model, "embeddings": embedded.vectors, **times, "prompt_eval_count": embedded.tokens}


async def embed_one(call: HttpCall) -> web.StreamResponse:
    """On this older route Ollama does not normalize the vector, and stored vectors must go on matching."""
    body, _ = await _read(call)
    prompt = JsonField(body)["prompt"].text("")
    if await _is_on_ollama(call, body):
        return await _forward(call, body, EMBED)
    if not prompt:
        return call.json({"embedding": []})
    reply = JsonReply[Embedded](call, lambda embedded: {"embedding": embedded.vectors[0]})
    await serve(call.context, OllamaEmbed(request.embedding(body, "prompt")), reply)
    return reply.response


async def tags(call: HttpCall) -> web.StreamResponse:
    return call.json({"models": [models.tag(entry, call.service.started) for entry in await listed_models(call)]})


async def running(call: HttpCall) -> web.StreamResponse:
    return call.json({"models": [models.running(entry, call.service.started) for entry in await listed_models(call)]})


async def show(call: HttpCall) -> web.StreamResponse:
    body, _ = await _read(call)
    body.pop("name", None)
    if await _is_on_ollama(call, body):
        return await _forward(call, body, _SHOW)
    card = dict(await listed_models(call)).get(body["model"], {})
    return call.json(models.shown(Entry(body["model"], card), call.service.started))


async def version(call: HttpCall) -> web.StreamResponse:
    return call.json({"version": _VERSION})
