"""Converse's events, or its whole reply, to weir's events."""

from typing import Any

from adapters.bedrock.models import maker_of
from adapters.lookup import count_at, list_at, string, text_at
from adapters.translation.blocks import BlockDecoder, Thought, usage_of
from normalizers.codec import Json, show
from normalizers.events import End, Event, Start, Usage


class ConverseDecoder(BlockDecoder):
    """Reads one reply."""

    _finished = False

    def _read(self, frame: Any, events: list[Event]) -> None:
        if event := frame.get("contentBlockDelta"):
            self._read_delta(event.get("contentBlockIndex", 0), event["delta"], events)
        elif event := frame.get("contentBlockStart"):
            self._read_start(event.get("contentBlockIndex", 0), event["start"], events)
        elif "messageStart" in frame:
            events.append(Start(0))
        elif event := frame.get("messageStop"):
            self._read_stop(event, events)
        elif event := frame.get("metadata"):
            events.append(_usage(event))
            if self._finished:
                events.append(End())
        elif "stopReason" in frame:
            self._read_whole(frame, events)
        elif "error" in frame or "message" in frame or not self._request.stream:
            raise self._explain(frame)

    def _read_whole(self, reply: Json, events: list[Event]) -> None:
        events.append(Start(0))
        for index, block in enumerate((reply["output"].get("message") or {}).get("content") or ()):
            if call := block.get("toolUse"):
                self._read_start(index, block, events)
                self._argue(index, show(call["input"]) if call.get("input") else "", events)
            elif thought := block.get("reasoningContent"):
                self._read_delta(index, {"reasoningContent": thought.get("reasoningText") or thought}, events)
            else:
                for piece in (block.get("citationsContent") or {}).get("content") or [block]:
                    self._read_delta(index, piece, events)
        self._read_stop(reply, events)
        events.append(_usage(reply))

    def _read_start(self, index: int, start: Json, events: list[Event]) -> None:
        if (call := start.get("toolUse")) and call.get("type") != "server_tool_use":
            self._open_call(index, text_at(call, "toolUseId"), text_at(call, "name"), events)

    def _read_delta(self, index: int, delta: Json, events: list[Event]) -> None:
        if text := string(delta.get("text")):
            self._say(text, events)
        elif call := delta.get("toolUse"):
            self._argue(index, string(call.get("input")), events)
        elif thought := delta.get("reasoningContent"):
            text, signature, data = (string(thought.get(name)) for name in ("text", "signature", "redactedContent"))
            self._think(index, text, signature, data, events)

    def _read_stop(self, stop: Json, events: list[Event]) -> None:
        matched = text_at(stop, "additionalModelResponseFields", "stop_sequence")
        self._finish(string(stop["stopReason"]), matched, events)
        self._finished = True

    def _sealed(self, thought: Thought) -> Json:
        """Bedrock serves many makers' models, and none can read another's signatures."""
        signed = {"reasoningText": {"text": "".join(thought.pieces), "signature": thought.signature}}
        content = {"redactedContent": thought.redacted} if thought.redacted else signed
        return {"maker": maker_of(self._request.model), "reasoningContent": content}


def _usage(holder: Json) -> Usage:
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    fresh, output, read, written = (count_at(holder, "usage", name) for name in names)
    writes = list_at(holder, "usage", "cacheDetails")
    for_an_hour = sum(count_at(write, "inputTokens") for write in writes if text_at(write, "ttl") == "1h")
    return usage_of(fresh + read + written, output, read, written, written_for_an_hour=for_an_hour)
