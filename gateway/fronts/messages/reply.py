"""Events as a message, or as the events of its stream; and errors."""

import secrets

from pydantic_core import from_json

from gateway.fronts.messages.arguments import ObjectPrefix
from gateway.fronts.messages.threads import LOST
from gateway.fronts.shared.blocks import Block
from gateway.fronts.shared.writer import Writer, objects_in
from normalizers.codec import Json, as_object, dumps
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Reasoning, Refusal, Usage
from normalizers.request.kinds import ChatRequest

_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_DELTAS: dict[type, tuple[bytes, bytes]] = {
    Reasoning: (b"thinking_delta", b"thinking"),
    CallDelta: (b"input_json_delta", b"partial_json"),
}
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":"%b","%b":'
_TOO_LONG = "prompt is too long"


def error_body(error: GatewayError) -> Json:
    kind = _ERRORS.get(error.status) or ("api_error" if error.status >= 500 else "invalid_request_error")
    message = error.message
    if error.code == "context_length_exceeded" and _TOO_LONG not in message:
        message = f"{_TOO_LONG}: {message}"  # At these words, Claude Code compacts its history.
    elif error.param and error.param not in message:
        message = f"{error.param}: {message}"
    said: Json = {"type": kind, "message": message}
    if error.code == LOST:
        said["details"] = {"error_code": LOST}
    return {"type": "error", "error": said}


class MessageWriter(Writer):
    """One reply in the Messages API."""

    def __init__(self, request: ChatRequest) -> None:
        super().__init__(request)
        self._head = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        self._head["model"] = request.model
        self._delta = b""
        self._arguments = ObjectPrefix()

    def body(self) -> Json:
        if self.relayed:
            return objects_in(self._first_relayed, "message")[0]
        content = [_content(block, block.text) for block in self.blocks]
        return self._head | {"content": content} | self._stop() | {"usage": _usage(self.usage)}

    def ping(self) -> bytes:
        self._emit("ping")
        return self._flush()

    def _start(self) -> None:
        so_far = _usage(Usage(self.usage.prompt, 0, None, self.usage.extra))
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": so_far}
        self._emit("message_start", message=self._head | empty)

    def _opened(self, block: Block) -> None:
        start = _content(block, "")
        if block.kind is Reasoning:
            start["signature"] = ""
        self._emit("content_block_start", index=block.index, content_block=start)
        self._delta = _DELTA % (block.index, *_DELTAS.get(block.kind, (b"text_delta", b"text")))
        self._arguments = ObjectPrefix()

    def _grew(self, block: Block, text: str) -> None:
        if not self._streamed:
            return
        if block.kind is CallDelta:
            text = self._arguments.feed(text)
        if text:
            self._out.append(b"%b%b}}\n\n" % (self._delta, dumps(text)))

    def _closed(self, block: Block) -> None:
        if block.kind is Reasoning:
            delta = {"type": "signature_delta", "signature": block.signature}
            self._emit("content_block_delta", index=block.index, delta=delta)
        self._emit("content_block_stop", index=block.index)

    def _end(self) -> None:
        """Late seals get no block: clients take the last one for the answer. The store has those of a call."""
        self._close_all()
        self._emit("message_delta", delta=self._stop(), usage=_usage(self.usage))
        self._emit("message_stop")

    def _fail(self, error: GatewayError) -> None:
        self._emit("error", error=error_body(error)["error"])

    def _stop(self) -> Json:
        reason, matched = _REASONS.get(self.finish.reason), self.finish.stop_reason
        if not reason and matched in self.request.stops:
            return {"stop_reason": "stop_sequence", "stop_sequence": matched}
        refused = any(block.kind is Refusal for block in self.blocks)
        return {"stop_reason": reason or ("refusal" if refused else "end_turn"), "stop_sequence": None}


def _content(block: Block, text: str) -> Json:
    if block.kind is Reasoning:
        return {"type": "thinking", "thinking": text, "signature": block.signature}
    if block.kind is CallDelta:
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": _input(text) if text else {}}
    return {"type": "text", "text": text}


def _input(arguments: str) -> Json:
    """It must be an object, so a cut-off call keeps the members that arrived, as the SDK's stream helper does."""
    if whole := as_object(arguments):
        return whole
    try:
        return dict(from_json(ObjectPrefix().feed(arguments).encode(errors="replace"), allow_partial=True))
    except ValueError:
        return {}


def _usage(usage: Usage) -> Json:
    counts: Json = {
        "input_tokens": usage.prompt - usage.cached - usage.cache_written,
        "cache_creation_input_tokens": usage.cache_written,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.completion,
    }
    if usage.reasoning:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    return counts
