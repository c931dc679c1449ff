"""Requests that make weir store each kind of value, and the backends that answer them."""

import json
import re

from tests.adapters.hosted.vendors import VENDORS, either
from tests.gateway.fronts.vendors import ANN, FRAMES, KEYS, WHOLE
from tests.harness import HI, USAGE, WEATHER, answer, say

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
_CALL = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
_CHOICE = {
    "index": 0,
    "finish_reason": "tool_calls",
    "logprobs": {"content": [{"token": "So", "logprob": -0.5, "bytes": [83, 111], "top_logprobs": []}]},
    "message": {
        "role": "assistant",
        "reasoning_content": "Look it up.",
        "content": "So",
        "refusal": "Not the rest.",
        "tool_calls": [_CALL],
    },
}
EVERY_EVENT = {"choices": [_CHOICE], "usage": USAGE, "novelty": 1}
VECTORS = {"data": [{"index": 0, "embedding": [0.5, 0.25]}], "usage": {"prompt_tokens": 2}}

CACHED = {
    "chat": (CHAT, {"model": "open", "messages": HI, "tools": [WEATHER], "logprobs": True}),
    "completion": ("/v1/completions", {"model": "open", "prompt": "Say hello."}),
    "embeddings": ("/v1/embeddings", {"model": "open", "input": "Hello."}),
    "translated response": (RESPONSES, {"model": "open", "input": "Hi.", "store": False}),
    "translated message": (MESSAGES, {"model": "open", "messages": HI, "max_tokens": 50}),
}
OTHERS = {
    "seals": (CHAT, {"model": "signing", "messages": HI, "tools": [WEATHER]}),
    "response": (RESPONSES, {"model": "responding", "input": "Hi."}),
    "thread": (MESSAGES, {"model": "threading", "messages": HI, "max_tokens": 50, "thread": {"type": "create"}}),
}


async def _open_model(request, body):
    if "input" in body:
        return await answer(VECTORS)(request, body)
    return await (answer(EVERY_EVENT) if "tools" in body else say("Hello."))(request, body)


async def stage(rig, **config):
    """A gateway, and its backends by the name of the model that each serves."""
    kinds = {
        "open": ("vllm", "Qwen/Qwen2.5-7B-Instruct", _open_model),
        "signing": ("anthropic", "claude-sonnet-4-5", VENDORS["anthropic"].calls),
        "responding": ("openai", "theirs", either(WHOLE["responses"], FRAMES["responses"])),
        "threading": ("anthropic", "theirs", either(WHOLE["messages"], FRAMES["messages"])),
    }
    servers, backends, models = {}, {}, {}
    for name, (kind, model, reply) in kinds.items():
        servers[name] = await rig.backend(reply)
        backends[name] = {"type": kind, "url": servers[name].url}
        models[name] = {"targets": [{"backend": name, "model": model}]}
    backends["responding"]["relay"] = True
    models["open"]["cache_ttl"] = 600
    weir = await rig.gateway(backends=backends, models=models, keys=KEYS, **config)
    # An issuer's name comes from its address, and a test's server has a new port each time.
    next(backend for backend in weir.service.backends if backend.name == "signing").adapter.issuer = "anthropic"
    return weir, servers


async def send(weir, path, body):
    return await weir.send("POST", path, data=json.dumps(body), headers=ANN)


def steady(value):
    """Without the ids and times that are new in each run."""
    text = re.sub(r"[0-9a-f]{24,48}\b", "ID", json.dumps(value))
    return json.loads(re.sub(r"\b\d{10}(\.\d+)?\b", "0", text))


async def play(rig):
    """For each scene, what the client got and what was stored."""
    weir, _ = await stage(rig)
    values, played = weir.service.store._values, {}
    for name, (path, body) in (CACHED | OTHERS).items():
        known = set(values)
        reply = await send(weir, path, body)
        assert reply.status == 200, reply.text
        stored = {key: values[key][0].decode() for key in sorted(values.keys() - known)}
        played[name] = {"reply": steady(reply.json), "stored": stored}
    return played
