"""Events to server-sent chunks."""

from collections import defaultdict

from gateway.fronts.openai.bodies import (
    TEXT_FIELDS,
    accumulate,
    allowed_at_top,
    call_body,
    envelope,
    error_body,
    finish_fields,
    usage_body,
)
from normalizers.codec import Json, dumps, without_odd_breaks
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Refusal, Start, Text, Usage
from normalizers.request.kinds import ChatRequest, Generation

_ON_EVERY_CHUNK = ("system_fingerprint", "service_tier")


def _frame(value: Json) -> bytes:
    return b"data: %b\n\n" % without_odd_breaks(dumps(value))


class ChunkEncoder:
    """Writes one streamed reply in OpenAI's form."""

    DONE = b"data: [DONE]\n\n"

    def __init__(self, request: Generation) -> None:
        self._chat, self._wants_usage = isinstance(request, ChatRequest), request.wants_usage
        self._envelope = envelope(request, "chat.completion.chunk")
        # What has no chunk of its own rides on the next one.
        self._top_riders: Json = {}
        self._choice_riders: dict[int, Json] = defaultdict(dict)
        self._templates: dict[tuple[type, int], list[bytes]] = {}

    def encode(self, events: list[Event]) -> bytes:
        return b"".join([self._encode(event) for event in events]) if len(events) != 1 else self._encode(events[0])

    def error(self, error: GatewayError) -> bytes:
        return _frame(error_body(error))

    def ping(self) -> bytes:
        return b": keep-alive\n\n"

    def _encode(self, event: Event) -> bytes:
        if type(event) is Text or type(event) is Reasoning or type(event) is Refusal:
            if self._choice_riders or self._top_riders or not (self._chat or type(event) is Text):
                return self._chunk(event.choice, {TEXT_FIELDS[type(event)]: event.text})
            template = self._templates.get((type(event), event.choice)) or self._template(event)
            text = dumps(event.text)
            return (text if text.isascii() else without_odd_breaks(text)).join(template)
        match event:
            case CallDelta():
                call = {"index": event.index} | call_body(event, opens=bool(event.id or event.name))
                return self._chunk(event.choice, {"tool_calls": [call]})
            case Start() if self._chat:
                return self._chunk(event.choice, {"role": "assistant", "content": ""})
            case Finish():
                self._choice_riders[event.choice] = finish_fields(event) | self._choice_riders[event.choice]
                return self._chunk(event.choice, {})
            case Usage() if self._wants_usage:
                return _frame(self._envelope | {"choices": [], "usage": usage_body(event)})
            case Logprobs():
                accumulate(self._choice_riders[event.choice].setdefault("logprobs", {}), event.value)
            case Extra(place="message"):
                return self._chunk(event.choice, event.fields)
            case Extra(place="choice"):
                accumulate(self._choice_riders[event.choice], event.fields)
            case Extra():
                self._templates.clear()
                for name, value in allowed_at_top(event.fields).items():
                    (self._envelope if name in _ON_EVERY_CHUNK else self._top_riders)[name] = value
        return b""

    def _template(self, event: Text | Reasoning | Refusal) -> list[bytes]:
        """What stands before and after the text, which is the same in each chunk of its kind."""
        before, _, after = self._chunk(event.choice, {TEXT_FIELDS[type(event)]: ""}).rpartition(b'""')
        return self._templates.setdefault((type(event), event.choice), [before, after])

    def _chunk(self, index: int, delta: Json) -> bytes:
        if self._chat:
            choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": None}
        else:
            choice = {"index": index, "text": delta.get("content", ""), "logprobs": None, "finish_reason": None}
        chunk = {**self._envelope, "choices": [choice]}
        if self._choice_riders:
            choice |= self._choice_riders.pop(index, {})
        if self._top_riders:
            chunk, self._top_riders = chunk | self._top_riders, {}
        return _frame(chunk)
