"""llama-stack's recordings as weir's own.

They hold a Python SDK's arguments and objects, not bytes. So the framing is put back, and the nulls that the SDK filled
in are left out. A request to Ollama's native API becomes the one in OpenAI's form that means the same.
"""

from typing import Any

import msgspec
from msgspec import Struct

from adapters.lookup import count_at, dig, list_at, text_at
from adapters.replay.format import VERSION, Attempt, Chunk, Exchange, Failure, Recording
from normalizers.codec import Json, dumps, show

_OPERATIONS = {
    "/chat/completions": ("chat", "openai"),
    "/completions": ("text_completion", "openai"),
    "/api/chat": ("chat", "ollama"),
    "/api/generate": ("text_completion", "ollama"),
    "/api/embeddings": ("embeddings", "ollama"),
    "/api/embed": ("embeddings", "ollama"),
    "/embeddings": ("embeddings", "openai"),
}
_OF_THE_SDK = ("extra_body", "extra_headers", "extra_query", "timeout")
_SAME_IN_OLLAMA = ("model", "stream", "prompt", "suffix", "input", "dimensions", "tools", "think")


class _Request(Struct):
    """The arguments of the SDK's call."""

    url: str = ""
    endpoint: str = ""
    model: str = ""
    body: Json = {}


class _Response(Struct):
    """What the SDK returned or raised."""

    body: Any
    is_streaming: bool | None = False
    is_exception: bool = False
    exception_data: Json | None = None
    exception_message: str = ""


class File(Struct):
    """One of llama-stack's recordings."""

    request: _Request
    response: _Response

    @property
    def endpoint(self) -> str:
        return self.request.endpoint or self.request.url

    def models(self) -> list[str]:
        """The names, if it is a list of models."""
        body = _plain(self.response.body)
        if self.endpoint.endswith("/api/tags"):
            names = [text_at(entry, "model") or text_at(entry, "name") for entry in list_at(body, "models")]
        else:
            listed = body if isinstance(body, list) else list_at(body, "data")
            names = [text_at(entry, "id") for entry in listed if self.endpoint.endswith("/models")]
        return list(filter(None, names))

    def recording(self) -> Recording | None:
        """None if it is of something that no backend of weir's does, such as a tool's search."""
        if not (asked := request_of(self.request)):
            return None
        (operation, kind, body), response = asked, self.response
        exchange = Exchange(path=self.endpoint, sent=self.request.body, status=200, end="complete")
        attempt = Attempt(type=kind, model=text_at(body, "model"), outcome="succeeded", exchanges=[exchange])
        attempt.stream, said = bool(response.is_streaming), _plain(response.body)
        if isinstance(said, list):
            framing = b"%b\n" if kind == "ollama" else b"data: %b\n\n"
            frames = [framing % dumps(each) for each in said]
            if kind == "openai" and not response.is_exception:
                frames.append(b"data: [DONE]\n\n")
            exchange.chunks = [Chunk.of(0, frame) for frame in frames]
        elif said is not None:
            exchange.chunks = [Chunk.of(0, dumps(said))]
        if response.is_exception:
            _fail(attempt, exchange, response.exception_data or {}, response.exception_message)
        return Recording(weir_recording=VERSION, operation=operation, request=body, attempts=[attempt])


def request_of(request: Any) -> tuple[str, str, Json] | None:
    """The operation, the type of backend, and the body in OpenAI's form."""
    given = request if isinstance(request, _Request) else msgspec.convert(request, _Request)
    endpoint = given.endpoint or given.url
    route = next(filter(endpoint.endswith, _OPERATIONS), None)
    if route is None:
        return None
    operation, kind = _OPERATIONS[route]
    body: Json = {"model": given.model} | given.body
    if isinstance(body.get("extra_body"), dict):
        body |= body["extra_body"]
    body = {name: value for name, value in body.items() if value is not None and name not in _OF_THE_SDK}
    if kind == "ollama":
        body = _from_ollama(body)
    return operation, kind, body


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return value if value and type(value[0]) is float else list(map(_plain, value))
    if not isinstance(value, dict):
        return value
    if "__data__" in value:
        return _plain(value["__data__"])
    # A null among a call's arguments is the model's own.
    return {name: item if name == "arguments" else _plain(item) for name, item in value.items() if item is not None}


def _fail(attempt: Attempt, exchange: Exchange, exception: Json, words: str) -> None:
    words, status = text_at(exception, "message") or words or "It gave no reason.", count_at(exception, "status_code")
    attempt.outcome = "failed"
    if 400 <= status <= 599 and not exchange.chunks:
        body = exception.get("body") or words
        exchange.status = status
        exchange.chunks = [Chunk.of(0, dumps(body if dig(body, "error") else {"error": body}))]
    else:
        exchange.status = 200 if exchange.chunks else None
        exchange.end = "interrupted"
        attempt.error = Failure(status=502, code="backend_error", message=f"The backend failed: {words}")


def _from_ollama(native: Json) -> Json:
    body = {name: native[name] for name in _SAME_IN_OLLAMA if name in native}
    if isinstance(native.get("options"), dict):
        body = native["options"] | body
    limit = body.pop("num_predict", None)
    if isinstance(limit, int) and limit > 0:
        body["max_tokens"] = limit
    if isinstance(schema := native.get("format"), dict):
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    elif schema:
        body["response_format"] = {"type": "json_object"}
    if "messages" in native:
        body["messages"] = _messages(list_at(native, "messages"))
    return body


def _messages(native: list[Any]) -> list[Json]:
    """Ollama's calls have no ids: results follow in their order."""
    messages: list[Json] = []
    awaited: list[str] = []
    for at, given in enumerate(native):
        message: Json = {"role": text_at(given, "role"), "content": text_at(given, "content")}
        if images := list_at(given, "images"):
            parts = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{each}"}} for each in images]
            message["content"] = [{"type": "text", "text": message["content"]}, *parts]
        if calls := list_at(given, "tool_calls"):
            awaited = [f"call_{at}_{place}" for place in range(len(calls))]
            message["tool_calls"] = list(map(_call, awaited, calls))
        elif message["role"] == "tool":
            message["tool_call_id"] = awaited.pop(0) if awaited else f"call_{at}"
        messages.append(message)
    return messages


def _call(call_id: str, call: Any) -> Json:
    function = {"name": text_at(call, "function", "name"), "arguments": show(dig(call, "function", "arguments") or {})}
    return {"id": call_id, "type": "function", "function": function}
