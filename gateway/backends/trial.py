"""The smallest request that makes a server run its model. It holds nothing that a client wrote."""

import asyncio

import aiohttp

from adapters import forwarding
from adapters.base import Adapter, BackendRequest
from adapters.client import ERROR_BYTES
from normalizers.codec import dumps
from normalizers.errors import GatewayError
from normalizers.repairs import Repairs
from normalizers.request.forwarded import ForwardedRequest
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Request

_PATIENCE = 60
_ENCODER_OPERATIONS = ("rerank", "score", "pooling", "classify", "embeddings")
_ENCODER_INPUTS = {
    **dict.fromkeys(("query", "input", "content", "text_1", "text_2"), "Hi"),
    **{name: ["Hi"] for name in ("queries", "documents", "texts")},
}


def trial_like(request: Request, model: str) -> Request:
    """It must be of the same kind, or the server would refuse it without running the model."""
    if isinstance(request, ForwardedRequest) and request.operation in _ENCODER_OPERATIONS:
        body = {"model": model} | {name: value for name, value in _ENCODER_INPUTS.items() if name in request.body}
        return ForwardedRequest(body, operation=request.operation, method="POST", path=request.path, write=dumps)
    if isinstance(request, EmbeddingRequest):
        return EmbeddingRequest({"model": model, "input": "Hi"})
    if isinstance(request, CompletionRequest):
        return CompletionRequest({"model": model, "prompt": "Hi", "max_tokens": 1})
    return ChatRequest({"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1})


async def passes(adapter: Adapter, trial: Request) -> bool:
    """Any answer will do: errors are the breaker's business. A server that cannot be asked has not failed it."""
    try:
        encoded = _encode(adapter, trial)
        if encoded:
            async with asyncio.timeout(_PATIENCE):
                with await adapter.send(encoded, {}) as response:
                    await response.read_up_to(ERROR_BYTES)
    except (aiohttp.ClientError, TimeoutError):
        return False
    except GatewayError:
        return True
    return True


def _encode(adapter: Adapter, trial: Request) -> BackendRequest | None:
    if isinstance(trial, ForwardedRequest):
        return forwarding.encode(adapter, trial)
    return adapter.encode(trial, Repairs({}))
