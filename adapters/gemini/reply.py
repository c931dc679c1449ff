"""Gemini's chunks to events. A whole reply is one chunk."""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Any

from adapters.base import Decoder, gave_up
from adapters.framing import Frames
from adapters.gemini.arguments import OpenCall
from adapters.logprobs import chat_logprobs
from adapters.lookup import count_at, list_at, string, text_at
from adapters.translation.blocks import usage_of
from adapters.translation.names import own_name
from adapters.translation.tools import ANSWER
from normalizers.codec import Json, show
from normalizers.errors import GatewayError, broken
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Seal, Start, Text, Usage
from normalizers.request.kinds import Generation

_REASONS = {
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
    **dict.fromkeys(("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"), "content_filter"),
    **dict.fromkeys(("MODEL_ARMOR", "ESCALATION", "PUP_LIMITED_DISABLED"), "content_filter"),
    **dict.fromkeys(("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "content_filter"),
}
_FAILED = frozenset(
    {
        *("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE"),
        *("MALFORMED_RESPONSE", "OTHER", "IMAGE_OTHER", "NO_IMAGE"),
    }
)


class CandidateDecoder(Decoder):
    """Reads one reply, with all its candidates."""

    def __init__(self, request: Generation, frames: Frames, explain: Callable[[Any], GatewayError]) -> None:
        super().__init__(frames, explain)
        self._request = request
        self._started: set[int] = set()
        self._finished: set[int] = set()
        self._answered: set[int] = set()
        self._calls: Counter[int] = Counter()
        self._open: dict[int, OpenCall] = {}
        self._counts: Json = {}

    def _read(self, value: Any, events: list[Event]) -> None:
        # Behind a proxy that loses `alt=sse`, a stream is one list.
        chunks = value if type(value) is list else [value]
        for chunk in chunks:
            if "error" in chunk:
                raise self._explain(chunk)
            for candidate in chunk.get("candidates") or ():
                self._read_candidate(candidate, events)
            if not chunk.get("candidates") and text_at(chunk, "promptFeedback", "blockReason"):
                for index in range(self._request.n):
                    self._read_candidate({"index": index, "finishReason": "SAFETY"}, events)
            # The counts change during a stream, the prompt's too.
            self._counts.update(chunk.get("usageMetadata") or ())
            if len(self._finished) >= self._request.n:
                events.append(_usage(self._counts))

    def _read_candidate(self, candidate: Json, events: list[Event]) -> None:
        index = candidate.get("index") or 0
        if type(index) is not int:
            raise TypeError
        if index not in self._started:
            self._started.add(index)
            events.append(Start(index))
        if result := candidate.get("logprobsResult"):
            events.append(Logprobs(index, chat_logprobs({"content": _tokens(result)}, self._request.body) or {}))
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._read_part(index, part, events)
        if (said := string(candidate.get("finishReason"))) in _FAILED:
            raise gave_up(said)
        if said not in ("", "FINISH_REASON_UNSPECIFIED"):
            if index in self._open and said not in _REASONS:
                raise broken("it ended in the middle of a tool call")
            self._finished.add(index)
            usual = "tool_calls" if self._calls[index] else "stop"
            events.append(Finish(index, _REASONS.get(said, usual)))

    def _read_part(self, index: int, part: Json, events: list[Event]) -> None:
        signature = string(part.get("thoughtSignature"))
        if (call := part.get("functionCall")) is not None:
            self._read_call(index, call, signature, events)
            return
        if text := string(part.get("text")):
            events.append(Reasoning(index, text) if part.get("thought") else Text(index, text))
        elif (inline := part.get("inlineData")) and not part.get("thought"):
            url = f"data:{inline['mimeType']};base64,{inline['data']}"
            events.append(Extra(index, "message", {"images": [{"type": "image_url", "image_url": {"url": url}}]}))
        if signature:
            events.append(Seal(index, {"signature": signature}))

    def _read_call(self, index: int, given: Json, signature: str, events: list[Event]) -> None:
        if name := string(given.get("name")):
            self._close_call(index, events)
            self._open[index] = OpenCall(string(given.get("id")), name, given.get("args") or {})
        if given or index in self._open:  # A piece with no call before it has the wrong shape.
            call = self._open[index]
            call.signature = signature or call.signature
            for piece in given.get("partialArgs") or ():
                call.add(piece)
        if not given.get("willContinue"):
            self._close_call(index, events)

    def _close_call(self, index: int, events: list[Event]) -> None:
        if not (call := self._open.pop(index, None)):
            return
        if call.name == ANSWER and self._request.wants_json:
            if index not in self._answered:  # Two answers, end to end, would not be JSON.
                self._answered.add(index)
                events.append(Text(index, show(call.arguments)))
            return
        place, call_id = self._calls[index], call.id or f"call_{secrets.token_hex(12)}"
        self._calls[index] += 1
        name = own_name(call.name, self._request)
        if call.signature or call.id:
            events.append(Seal(index, {"call": place, "id": call.id, "signature": call.signature}))
        events.append(CallDelta(index, place, call_id, name, show(call.arguments), whole=True))


def _tokens(result: Json) -> list[Json]:
    def entry(token: Json) -> Json:
        return {"token": text_at(token, "token"), "logprob": token.get("logProbability", 0)}

    return [
        entry(token) | {"top_logprobs": list(map(entry, list_at(result, "topCandidates", at, "candidates")))}
        for at, token in enumerate(list_at(result, "chosenCandidates"))
    ]


def _usage(counts: Json) -> Usage:
    thoughts = count_at(counts, "thoughtsTokenCount")
    prompt, completion = count_at(counts, "promptTokenCount"), count_at(counts, "candidatesTokenCount") + thoughts
    return usage_of(prompt, completion, count_at(counts, "cachedContentTokenCount"), reasoning=thoughts)
