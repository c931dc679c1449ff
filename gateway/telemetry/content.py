"""Prompts and replies in the GenAI conventions' form, for an operator who asks for them on spans."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from gateway.capture import Capture, summarize
from normalizers.codec import Json, dumps
from normalizers.request.history import calls_of
from normalizers.request.kinds import ChatRequest, CompletionRequest, text_of

_ROOM = 16 << 10
"""Bytes for a prompt, and as many for a reply. A queue of 2,048 spans waits for a collector that is down."""
_LONGEST_PART, _LONGEST_NAME = 4096, 200
_MOST_ITEMS = 16
_FRAME = 64
"""About what a text's JSON takes beside the text."""


def attributes(capture: Capture) -> dict[str, str]:
    request, prompt, reply = capture.request, _Side(), _Side()
    if isinstance(request, ChatRequest):
        messages = request.messages
    elif isinstance(request, CompletionRequest):
        messages = [{"role": "user", "content": text} for text in request.texts() if isinstance(text, str)]
    else:
        return {}
    asked = prompt.each(prompt.asked, reversed(messages))[::-1]  # The latest get the room.
    answers = reply.each(reply.answered, summarize(capture.events))
    return {"gen_ai.input.messages": dumps(asked).decode(), "gen_ai.output.messages": dumps(answers).decode()}


class _Side:
    """Writes messages for as long as it has room."""

    def __init__(self) -> None:
        self._room = _ROOM

    def each(self, write: Callable[[Json], Json], items: Iterable[Json]) -> list[Json]:
        return [write(item) for item in islice(items, _MOST_ITEMS) if self._room > 0]

    def asked(self, message: Json) -> Json:
        text = text_of(message.get("content"))
        if message["role"] == "tool":
            call_id = self._name(message.get("tool_call_id"))
            return {
                "role": "tool",
                "parts": [{"type": "tool_call_response", "id": call_id, "response": self._cut(text)}],
            }
        calls = ((call.get("function") or {}) | {"id": call.get("id")} for call in calls_of(message))
        return {"role": self._name(message["role"]), "parts": self._parts("text", text) + self.each(self._call, calls)}

    def answered(self, choice: Json) -> Json:
        text = choice["content"] + choice["refusal"]
        parts = self._parts("reasoning", choice["reasoning"]) + self._parts("text", text)
        parts += self.each(self._call, choice["calls"])
        return {"role": "assistant", "parts": parts, "finish_reason": self._name(choice["finish_reason"] or "error")}

    def _call(self, call: Json) -> Json:
        call_id, name = self._name(call["id"]), self._name(call.get("name"))
        return {
            "type": "tool_call",
            "id": call_id,
            "name": name,
            "arguments": self._cut(str(call.get("arguments", ""))),
        }

    def _parts(self, kind: str, text: str) -> list[Json]:
        return [{"type": kind, "content": self._cut(text)}] if text else []

    def _cut(self, text: str) -> str:
        return self._spend(text[: min(_LONGEST_PART, max(self._room, 0))])

    def _name(self, name: Any) -> str | None:
        return self._spend(name[:_LONGEST_NAME]) if isinstance(name, str) else None

    def _spend(self, text: str) -> str:
        self._room -= _FRAME + len(dumps(text))
        return text
