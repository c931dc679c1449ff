"""Replies that are a sequence of numbered blocks: text, thinking and tool calls."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adapters.base import Decoder, gave_up
from adapters.framing import Frames
from adapters.translation.names import own_name
from adapters.translation.tools import ANSWER
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Finish, Reasoning, Seal, Text, Usage
from normalizers.request.kinds import Generation, RelayedRequest

_REASONS = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
    **dict.fromkeys(("refusal", "guardrail_intervened", "content_filtered"), "content_filter"),
}
_FAILED = ("schema_enforcement_failed", "malformed_model_output", "malformed_tool_use")


def usage_of(prompt: int, completion: int, cached: int = 0, written: int = 0, reasoning: int = 0) -> Usage:
    """The first two counts include the others."""
    extra: Json = {"prompt_tokens_details": {"cached_tokens": cached}}
    if written:
        extra["prompt_tokens_details"]["cache_write_tokens"] = written
    if reasoning:
        extra["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return Usage(prompt, completion, None, extra)


@dataclass(slots=True)
class Thought:
    pieces: list[str] = field(default_factory=list)
    signature: str = ""
    redacted: str = ""


class BlockDecoder(Decoder):
    def __init__(self, request: Generation, frames: Frames, explain: Callable[[Any], GatewayError]) -> None:
        super().__init__(frames, explain)
        self._request = request
        self._thoughts: dict[int, Thought] = {}
        self._places: dict[int, int | None] = {}  # Each call's index, by its block's. The answer tool has none.
        self._calls = 0
        self._bare: int | None = None  # The block of a call that has no arguments so far.

    @abstractmethod
    def _sealed(self, thought: Thought) -> Json:
        """The block as the backend wants it back."""

    def _think(self, block: int, text: str, signature: str, redacted: str, events: list[Event]) -> None:
        if block not in self._thoughts:
            self._seal(events)
            self._thoughts[block] = Thought()
        thought = self._thoughts[block]
        thought.signature += signature
        thought.redacted += redacted
        if text:
            thought.pieces.append(text)
            events.append(Reasoning(0, text))

    def _seal(self, events: list[Event]) -> None:
        """As soon as another block begins, so that a front can still sign the thought that it has open."""
        signed = [block for block, thought in self._thoughts.items() if thought.signature or thought.redacted]
        events += [Seal(0, self._sealed(self._thoughts.pop(block))) for block in signed]

    def _say(self, text: str, events: list[Event]) -> None:
        if self._thoughts:
            self._seal(events)
        events.append(Text(0, text))

    def _open_call(self, block: int, call_id: str, name: str, events: list[Event]) -> None:
        self._seal(events)
        self._close_call(events)
        self._bare = block
        if name == ANSWER and self._request.wants_json:
            if None not in self._places.values():  # Two answers, end to end, would not be JSON.
                self._places[block] = None
        else:
            events.append(CallDelta(0, self._calls, call_id, own_name(name, self._request)))
            self._places[block] = self._calls
            self._calls += 1

    def _argue(self, block: int, text: str, events: list[Event]) -> None:
        """A block that is not known here is a call that the backend runs itself."""
        if text and block in self._places:
            place = self._places[block]
            events.append(Text(0, text) if place is None else CallDelta(0, place, arguments=text))
            self._bare = None if self._bare == block else self._bare

    def _close_call(self, events: list[Event]) -> None:
        """Only what follows a call without arguments shows that it was not cut off."""
        if self._bare is not None:
            self._argue(self._bare, "{}", events)

    def _finish(self, said: str, stop_string: str, events: list[Event]) -> None:
        if said in _FAILED and not isinstance(self._request, RelayedRequest):
            raise gave_up(said)
        if said not in _REASONS:
            self._close_call(events)
        self._seal(events)
        reason = _REASONS.get(said) or ("tool_calls" if self._calls else "stop")
        events.append(Finish(0, reason, stop_reason=stop_string or None, natural=said == "end_turn"))
