"""Prompts and replies in the GenAI conventions' form, for an operator who asks for them on spans."""

from gateway.capture import Capture, gist
from normalizers.codec import Json, dumps
from normalizers.request.history import calls_of
from normalizers.request.kinds import ChatRequest, CompletionRequest, text_of

_LONGEST_PART = 4096
_MOST_MESSAGES = 16
"""The last ones. A queue of 2,048 spans waits for a collector that is down."""


def attributes(capture: Capture) -> dict[str, str]:
    request = capture.request
    if isinstance(request, ChatRequest):
        asked = [_asked(message) for message in request.messages[-_MOST_MESSAGES:]]
    elif isinstance(request, CompletionRequest):
        texts = [text for text in request.texts() if isinstance(text, str)][-_MOST_MESSAGES:]
        asked = [{"role": "user", "parts": _parts("text", text)} for text in texts]
    else:
        return {}
    answers = [_answered(choice) for choice in gist(capture.events)[:_MOST_MESSAGES]]
    return {"gen_ai.input.messages": dumps(asked).decode(), "gen_ai.output.messages": dumps(answers).decode()}


def _parts(kind: str, text: str) -> list[Json]:
    return [{"type": kind, "content": text[:_LONGEST_PART]}] if text else []


def _call(call_id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": str(arguments)[:_LONGEST_PART]}


def _asked(message: Json) -> Json:
    text = text_of(message.get("content"))
    if message["role"] == "tool":
        result = {"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text[:_LONGEST_PART]}
        return {"role": "tool", "parts": [result]}
    functions = [(call.get("id"), call.get("function") or {}) for call in calls_of(message)[:_MOST_MESSAGES]]
    calls = [_call(call_id, function.get("name"), function.get("arguments", "")) for call_id, function in functions]
    return {"role": message["role"], "parts": _parts("text", text) + calls}


def _answered(choice: Json) -> Json:
    calls = [_call(call["id"], call["name"], call["arguments"]) for call in choice["calls"][:_MOST_MESSAGES]]
    parts = _parts("reasoning", choice["reasoning"]) + _parts("text", choice["content"] + choice["refusal"]) + calls
    return {"role": "assistant", "parts": parts, "finish_reason": choice["finish_reason"] or "error"}
