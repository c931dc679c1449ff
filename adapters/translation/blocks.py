"""Replies that are a sequence of numbered blocks: text, thinking and tool calls."""

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adapters.base import Decoder, gave_up
from adapters.framing import Frames
from adapters.translation.names import own_name
from adapters.translation.tools import ANSWER, OfferedTools
from normalizers.codec import Json, as_object
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Finish, Reasoning, Seal, Text, Usage
from normalizers.request.kinds import Generation, RelayedRequest

_REASONS = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
    **dict.fromkeys(("refusal", "guardrail_intervened", "content_filtered"), "content_filter"),
}
_FAILED = ("schema_enforcement_failed", "malformed_model_output", "malformed_tool_use")
_FENCED = re.compile(r"```(?:json)?\n(.*)```", re.DOTALL)


def usage_of(
    prompt: int, completion: int, cached: int = 0, written: int = 0, reasoning: int = 0, written_for_an_hour: int = 0
) -> Usage:
    """The first two counts include the others, and `written` includes the last."""
    extra: Json = {"prompt_tokens_details": {"cached_tokens": cached}}
    if written:
        extra["prompt_tokens_details"]["cache_write_tokens"] = written
    if written_for_an_hour:
        extra["prompt_tokens_details"]["cache_write_1h_tokens"] = written_for_an_hour
    if reasoning:
        extra["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return Usage(prompt, completion, None, extra)


@dataclass(slots=True)
class Thought:
    """A thinking block, as far as it has come."""

    pieces: list[str] = field(default_factory=list)
    signature: str = ""
    redacted: str = ""


class BlockDecoder(Decoder):
    """The base of the decoders of such replies."""

    def __init__(
        self,
        request: Generation,
        frames: Frames,
        explain: Callable[[Any], GatewayError],
        unforced: OfferedTools | None = None,
    ) -> None:
        """`unforced` is the offer to a model that cannot be forced to call a tool."""
        super().__init__(frames, explain)
        self._request = request
        # Thinking is signed together with weir's instruction, which the next request will lack.
        self._keeps_seals = not (unforced and unforced.instruction)
        # Text waits while the model may still answer through the tool.
        self._held: list[str] | None = [] if unforced and unforced.has_answer_tool else None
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
        thoughts = [self._thoughts.pop(block) for block in signed]
        if self._keeps_seals:
            events += [Seal(0, self._sealed(thought)) for thought in thoughts]

    def _say(self, text: str, events: list[Event]) -> None:
        if self._thoughts:
            self._seal(events)
        if self._held is None:
            events.append(Text(0, text))
        else:
            self._held.append(text)

    def _release_text(self, events: list[Event]) -> None:
        """Once the model has answered through the tool, other text would only spoil the JSON."""
        if self._held is None or self._answered:
            return
        if self._held:
            events.append(Text(0, "".join(self._held)))
        self._held = None

    def _demand_json_text(self) -> None:
        """The model has passed over the answer tool. Its text will do, if that is the JSON."""
        text = "".join(self._held or ()).strip()
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1].strip()
        if as_object(text) is None:
            cause = "`response_format` demands JSON, and the model gave none"
            message = f"The backend did not follow the request: {cause}."
            raise GatewayError(502, message, code="tool_choice_ignored", cause=cause, retryable=True)
        self._held = [text]

    @property
    def _answered(self) -> bool:
        return None in self._places.values()

    def _open_call(self, block: int, call_id: str, name: str, events: list[Event]) -> None:
        self._seal(events)
        self._close_call(events)
        self._bare = block
        if name == ANSWER and self._request.wants_json:
            if not self._answered:  # Two answers, end to end, would not be JSON.
                self._places[block] = None
        else:
            self._release_text(events)
            events.append(CallDelta(0, self._calls, call_id, own_name(name, self._request)))
            self._places[block] = self._calls
            self._calls += 1

    def _argue(self, block: int, text: str, events: list[Event]) -> None:
        """A block that is not known here is a call that the backend runs itself."""
        if text and block in self._places:
            place = self._places[block]
            events.append(Text(0, text) if place is None else CallDelta(0, place, arguments=text))
            if self._bare == block:
                self._bare = None

    def _close_call(self, events: list[Event]) -> None:
        """Only what follows a call without arguments shows that it was not cut off."""
        if self._bare is not None:
            self._argue(self._bare, "{}", events)

    def _finish(self, said: str, stop_string: str, events: list[Event]) -> None:
        if said in _FAILED and not isinstance(self._request, RelayedRequest):
            raise gave_up(said)
        if said not in _REASONS:
            self._close_call(events)
            if self._held is not None and not self._answered:
                self._demand_json_text()
        self._release_text(events)
        self._seal(events)
        usual = "tool_calls" if self._calls else "stop"
        reason = _REASONS.get(said, usual)
        events.append(Finish(0, reason, stop_reason=stop_string or None, natural=said == "end_turn"))
