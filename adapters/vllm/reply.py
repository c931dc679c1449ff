"""vLLM's replies: running counts of tokens, the candidates of `best_of`, and text that a parser has swallowed."""

from collections.abc import Callable
from typing import Any

from adapters.framing import Frames
from adapters.lookup import count_at, list_at
from adapters.openai.plain_chunks import Counts
from adapters.openai.reply import ChunkDecoder
from adapters.vllm import best_of
from normalizers.codec import Json
from normalizers.errors import GatewayError, broken
from normalizers.events import CallDelta, Event, Finish, Reasoning, Refusal, Text, Usage
from normalizers.needs import AnyNeed
from normalizers.request import bypass
from normalizers.request.kinds import ChatRequest, Generation

_CONTENT = (Text, CallDelta, Refusal)
_TOKENS_OF_AN_EMPTY_REPLY = 4
"""The end token, and the markers of a reasoning block with nothing in it."""


class VllmDecoder(ChunkDecoder):
    """Reads vLLM's chunks. With `has_bypass`, a reply that a parser has swallowed is a failure with a cure."""

    def __init__(
        self, request: Generation, frames: Frames, explain: Callable[[Any], GatewayError], has_bypass: bool
    ) -> None:
        super().__init__(request, frames, explain)
        self._cure = _cure_of_swallowing(request) if has_bypass else None  # Until there is content.
        self._takes_plain_chunks &= self._cure is None
        self._ended_by_itself = False
        self._tokens = 0

        options = request.body.get("stream_options") or {}
        self._counts_each_chunk = request.stream and (request.stops_withheld or options.get("continuous_usage_stats"))
        self._choices_a_prompt = request.n
        self._prompts: dict[int, int] = {}
        self._completions: dict[int, int] = {}
        self._details: Json = {}
        self._has_new_counts = False

    def feed(self, data: bytes) -> list[Event]:
        """The running counts of one read make one `Usage`, which has no total."""
        events = super().feed(data)
        if self._has_new_counts:
            self._has_new_counts = False
            events.insert(0, Usage(sum(self._prompts.values()), sum(self._completions.values()), None, self._details))
        return events

    def _read(self, chunk: Any, events: list[Event]) -> None:
        if not self._request.stream and "best_of" in self._request.body and list_at(chunk, "choices"):
            chunk = chunk | {"choices": best_of.chosen(chunk["choices"], self._request)}
        earlier = len(events)
        super()._read(chunk, events)
        if self._cure:
            self._watch(events[earlier:])

    def _usage(self, chunk: Json) -> Usage | None:
        usage = super()._usage(chunk)
        if usage is None or not (self._counts_each_chunk and chunk.get("choices")):
            return usage
        self._note_counts(count_at(chunk, "choices", 0, "index"), Counts(usage.prompt, usage.completion, 0))
        self._tokens = sum(self._completions.values())
        if self._request.choices == 1:
            self._details = self._details | usage.extra
        return None

    def _note_counts(self, choice: int, counts: Counts) -> bool:
        """A count beside a streamed choice is that choice's alone, and so far."""
        if not self._counts_each_chunk:
            return False
        self._prompts[choice // self._choices_a_prompt] = counts.prompt_tokens
        self._completions[choice] = counts.completion_tokens
        self._has_new_counts = True
        return True

    def _watch(self, events: list[Event]) -> None:
        for event in events:
            if type(event) in _CONTENT or (type(event) is Reasoning and event.text):
                self._cure, self._takes_plain_chunks = None, self._request.stream
            elif type(event) is Finish:
                self._ended_by_itself = event.natural and event.reason == "stop"
            elif type(event) is Usage:
                self._tokens = event.completion
        if self._cure and self._ended_by_itself and self._tokens > _TOKENS_OF_AN_EMPTY_REPLY * self._request.n:
            error = broken("the model wrote a reply, and the server's parser let none of it through")
            error.cure = self._cure
            raise error


def _cure_of_swallowing(request: Generation) -> AnyNeed | None:
    if not isinstance(request, ChatRequest):
        return None
    cure = bypass.need_of(request, request.needs)
    return cure if cure not in request.needs and bypass.is_possible(request) else None
