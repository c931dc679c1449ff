"""Ollama's lines to events."""

from collections.abc import Callable
from typing import Any

from adapters.base import Decoder
from adapters.framing import Frames
from adapters.logprobs import chat_logprobs, completion_logprobs
from adapters.lookup import count_at, dig, list_at, text_at
from normalizers.codec import show
from normalizers.errors import GatewayError, broken
from normalizers.events import CallDelta, End, Event, Extra, Finish, Logprobs, Reasoning, Start, Text, Usage
from normalizers.request.kinds import ChatRequest, Generation

_DURATIONS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")


class LineDecoder(Decoder):
    """Reads Ollama's replies, which are one JSON object a line."""

    def __init__(self, request: Generation, frames: Frames, explain: Callable[[Any], GatewayError]) -> None:
        super().__init__(frames, explain)
        self._request = request
        self._calls = 0

    def _read(self, line: Any, events: list[Event]) -> None:
        if line.get("error"):
            raise self._explain(line)
        if self.progress == 1:
            events.append(Start(0))
        if entries := line.get("logprobs"):
            convert = chat_logprobs if isinstance(self._request, ChatRequest) else completion_logprobs
            events.append(Logprobs(0, convert({"content": entries}, self._request.body) or {}))
        message = line.get("message") or line
        if thinking := text_at(message, "thinking"):
            events.append(Reasoning(0, thinking))
        if text := text_at(message, "content") or text_at(message, "response"):
            events.append(Text(0, text))
        for call in list_at(message, "tool_calls"):
            name, arguments = text_at(call, "function", "name"), show(dig(call, "function", "arguments") or {})
            events.append(CallDelta(0, self._calls, text_at(call, "id"), name, arguments, whole=True))
            self._calls += 1
        if line.get("done"):
            if durations := {name: line[name] for name in _DURATIONS if count_at(line, name)}:
                events.append(Extra(0, "reply", durations))
            usage = Usage(count_at(line, "prompt_eval_count"), count_at(line, "eval_count"))
            events += [Finish(0, self._reason(text_at(line, "done_reason"))), usage, End()]
        elif not self._request.stream:
            raise broken("it ended before the model finished")

    def _reason(self, said: str) -> str:
        if said in ("load", "unload"):
            raise broken("the server generated nothing", retryable=False)
        if said == "length":
            return "length"
        return "tool_calls" if self._calls else "stop"
