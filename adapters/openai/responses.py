"""The events of OpenAI's Responses API, or a whole response, to weir's events."""

from collections.abc import Callable
from typing import Any

from adapters.base import Decoder
from adapters.framing import Frames
from adapters.lookup import count_at, list_at, string, text_at
from adapters.openai.reply import ChunkDecoder
from adapters.translation.blocks import usage_of
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, End, Event, Finish, Reasoning, Refusal, Seal, Start, Text
from normalizers.request.kinds import Generation

_DELTAS: dict[str, type[Text | Reasoning | Refusal]] = {
    "response.output_text.delta": Text,
    "response.refusal.delta": Refusal,
    "response.reasoning_text.delta": Reasoning,
    "response.reasoning_summary_text.delta": Reasoning,
}
_ARGUMENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_CALLS = ("function_call", "custom_tool_call")


def _status(code: str) -> int:
    """What the same failure would have been before the stream began."""
    if code in ("rate_limit_exceeded", "insufficient_quota"):
        return 429
    return 400 if any(word in code for word in ("invalid", "image", "policy", "context_length")) else 500


class ResponseDecoder(Decoder):
    """Reads one response."""

    def __init__(self, frames: Frames, explain: Callable[[Any], GatewayError]) -> None:
        super().__init__(frames, explain)
        self._calls: dict[int, int] = {}  # Each call's index, by its item's.

    def _read(self, frame: Any, events: list[Event]) -> None:
        kind = frame.get("type")
        if kind in _DELTAS:
            events.append(_DELTAS[kind](0, string(frame["delta"])))
        elif kind in _ARGUMENTS:
            events.append(CallDelta(0, self._calls.get(frame["output_index"]), arguments=string(frame["delta"])))
        elif kind == "response.output_item.added":
            self.under_way = True
            self._read_item(frame["output_index"], frame["item"], events)
        elif kind == "response.created":
            events.append(Start(0))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._read_ending(frame["response"], events)
        elif kind == "error" or (kind is None and "output" not in frame):
            raise self._explain(frame)
        elif kind is None:
            events.append(Start(0))
            for index, item in enumerate(frame["output"]):
                self._read_item(index, item, events)
            self._read_ending(frame, events)

    def _read_item(self, index: int, item: Json, events: list[Event]) -> None:
        if item["type"] in _CALLS:
            place = self._calls.setdefault(index, len(self._calls))
            arguments = text_at(item, "arguments") or text_at(item, "input")
            call_id, name = text_at(item, "call_id"), text_at(item, "name")
            events.append(CallDelta(0, place, call_id, name, arguments, freeform=item["type"] == "custom_tool_call"))
        for part in (*list_at(item, "summary"), *list_at(item, "content")):
            if text := text_at(part, "text"):
                piece = Reasoning if item["type"] == "reasoning" else Text
                events.append(piece(0, text))
            elif text := text_at(part, "refusal"):
                events.append(Refusal(0, text))

    def _read_ending(self, response: Json, events: list[Event]) -> None:
        usage = response.get("usage")
        read, written = (count_at(usage, "input_tokens_details", n) for n in ("cached_tokens", "cache_write_tokens"))
        thought = count_at(usage, "output_tokens_details", "reasoning_tokens")
        events.append(
            usage_of(count_at(usage, "input_tokens"), count_at(usage, "output_tokens"), read, written, thought)
        )
        if response.get("error") or response.get("status") == "failed":
            status = _status(text_at(response, "error", "code"))
            raise self._explain({"error": response.get("error") or "It gave no reason.", "status": status})
        reason = "tool_calls" if self._calls else "stop"
        if response.get("status") == "incomplete":
            filtered = text_at(response, "incomplete_details", "reason") == "content_filter"
            reason = "content_filter" if filtered else "length"
        events += [Finish(0, reason, natural=True), End()]


class _ChatResponseDecoder(ResponseDecoder):
    """Reads the response to a chat. Its messages become one, and its encrypted reasoning becomes seals."""

    def __init__(
        self, request: Generation, sealed: bool, frames: Frames, explain: Callable[[Any], GatewayError]
    ) -> None:
        super().__init__(frames, explain)
        self._sealed, self._wants_json = sealed, request.wants_json
        self._has_spoken = False
        self._in_commentary = False
        """The open message is a remark that would spoil the JSON, so it counts as reasoning."""

    def _read(self, frame: Any, events: list[Event]) -> None:
        kind = frame.get("type")
        if kind == "response.output_item.done":
            self._seal(frame["item"], events)
        elif kind == "response.output_text.delta" and self._in_commentary:
            events.append(Reasoning(0, string(frame["delta"])))
        else:
            super()._read(frame, events)

    def _read_item(self, index: int, item: Json, events: list[Event]) -> None:
        self._in_commentary = self._wants_json and item.get("phase") == "commentary"
        if self._in_commentary:
            events += [Reasoning(0, text_at(part, "text")) for part in list_at(item, "content")]
            return
        if item["type"] == "message":
            if self._has_spoken:
                events.append(Text(0, "\n\n"))
            self._has_spoken = True
        super()._read_item(index, item, events)
        if not self.under_way:  # In a stream, an item's encrypted form is final only when the item is done.
            self._seal(item, events)

    def _seal(self, item: Json, events: list[Event]) -> None:
        encrypted = text_at(item, "encrypted_content")
        if self._sealed and encrypted and item["type"] == "reasoning":
            events.append(Seal(0, {"encrypted_content": encrypted}))


class EitherDecoder(ChunkDecoder):
    """Reads the reply to a chat that may have gone to either API. Its first frame tells, also in a recording."""

    def __init__(
        self, request: Generation, sealed: bool, frames: Frames, explain: Callable[[Any], GatewayError]
    ) -> None:
        super().__init__(request, frames, explain)
        self._sealed = sealed
        self._response: _ChatResponseDecoder | None = None

    def _read_envelope(self, chunk: Any, events: list[Event]) -> Any:
        if self._response is None and _opens_a_response(chunk):
            self._response = _ChatResponseDecoder(self._request, self._sealed, self._frames, self._explain)
            self._takes_plain_chunks = False
        if self._response is None:
            return super()._read_envelope(chunk, events)
        self._response._read(chunk, events)
        return {}


def _opens_a_response(frame: Any) -> bool:
    return text_at(frame, "type").startswith("response.") or text_at(frame, "object") == "response"
