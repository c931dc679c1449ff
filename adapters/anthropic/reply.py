"""Anthropic's events, or its whole message, to weir's events."""

from typing import Any

from adapters.lookup import count_at, list_at, string, text_at
from adapters.translation.blocks import BlockDecoder, Thought, usage_of
from normalizers.codec import Json, show
from normalizers.events import End, Event, Refusal, Start, Usage

_BILLED_APART = ("compaction", "advisor_message")
"""The types of iteration that the top-level counts leave out."""


class MessageDecoder(BlockDecoder):
    """Reads one message."""

    _counts: Json | None = None
    _finished = False

    def _read(self, frame: Any, events: list[Event]) -> None:
        kind = frame.get("type")
        if kind == "content_block_delta":
            self._read_delta(frame["index"], frame["delta"], events)
        elif kind == "content_block_start":
            self.under_way = True
            self._read_block(frame["index"], frame["content_block"], events)
        elif kind == "message_start":
            self._read_message(frame["message"], events)
        elif kind == "message_delta":
            self._read_ending(frame["delta"], frame.get("usage"), events)
        elif kind == "message_stop":
            if self._finished:
                events.append(End())
        elif frame.get("error") or (kind is None and "content" not in frame):
            raise self._explain(frame)
        elif kind in ("message", None):
            self._read_message(frame, events)

    def _read_message(self, message: Json, events: list[Event]) -> None:
        events.append(Start(0))
        for index, block in enumerate(message.get("content") or ()):
            self._read_block(index, block, events)
        self._read_ending(message, message.get("usage"), events)

    def _read_block(self, index: int, block: Json, events: list[Event]) -> None:
        match block["type"]:
            case "text" if text := string(block["text"]):
                self._say(text, events)
            case "thinking" | "redacted_thinking":
                text, signature, data = (text_at(block, name) for name in ("thinking", "signature", "data"))
                self._think(index, text, signature, data, events)
            case "tool_use":
                self._open_call(index, text_at(block, "id"), text_at(block, "name"), events)
                self._argue(index, show(block["input"]) if block.get("input") else "", events)

    def _read_delta(self, index: int, delta: Json, events: list[Event]) -> None:
        match delta["type"]:
            case "text_delta" if text := string(delta["text"]):
                self._say(text, events)
            case "input_json_delta":
                self._argue(index, string(delta["partial_json"]), events)
            case "thinking_delta" | "signature_delta":
                self._think(index, text_at(delta, "thinking"), text_at(delta, "signature"), "", events)

    def _read_ending(self, ending: Json, usage: Json | None, events: list[Event]) -> None:
        # The counts are running totals, and a later report may leave some out.
        self._counts = (self._counts or {}) | {name: count for name, count in (usage or {}).items() if count}
        if reason := text_at(ending, "stop_reason"):
            if reason == "refusal" and (why := text_at(ending, "stop_details", "explanation")):
                events.append(Refusal(0, why))
            self._finish(reason, text_at(ending, "stop_sequence"), events)
            self._finished = True
        if self._finished:
            events.append(_usage(self._counts))

    def _sealed(self, thought: Thought) -> Json:
        if thought.redacted:
            return {"type": "redacted_thinking", "data": thought.redacted}
        return {"type": "thinking", "thinking": "".join(thought.pieces), "signature": thought.signature}


def _usage(counts: Json) -> Usage:
    apart = [entry for entry in list_at(counts, "iterations") if text_at(entry, "type") in _BILLED_APART]

    def total(*path: str) -> int:
        return sum(count_at(entry, *path) for entry in (counts, *apart))

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    return usage_of(
        total("input_tokens") + read + written,
        total("output_tokens"),
        read,
        written,
        reasoning=total("output_tokens_details", "thinking_tokens"),
        written_for_an_hour=total("cache_creation", "ephemeral_1h_input_tokens"),
    )
