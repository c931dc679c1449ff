"""A request in Ollama's API as a chat, a completion or a request for embeddings."""

from gateway.fronts.ollama import context
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json, show
from normalizers.errors import invalid
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Generation

OWN_FIELDS = ("options", "num_ctx", "keep_alive", "think", "truncate", "shift")
"""What a translated request still holds that only Ollama itself takes."""
OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "seed", "stop", "num_ctx")},
    **{name: name for name in ("frequency_penalty", "presence_penalty", "repeat_penalty")},
    "num_predict": "max_tokens",
}
"""The options that a chat has fields for."""
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}
"""By the first characters in base64. Ollama's clients send no type."""


def chat(body: Json) -> ChatRequest:
    root = JsonField(body)
    fields = _generation(root) | {"messages": _History().read(root["messages"])}
    if tools := [{"type": "function"} | tool.object() for tool in root["tools"]]:
        fields["tools"] = tools
    return ChatRequest(fields)


def generation(body: Json) -> Generation:
    """Only a raw prompt, or a gap to fill, is a completion. Ollama puts any other into the model's chat template."""
    root = JsonField(body)
    fields, prompt, suffix = _generation(root), root["prompt"].text(""), root["suffix"].text("")
    if root["raw"].flag(False) or suffix:
        if root["images"].value:
            raise invalid("images", "`images` cannot go with `raw` or `suffix`.", "unsupported_parameter")
        fields.setdefault("max_tokens", None)  # Left out, it means 16 tokens.
        if fields.get("logprobs"):
            fields["logprobs"] = fields.pop("top_logprobs", 0)
        if suffix:
            fields["suffix"] = suffix
        return CompletionRequest(fields | {"prompt": prompt})
    messages = [*context.unpack(root["context"]), {"role": "user", "content": _content(prompt, root["images"])}]
    if system := root["system"].text(""):
        messages = [{"role": "system", "content": system}, *(each for each in messages if each["role"] != "system")]
    return ChatRequest(fields | {"messages": messages})


def embedding(body: Json, text_field: str) -> EmbeddingRequest:
    """In this API an input that is too long is cut, unless the client says otherwise."""
    root = JsonField(body)
    fields = _common(root) | {"input": root[text_field].value, "truncate": root["truncate"].flag(True)}
    if root["dimensions"].value:
        fields["dimensions"] = root["dimensions"].count()
    if options := _given(root["options"]):
        fields["options"] = options
    return EmbeddingRequest(fields)


def _given(options: JsonField) -> Json:
    return {name: value for name, value in options.object({}).items() if value is not None}


def _common(root: JsonField) -> Json:
    return {name: root[name].value for name in ("model", "keep_alive", "user") if root[name]}


def _generation(root: JsonField) -> Json:
    fields = _common(root) | _options(_given(root["options"]))
    fields |= {name: root[name].flag(False) for name in ("truncate", "shift") if root[name]}
    fields["stream"] = root["stream"].flag(True)
    if fields["stream"]:
        fields["stream_options"] = {"include_usage": True}
    if think := root["think"]:
        fields["think"] = think.value if isinstance(think.value, str) else think.flag(False)
    if root["logprobs"].flag(False):
        fields["logprobs"] = True
        if root["top_logprobs"].value:
            fields["top_logprobs"] = root["top_logprobs"].count()
    if root["format"].value:
        fields["response_format"] = _format(root["format"])
    return fields


def _options(options: Json) -> Json:
    fields = {OPTIONS[name]: value for name, value in options.items() if name in OPTIONS}
    # Ollama's words for "no limit" and "any seed" are numbers, which other servers would obey.
    for name, least in (("max_tokens", 1), ("seed", 0)):
        if isinstance(fields.get(name), int | float) and fields[name] < least:
            del fields[name]
    if others := {name: value for name, value in options.items() if name not in OPTIONS}:
        fields["options"] = others
    return fields


def _format(shape: JsonField) -> Json:
    if isinstance(shape.value, str):
        shape.one_of("json")
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": shape.object()}}


def _content(text: str, images: JsonField) -> str | list[Json]:
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": _data_url(image.text())}} for image in images]
    if not parts:
        return text
    return [*parts, {"type": "text", "text": text}] if text else parts


def _data_url(image: str) -> str:
    return f"data:image/{_IMAGE_TYPES.get(image[:4], 'png')};base64,{image}"


class _History:
    """Reads messages in order. Ollama's calls need no ids, so it gives them some and finds each result's call."""

    def __init__(self) -> None:
        self._calls = 0
        self._unanswered: dict[str, str] = {}
        """The last turn's calls: their ids, and their tools' names."""
        self._by_tool: dict[str, list[str]] = {}

    def read(self, messages: JsonField) -> list[Json]:
        return [self._message(message.required()) for message in messages]

    def _message(self, given: JsonField) -> Json:
        role = given["role"].text().lower()
        message: Json = {"role": role, "content": _content(given["content"].text(""), given["images"])}
        if thinking := given["thinking"].text(""):
            message["reasoning_content"] = thinking
        if role == "tool":
            message["tool_call_id"] = self._answered(given)
        elif role == "assistant":
            self._unanswered, self._by_tool = {}, {}
            if calls := [self._call(call) for call in given["tool_calls"]]:
                message["tool_calls"] = calls
        return message

    def _call(self, given: JsonField) -> Json:
        call_id, name = given["id"].text("") or self._new_id(), given["function"]["name"].text()
        arguments = given["function"]["arguments"]
        spelt = arguments.value if isinstance(arguments.value, str) else show(arguments.object({}))
        self._unanswered[call_id] = name
        self._by_tool.setdefault(name, []).append(call_id)
        return {"id": call_id, "type": "function", "function": {"name": name, "arguments": spelt}}

    def _answered(self, result: JsonField) -> str:
        """By its id, else by its tool's name, else by its place."""
        call_id = result["tool_call_id"].text("")
        waiting = self._by_tool.get(result["tool_name"].text(""), [])
        while waiting and call_id not in self._unanswered:
            call_id = waiting.pop(0)
        if call_id not in self._unanswered:
            call_id = next(iter(self._unanswered), "") or self._new_id()
        self._unanswered.pop(call_id, None)
        return call_id

    def _new_id(self) -> str:
        self._calls += 1
        return f"call{self._calls:05}"
