"""Unstreamed replies, and the pieces that chunks share with them."""

import random
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from adapters.lookup import count_at, text_at
from gateway.backends.catalog import Entry
from gateway.serving.operations.embed import Embedded
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Refusal, Text, Usage
from normalizers.request.kinds import ChatRequest, Generation

TEXT_FIELDS = {Text: "content", Reasoning: "reasoning_content", Refusal: "refusal"}
_SERVICE_TIERS = ("auto", "default", "flex", "scale", "priority", "fast")


def error_body(error: GatewayError) -> Json:
    if error.status >= 500:
        kind = "server_error"
    elif error.status == 429:
        kind = "rate_limit_error"
    else:
        kind = "invalid_request_error"
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}


def model_body(entry: Entry, started: int) -> Json:
    """All that the backend says of the model, with the fields that OpenAI's clients require."""
    created, owner = count_at(entry.card, "created") or started, text_at(entry.card, "owned_by") or "weir"
    return entry.card | {"id": entry.name, "object": "model", "created": created, "owned_by": owner}


def embeddings_body(model: str, embeddings: Embedded) -> Json:
    data = [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(embeddings.vectors)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), embeddings.tokens) | (
        {"estimated": True} if embeddings.estimated else {}
    )
    return {"object": "list", "model": model, "data": data, "usage": usage}


def envelope(request: Generation, chat_object: str) -> Json:
    """The id, the time and the model's name are the gateway's: the client should not see which backend answered."""
    prefix, kind = ("chatcmpl", chat_object) if isinstance(request, ChatRequest) else ("cmpl", "text_completion")
    return {
        "id": f"{prefix}-{random.getrandbits(96):024x}",
        "object": kind,
        "created": int(time.time()),
        "model": request.model,
    }


def allowed_at_top(fields: Json) -> Json:
    """Without the fields of OpenAI's that a host has filled with something that OpenAI's clients cannot read."""
    return {name: value for name, value in fields.items() if _is_legal(name, value)}


def _is_legal(name: str, value: Any) -> bool:
    match name:
        case "service_tier":
            return value in _SERVICE_TIERS
        case "system_fingerprint":
            return isinstance(value, str)
        case "metadata":
            return isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
    return True


def usage_body(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.total,
    } | usage.extra


def finish_fields(finish: Finish) -> Json:
    fields: Json = {"finish_reason": finish.reason or None}
    if finish.stop_reason is not None:
        fields["stop_reason"] = finish.stop_reason
    if finish.raw not in ("", "stop", "length", "tool_calls", finish.reason):
        fields["native_finish_reason"] = finish.raw
    return fields


def call_body(call: CallDelta, opens: bool) -> Json:
    kind, key = ("custom", "input") if call.freeform else ("function", "arguments")
    if not opens:
        return {kind: {key: call.arguments}} | (call.extra or {})
    return {"id": call.id, "type": kind, kind: {"name": call.name, key: call.arguments}} | (call.extra or {})


def accumulate(into: Json, fields: Json) -> None:
    """Lists grow; anything else is replaced."""
    for name, value in fields.items():
        if isinstance(value, list) and isinstance(into.get(name), list):
            into[name] += value
        elif value is not None or name not in into:
            into[name] = list(value) if isinstance(value, list) else value


@dataclass(slots=True)
class _Choice:
    """One choice of an unstreamed reply, as its events add up."""

    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    calls: dict[int | None, list[CallDelta]] = field(default_factory=lambda: defaultdict(list))
    logprobs: Json = field(default_factory=dict)
    fields: Json = field(default_factory=dict)
    message_fields: Json = field(default_factory=dict)

    def body(self, index: int, chat: bool) -> Json:
        texts = {name: "".join(pieces) for name, pieces in self.texts.items()}
        if not chat:
            return {"index": index, "text": texts.get("content", ""), "logprobs": self.logprobs or None} | self.fields
        speechless = self.calls or "refusal" in texts or "function_call" in self.message_fields
        message = (
            {"role": "assistant", "content": None if speechless else "", "refusal": None} | texts | self.message_fields
        )
        if self.calls:
            message["tool_calls"] = [call_body(_joined(deltas), opens=True) for deltas in self.calls.values()]
        return {"index": index, "message": message, "logprobs": self.logprobs or None} | self.fields


def _joined(deltas: list[CallDelta]) -> CallDelta:
    first, extra = deltas[0], {name: value for delta in deltas for name, value in (delta.extra or {}).items()}
    arguments = "".join(delta.arguments for delta in deltas)
    return CallDelta(first.choice, first.index, first.id, first.name, arguments, extra, freeform=first.freeform)


def reply_body(request: Generation, events: list[Event]) -> Json:
    choices: dict[int, _Choice] = defaultdict(_Choice)
    rest: Json = {}
    for event in events:
        match event:
            case Text() | Reasoning() | Refusal():
                choices[event.choice].texts[TEXT_FIELDS[type(event)]].append(event.text)
            case Finish():
                choices[event.choice].fields = finish_fields(event) | choices[event.choice].fields
            case Usage():
                rest["usage"] = usage_body(event)
            case CallDelta():
                choices[event.choice].calls[event.index].append(event)
            case Logprobs():
                accumulate(choices[event.choice].logprobs, event.value)
            case Extra(place="reply"):
                rest |= allowed_at_top(event.fields)
            case Extra():
                choice = choices[event.choice]
                accumulate(choice.fields if event.place == "choice" else choice.message_fields, event.fields)
    chat = isinstance(request, ChatRequest)
    bodies = [choice.body(index, chat) for index, choice in sorted(choices.items())]
    return envelope(request, "chat.completion") | {"choices": bodies} | rest
