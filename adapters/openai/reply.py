"""Chunks and whole replies to events. A whole reply is read as one big chunk."""

import re
from collections.abc import Callable
from typing import Any

from adapters.base import Decoder, gave_up
from adapters.framing import Frames
from adapters.logprobs import chat_logprobs, completion_logprobs, loads_reply
from adapters.lookup import as_text, count_at, dig, list_at, string, text_at
from adapters.openai import plain_chunks
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import (
    CallDelta,
    Event,
    Extra,
    Finish,
    Logprobs,
    Reasoning,
    Refusal,
    Start,
    Text,
    Usage,
)
from normalizers.request.kinds import ChatRequest, Generation

# Most chunks have nothing but these.
_PLAIN_CHUNK = frozenset({"id", "object", "created", "model", "choices", "obfuscation"})
_PLAIN_CHOICE = frozenset(
    {"index", "delta", "message", "text", "finish_reason", "stop_reason", "logprobs", "obfuscation"}
)
_MESSAGE = frozenset({"role", "content", "reasoning_content", "reasoning", "refusal", "tool_calls", "function_call"})
_TOTALS = frozenset({"prompt_tokens", "completion_tokens", "total_tokens"})
_CALL = frozenset({"index", "id", "type", "function", "custom"})

_BURST = 8
"""So many frames in one read are worth trying as a run of text."""
_OPENING = 2
"""Frames that may stand before such a run: the role, and the first content."""

_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_length", "max_output_tokens", "model_length", "limit"), "length"),
    **dict.fromkeys(("model_context_window_exceeded", "repetition", "token_limit", "time_limit"), "length"),
    **dict.fromkeys(("content_filter", "content_filtered", "safety", "recitation", "sensitive"), "content_filter"),
    **dict.fromkeys(("refusal", "blocklist", "prohibited_content", "spii", "guardrail_intervened"), "content_filter"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
}
_NATURAL = frozenset({"eos", "eos_token", "end_turn"})
_FAILED = re.compile("abort|cancel|error|fail|insufficient|malformed|timed?_?out")
_COMPLAINTS = ("error", "errors", "detail", "message", "msg")


def _is_failure(chunk: Json) -> bool:
    """Also under status 200, and in envelopes of the host's own."""
    if chunk.get("error") or chunk.get("errors") or "error" in (chunk.get("object"), chunk.get("type")):
        return True
    if chunk.get("choices") or chunk.get("usage"):
        return False
    coded = count_at(chunk, "code") >= 400 or count_at(chunk, "base_resp", "status_code")
    return bool(coded) or any(chunk.get(name) not in (None, "") for name in _COMPLAINTS)


def _unknown(fields: Json, known: frozenset[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in known and value is not None}


class ChunkDecoder(Decoder):
    """Reads a reply in OpenAI's protocol, as any of its servers writes it."""

    def __init__(self, request: Generation, frames: Frames, explain: Callable[[Any], GatewayError]) -> None:
        super().__init__(frames, explain)
        self._request = request
        self._chat = isinstance(request, ChatRequest)
        self._envelope: Json = {}
        self._started: set[int] = set()
        self._takes_plain_chunks = request.stream
        """A subclass turns this off for as long as its `_read` must see every chunk."""

    def _read_frames(self, frames: list[bytes], events: list[Event]) -> None:
        if len(frames) > _BURST and self._chat:
            self._read_frames(frames[:_OPENING], events)
            frames = self._read_leading_texts(frames[_OPENING:], events)
        for frame in frames:
            if self._takes_plain_chunks and self._read_plain(frame, events):
                self.progress += 1
            else:
                self._read_frame(frame, events)

    def _read_leading_texts(self, frames: list[bytes], events: list[Event]) -> list[bytes]:
        """Returns the frames that are left."""
        texts = plain_chunks.leading_texts(frames) if self._takes_plain_chunks else []
        self.progress += len(texts)
        if text := "".join(texts):
            _add_text(Text, 0, text, events)
        return frames[len(texts) :]

    def _parse(self, frame: bytes) -> Any:
        return loads_reply(frame)

    def _read_plain(self, frame: bytes, events: list[Event]) -> bool:
        """The short way to what `_read` would find. Returns False if the chunk is not that plain."""
        try:
            chunk = plain_chunks.parse(frame)
        except plain_chunks.NOT_PLAIN:
            return False
        choice, fingerprint, tier = chunk.choices[0], chunk.system_fingerprint, chunk.service_tier
        if fingerprint is not None and fingerprint != self._envelope.get("system_fingerprint"):
            return False
        if tier is not None and tier != self._envelope.get("service_tier"):
            return False
        if chunk.usage and not self._note_counts(choice.index, chunk.usage):
            return False

        delta = choice.delta
        if delta is None or not self._chat:
            if not choice.text or choice.index not in self._started:
                return False
            _add_text(Text, choice.index, choice.text, events)
        elif delta.reasoning_content is not None or delta.reasoning is not None:
            if delta.content or delta.tool_calls:
                return False
            _add_text(Reasoning, choice.index, delta.reasoning_content or delta.reasoning or "", events)
        elif delta.tool_calls:
            if delta.content:
                return False
            (call,) = delta.tool_calls
            _add_arguments(choice.index, call.index, call.function.arguments, events)
        elif delta.content:  # This is `_add_text`, without the cost of a call.
            last = events[-1] if events else None
            if type(last) is Text and last.choice == choice.index:
                last.text += delta.content
            else:
                events.append(Text(choice.index, delta.content))
        return True

    def _note_counts(self, choice: int, counts: plain_chunks.Counts) -> bool:
        """Returns whether this decoder keeps running counts. If not, they make a `Usage` like any other."""
        return False

    def _read(self, chunk: Any, events: list[Event]) -> None:
        if type(chunk) is not dict or not _PLAIN_CHUNK.issuperset(chunk):
            chunk = self._read_envelope(chunk, events)
        for choice in chunk.get("choices") or ():
            index, whole = choice.get("index") or 0, False
            if type(index) is not int:
                raise TypeError
            part = choice.get("delta")
            if part is None:
                part = choice.get("message")
                whole = part is not None
            if not self._chat or (part is None and "text" in choice):
                part = {"content": choice["text"] if "text" in choice else dig(part, "content")}
                if index not in self._started:
                    self._started.add(index)
                    events.append(Start(index))
            elif part and part.get("role"):
                events.append(Start(index))
            if not _PLAIN_CHOICE.issuperset(choice) or choice.get("logprobs"):
                self._read_annotations(index, choice, events)
            if part:
                self._read_message(index, part, whole, events)
            if choice.get("finish_reason"):
                events.append(self._finish(index, choice))

    def _read_envelope(self, chunk: Any, events: list[Event]) -> Any:
        if chunk is None and self._request.stream:
            return {}
        if type(chunk) is list and len(chunk) == 1:
            chunk = chunk[0]
        if "choices" not in chunk and list_at(chunk, "data", "choices"):
            chunk = chunk["data"]
        if type(chunk) is not dict or _is_failure(chunk):
            raise self._explain(chunk)
        if usage := self._usage(chunk):
            events.append(usage)
        fields = _unknown(chunk, _PLAIN_CHUNK)
        fields.pop("usage", None)
        if fields and fields != self._envelope:
            self._envelope = fields
            events.append(Extra(0, "reply", fields))
        return chunk

    def _usage(self, chunk: Json) -> Usage | None:
        usage = chunk.get("usage") or ("x_groq" in chunk and dig(chunk, "x_groq", "usage"))
        if type(usage) is not dict:
            return None
        extra = _unknown(usage, _TOTALS)
        for name in ("prompt_tokens_details", "completion_tokens_details"):
            if isinstance(details := extra.pop(name, None), dict):
                extra[name] = _unknown(details, frozenset())
        prompt, completion = count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")
        return Usage(prompt, completion, count_at(usage, "total_tokens") or None, extra)

    def _read_annotations(self, index: int, choice: Json, events: list[Event]) -> None:
        if choice.get("error"):
            raise self._explain(choice)
        if fields := _unknown(choice, _PLAIN_CHOICE):
            events.append(Extra(index, "choice", fields))
        if logprobs := choice.get("logprobs"):
            if type(logprobs) in (int, float):  # The bare number of the chunk's one token.
                token = text_at(choice, "text") or text_at(choice, "delta", "content")
                logprobs = {"content": [{"token": token, "logprob": logprobs}]}
            convert = chat_logprobs if self._chat else completion_logprobs
            if value := convert(logprobs, self._request.body):
                events.append(Logprobs(index, value))

    def _read_message(self, index: int, message: Json, whole: bool, events: list[Event]) -> None:
        content = message.get("content")
        more = len(message) > (content is not None)
        if more:
            if not _MESSAGE.issuperset(message) and (fields := _unknown(message, _MESSAGE)):
                events.append(Extra(index, "message", fields))
            reasoning = message.get("reasoning_content") or message.get("reasoning")
            if reasoning is not None or message.get("reasoning_content") == "":
                events.append(Reasoning(index, string(reasoning)))
        if type(content) is list:
            _read_parts(index, content, events)
        elif content:
            _add_text(Text, index, string(content), events)
        if more:
            if refusal := message.get("refusal"):
                events.append(Refusal(index, string(refusal)))
            if calls := message.get("tool_calls"):
                for position, call in enumerate([calls] if type(calls) is dict else calls):
                    events.append(_read_call(index, position if whole else call.get("index"), call, whole))
            elif (legacy := message.get("function_call")) and any(legacy.values()):
                if "functions" in self._request.body:
                    events.append(Extra(index, "message", {"function_call": legacy}))
                else:
                    events.append(_read_call(index, 0, {"function": legacy}, whole))

    def _finish(self, index: int, choice: Json) -> Finish:
        raw = string(choice["finish_reason"])
        word, native = raw.lower(), text_at(choice, "native_finish_reason").lower()
        if failed := next(filter(_FAILED.search, (word, native)), None):
            raise gave_up(failed[:40])
        stop_reason = choice.get("stop_reason", choice.get("matched_stop"))
        natural = word in _NATURAL or ("stop_reason" in choice and not isinstance(stop_reason, str))
        reason = "length" if _REASONS.get(native) == "length" else _REASONS.get(word, "stop")
        return Finish(index, reason, raw, stop_reason if type(stop_reason) in (str, int) else None, natural)


def _add_text(kind: type[Text | Reasoning], choice: int, text: str, events: list[Event]) -> None:
    """Chunks that arrived together are handled together."""
    last = events[-1] if events else None
    if isinstance(last, kind) and last.choice == choice:
        last.text += text
    else:
        events.append(kind(choice, text))


def _add_arguments(choice: int, index: int, fragment: str, events: list[Event]) -> None:
    """A fragment with a brace may be the start of a repeat or of another call, so it keeps its bounds."""
    last = events[-1] if events else None
    if (
        type(last) is CallDelta
        and (last.choice, last.index) == (choice, index)
        and not (last.id or last.name or last.whole or last.freeform)
        and "{" not in fragment
        and "{" not in last.arguments
    ):
        last.arguments += fragment
    else:
        events.append(CallDelta(choice, index, arguments=fragment))


def _read_parts(index: int, parts: list[Any], events: list[Event]) -> None:
    for part in parts:
        if part.get("type") == "thinking":
            thought = part["thinking"]
            if type(thought) is not str:
                thought = "".join(text_at(piece, "text") for piece in thought)
            events.append(Reasoning(index, thought))
        elif text := text_at(part, "text"):
            _add_text(Text, index, text, events)
        elif part.get("type") != "text":
            events.append(Extra(index, "message", {"content_parts": [part]}))


def _read_call(choice: int, index: Any, call: Json, whole: bool) -> CallDelta:
    function = call.get("function") or call.get("custom") or {}
    arguments = function.get("arguments", function.get("input"))
    extra = None if _CALL.issuperset(call) else _unknown(call, _CALL)
    return CallDelta(
        choice,
        index if type(index) is int else None,
        str(call.get("id") or function.get("id") or ""),
        string(function.get("name")),
        as_text(arguments),
        extra,
        whole,
        freeform=not call.get("function") and bool(call.get("custom")),
    )
