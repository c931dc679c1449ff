"""Events as Ollama's lines, or as its one body; and errors."""

import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from gateway.fronts.ollama import context
from gateway.fronts.ollama.request import OPTIONS
from gateway.http.call import HttpCall
from gateway.http.reply import HttpReply
from gateway.record import Record
from normalizers.codec import Json, as_object, dumps, without_odd_breaks
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Refusal, Text, Usage
from normalizers.request.kinds import ChatRequest, Generation, text_of

_NAMES = {chat: f"options.{own}" for own, chat in OPTIONS.items()} | {
    "max_completion_tokens": "options.num_predict",
    "response_format": "format",
    "reasoning_effort": "think",
}


def error_body(error: GatewayError) -> Json:
    return {"error": error.message}


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def nanoseconds(seconds: float) -> int:
    """Never 0, since clients divide by it."""
    return max(int(seconds * 1e9), 1)


@dataclass(slots=True)
class _Piece:
    """What one line says."""

    text: str = ""
    thinking: str = ""
    calls: list[Json] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)


class LineWriter:
    """One reply. Ollama sends each call whole, so calls wait for the end."""

    def __init__(self, model: str, request: Generation, as_chat: bool, record: Record) -> None:
        self._model, self._request, self._as_chat, self._record = model, request, as_chat, record
        self._calls: dict[int | None, list[CallDelta]] = {}
        self._texts: list[str] = []
        self._reason, self._usage = "stop", Usage(0, 0)
        self._durations: Json = {}

    def encode(self, events: list[Event]) -> bytes:
        piece = self._take(events)
        return _line(self._body(piece)) if piece.text or piece.thinking or piece.logprobs else b""

    def ping(self) -> bytes:
        """Ollama's clients fail on a blank line."""
        return _line(self._body(_Piece()))

    def error(self, error: GatewayError) -> bytes:
        return _line(error_body(error))

    def close(self, events: list[Event]) -> bytes:
        """A stream's last lines, or all of an unstreamed reply."""
        piece = self._take(events)
        piece.calls = self._whole_calls()
        if not self._request.stream:
            return dumps(self._body(piece) | self._ending())
        last = _line(self._body(_Piece()) | self._ending())
        return last if piece == _Piece() else _line(self._body(piece)) + last

    def _take(self, events: list[Event]) -> _Piece:
        piece, texts, thoughts = _Piece(), [], []
        for event in events:
            match event:
                case Text() | Refusal():
                    texts.append(event.text)
                case Reasoning():
                    thoughts.append(event.text)
                case CallDelta():
                    self._calls.setdefault(event.index, []).append(event)
                case Logprobs():
                    piece.logprobs += _logprobs(event.value)
                case Finish():
                    self._reason = "length" if event.reason == "length" else "stop"
                case Usage():
                    self._usage = event
                case Extra(place="reply"):
                    self._durations |= {name: ns for name, ns in event.fields.items() if name.endswith("_duration")}
        piece.text, piece.thinking = "".join(texts), "".join(thoughts)
        if not self._as_chat:
            self._texts += texts
        return piece

    def _whole_calls(self) -> list[Json]:
        """One that was cut off is left out: its arguments would have to be an object, and a client would run it."""
        calls: list[Json] = []
        for deltas in self._calls.values():
            arguments = as_object("".join(delta.arguments for delta in deltas))
            if arguments is not None:
                function = {"index": len(calls), "name": deltas[0].name, "arguments": arguments}
                calls.append({"id": deltas[0].id, "function": function})
        return calls

    def _body(self, piece: _Piece) -> Json:
        said: Json = {"role": "assistant", "content": piece.text} if self._as_chat else {"response": piece.text}
        if piece.thinking:
            said["thinking"] = piece.thinking
        if piece.calls:
            said["tool_calls"] = piece.calls
        body: Json = {"model": self._model, "created_at": now()}
        body |= {"message": said} if self._as_chat else said
        if piece.logprobs:
            body["logprobs"] = piece.logprobs
        return body | {"done": False}

    def _ending(self) -> Json:
        """Times are the backend's, or as weir saw them. Unstreamed, it cannot tell the prompt's from the answer's."""
        record, ended = self._record, time.monotonic()
        ending: Json = {
            "done": True,
            "done_reason": self._reason,
            "total_duration": nanoseconds(ended - record.began),
            "load_duration": 0,
            "prompt_eval_count": self._usage.prompt,
            "prompt_eval_duration": nanoseconds((record.first_content or ended) - record.began),
            "eval_count": self._usage.completion,
            "eval_duration": nanoseconds(ended - (record.first_content or record.began)),
            **self._durations,
        }
        if not self._as_chat and isinstance(self._request, ChatRequest):
            asked = [{"role": each["role"], "content": text_of(each["content"])} for each in self._request.messages]
            ending["context"] = context.pack([*asked, {"role": "assistant", "content": "".join(self._texts)}])
        return ending


def _line(body: Json) -> bytes:
    return without_odd_breaks(dumps(body)) + b"\n"


def _logprobs(value: Json) -> list[Json]:
    """A chat's entries are in Ollama's form already. A completion has a list for each of their fields."""
    if "tokens" not in value:
        return value.get("content") or []
    tokens = value["tokens"]
    tops = value.get("top_logprobs") or [None] * len(tokens)
    return [
        _entry(token, logprob) | {"top_logprobs": [_entry(*other) for other in (top or {}).items()]}
        for token, logprob, top in zip(tokens, value.get("token_logprobs") or (), tops, strict=False)
    ]


def _entry(token: str, logprob: float) -> Json:
    return {"token": token, "logprob": logprob, "bytes": list(token.encode(errors="replace"))}


class OllamaReply(HttpReply[list[Event]]):
    """The answer to `/api/chat` or `/api/generate`."""

    def __init__(self, call: HttpCall, model: str, request: Generation, as_chat: bool) -> None:
        """`model` is spelt as the client spelt it."""
        super().__init__(call)
        self._writer, self._streamed = LineWriter(model, request, as_chat, call.record), request.stream

    async def begin(self) -> None:
        if self._streamed:
            self._start_stream(self._writer)
            self.response.headers["Content-Type"] = "application/x-ndjson"

    async def finish(self, result: list[Event]) -> None:
        await self._end(self._writer.close(result))

    def _in_own_words(self, error: GatewayError) -> GatewayError:
        name = _NAMES.get(error.param or "")
        if name is None:
            return error
        return replace(error, message=error.message.replace(f"`{error.param}`", f"`{name}`"), param=name)
