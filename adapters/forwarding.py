"""Requests for the routes that weir only passes on, and how their replies count tokens."""

from adapters.base import Adapter, BackendRequest
from adapters.lookup import count_at
from normalizers.codec import Json
from normalizers.events import Usage
from normalizers.request.forwarded import ForwardedRequest

_COUNTS = (
    (("usage", "prompt_tokens"), ("usage", "completion_tokens")),
    (("usage", "input_tokens"), ("usage", "output_tokens")),
    (("usage", "total_tokens"), ("usage", "completion_tokens")),
    (("tokens_evaluated",), ("tokens_predicted",)),  # llama-server's own routes.
    (("prompt_eval_count",), ("eval_count",)),  # Ollama's.
    (("meta", "billed_units", "input_tokens"), ("meta", "billed_units", "output_tokens")),  # Cohere's forms.
    (("usage", "tokens", "input_tokens"), ("usage", "tokens", "output_tokens")),
    (("delta", "usage", "tokens", "input_tokens"), ("delta", "usage", "tokens", "output_tokens")),
)
"""The places of the prompt's count and the reply's."""


def encode(adapter: Adapter, request: ForwardedRequest) -> BackendRequest | None:
    """None if the backend's protocol has no such routes."""
    path = adapter.locate(request.path, request.model)
    if path is None:
        return None
    if request.query:
        path += ("&" if "?" in path else "?") + request.query
    headers = {"Content-Type": request.content_type}
    return BackendRequest(path, request.body, headers, request.method, request.write(request.body))


def usage_in(reply: Json) -> Usage | None:
    for prompt_place, completion_place in _COUNTS:
        if prompt := count_at(reply, *prompt_place):
            return Usage(prompt, count_at(reply, *completion_place))
    return None
