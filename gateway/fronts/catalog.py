"""Every route that clients call. A front other than OpenAI's chat is loaded when its first request comes."""

from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from aiohttp import web

from gateway.fronts.forward import endpoints as forward
from gateway.fronts.openai import endpoints as openai
from gateway.fronts.openai.bodies import error_body as openai_error
from gateway.http.call import Endpoint, ErrorBody, HttpCall

_load = cache(resolve_name)


def _lazy(place: str) -> Callable[..., Any]:
    """The function at `module:name`, within this package."""
    return partial(_call, f"gateway.fronts.{place}")


def _call(place: str, argument: object) -> Any:
    return _load(place)(argument)


_MESSAGES_ERROR, _OLLAMA_ERROR = _lazy("messages.reply:error_body"), _lazy("ollama.reply:error_body")
_MESSAGES_MODELS = _lazy("messages.endpoints:models")


def _shared_with_messages(endpoint: Endpoint) -> Endpoint:
    """Both APIs list models at one path. Anthropic's clients are known by a header."""
    if not endpoint.path.startswith("/v1/models"):
        return endpoint

    async def handle(call: HttpCall) -> web.StreamResponse:
        answer = _MESSAGES_MODELS if "anthropic-version" in call.http.headers else endpoint.handle
        return await answer(call)

    return endpoint._replace(handle=handle)


ENDPOINTS = (
    *map(_shared_with_messages, openai.ENDPOINTS),
    Endpoint("POST", "/v1/responses", _lazy("responses.endpoints:create"), openai_error),
    Endpoint("POST", "/v1/responses/input_tokens", _lazy("responses.endpoints:count"), openai_error),
    Endpoint("GET", "/v1/responses/*", _lazy("responses.endpoints:retrieve"), openai_error),
    Endpoint("DELETE", "/v1/responses/*", _lazy("responses.endpoints:delete"), openai_error),
    Endpoint("POST", "/v1/messages", _lazy("messages.endpoints:create"), _MESSAGES_ERROR),
    Endpoint("POST", "/v1/messages/count_tokens", _lazy("messages.endpoints:count"), _MESSAGES_ERROR),
    Endpoint("POST", "/api/chat", _lazy("ollama.endpoints:chat"), _OLLAMA_ERROR),
    Endpoint("POST", "/api/generate", _lazy("ollama.endpoints:generate"), _OLLAMA_ERROR),
    Endpoint("POST", "/api/embed", _lazy("ollama.endpoints:embed"), _OLLAMA_ERROR),
    Endpoint("POST", "/api/embeddings", _lazy("ollama.endpoints:embed_one"), _OLLAMA_ERROR),
    Endpoint("POST", "/api/show", _lazy("ollama.endpoints:show"), _OLLAMA_ERROR),
    Endpoint("GET", "/api/tags", _lazy("ollama.endpoints:tags"), _OLLAMA_ERROR),
    Endpoint("GET", "/api/ps", _lazy("ollama.endpoints:running"), _OLLAMA_ERROR),
    Endpoint("GET", "/api/version", _lazy("ollama.endpoints:version"), _OLLAMA_ERROR),
    *forward.ENDPOINTS,
    Endpoint("GET", "/v1/usage", _lazy("usage:usage"), openai_error),
    Endpoint("GET", "/model/info", _lazy("litellm:model_info"), openai_error),
    Endpoint("GET", "/v1/model/info", _lazy("litellm:model_info"), openai_error),
    Endpoint("GET", "/key/info", _lazy("litellm:key_info"), openai_error),
)


def error_body_at(path: str) -> ErrorBody:
    """For a path that is not among the routes."""
    return _OLLAMA_ERROR if path.startswith("/api/") else openai_error
