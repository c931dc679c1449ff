"""Events as a response, or as the events of its stream."""

import re
import secrets
import time
from typing import Any

from gateway.fronts.openai.bodies import error_body
from gateway.fronts.responses.tools import Tools, custom_input, without_builtin
from gateway.fronts.shared.blocks import Block
from gateway.fronts.shared.field import JsonField
from gateway.fronts.shared.writer import Writer, objects_in
from normalizers.codec import Json, as_object, dumps
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Reasoning, Refusal, Text, Usage
from normalizers.request.kinds import ChatRequest

ID_MARK = "_weir"
"""Follows the prefix of each id that weir makes, which no vendor would know."""
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_STREAMS = {
    Text: ("response.output_text", "text"),
    Refusal: ("response.refusal", "refusal"),
    Reasoning: ("response.reasoning_summary_text", "text"),
    CallDelta: ("response.function_call_arguments", "arguments"),
}
_ID_PREFIXES = {Text: "msg", Refusal: "msg", Reasoning: "rs", CallDelta: "fc"}
_ECHOED = ("instructions", "previous_response_id", "user", "safety_identifier", "prompt_cache_key")
_SAMPLING = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
"""A response must give a number for each. These are the API's defaults."""
_NEVER_APPLIED = {
    "background": False,
    "max_tool_calls": None,
    "service_tier": "default",
    "truncation": "disabled",
}
"""Whatever the client asked for."""
_NUMBER = re.compile(rb'"sequence_number":\s*(\d{1,15})')


class ResponseWriter(Writer):
    """Writes one response."""

    def __init__(self, request: ChatRequest, body: Json, tools: Tools, may_be_relayed: bool) -> None:
        super().__init__(request)
        self._tools, self._may_be_relayed = tools, may_be_relayed
        self._wants_seals = "reasoning.encrypted_content" in (body.get("include") or ())
        self._key = ID_MARK + secrets.token_hex(16)
        self._response = {"id": f"resp{self._key}", **_echo(JsonField(body), request)}
        self._number = self._logprobs_sent = 0
        self._delta = self._last_relayed = b""

    def body(self) -> Json:
        return objects_in(self._last_relayed, "response")[-1] if self.relayed else self._response

    def ping(self) -> bytes:
        """Codex's idle timer ignores comments. But an event would name a response, which the vendor might not keep."""
        if self.relayed or (self._may_be_relayed and not self._begun):
            return b": keep-alive\n\n"
        if self._begun:
            self._event("response.in_progress", response=self._response)
        self._begin()
        return self._flush()

    def _relay(self, data: bytes) -> bytes:
        if b"{" in data:  # Not only comments.
            self._last_relayed = data
        return super()._relay(data)

    def _event(self, kind: str, /, **fields: object) -> None:
        self._emit(kind, sequence_number=self._number, **fields)
        self._number += 1

    def _start(self) -> None:
        self._event("response.created", response=self._response)
        self._event("response.in_progress", response=self._response)

    def _opened(self, block: Block) -> None:
        self._event("response.output_item.added", output_index=block.index, item=self._item(block, opening=True))
        place, kind = self._place(block), f"{_STREAMS[block.kind][0]}.delta"
        if block.kind is not CallDelta:
            self._event(f"{_holder(block)}.added", **place, part=_part(block, ""))
        fields: Json = {"type": kind, **place}
        if block.kind is Text:
            fields["logprobs"] = []
        self._delta = b"event: %b\ndata: %b" % (kind.encode(), dumps(fields)[:-1])  # `_grew` closes the object.
        if self._is_custom(block) or self._is_search(block):
            self._delta = b""
        self._logprobs_sent = 0

    def _grew(self, block: Block, text: str) -> None:
        if block.logprobs and block.kind is Text:
            new, self._logprobs_sent = block.logprobs[self._logprobs_sent :], len(block.logprobs)
            self._event("response.output_text.delta", **self._place(block), delta=text, logprobs=_without_bytes(new))
        elif self._streamed and self._delta:
            self._out.append(b'%b,"sequence_number":%d,"delta":%b}\n\n' % (self._delta, self._number, dumps(text)))
            self._number += 1

    def _closed(self, block: Block) -> None:
        place, item, (stream, name) = self._place(block), self._item(block), _STREAMS[block.kind]
        if self._is_custom(block):
            self._event("response.custom_tool_call_input.delta", **place, delta=item["input"])
            self._event("response.custom_tool_call_input.done", **place, input=item["input"])
        elif not self._is_search(block):
            fields = place | {name: block.text}
            if block.kind is Text:
                fields["logprobs"] = _without_bytes(block.logprobs)
            self._event(f"{stream}.done", **fields)
        if block.kind is not CallDelta:
            self._event(f"{_holder(block)}.done", **place, part=_part(block, block.text))
        self._event("response.output_item.done", output_index=block.index, item=item)

    def _end(self) -> None:
        reason = _INCOMPLETE.get(self.finish.reason)
        if self._wants_seals and not reason:
            self._place_seals()
        self._close_all()
        if reason:
            self._response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        else:
            self._response |= {"status": "completed", "completed_at": int(time.time())}
        self._response |= {"output": list(map(self._item, self.blocks)), "usage": _usage(self.usage)}
        self._event(f"response.{self._response['status']}", response=self._response)

    def _fail(self, error: GatewayError) -> None:
        """What is open stays open: a client runs a call when its item is done."""
        self._begin()
        response = self._response | {"output": list(map(self._item, self.blocks))}
        if self.relayed:
            response |= objects_in(self._first_relayed, "response")[0]
            self._number = max(map(int, _NUMBER.findall(self._last_relayed)), default=0) + 1
        failure = {"code": _failure_code(error), "message": error.message}
        # OpenAI documents the fields at the top, but sends them in `error`, and only at that do its SDKs raise.
        self._event("error", code=error.code, message=error.message, param=error.param, **error_body(error))
        self._event("response.failed", response=response | {"status": "failed", "error": failure})

    def _is_custom(self, block: Block) -> bool:
        return block.kind is CallDelta and self._tools.called(block.name).custom

    def _is_search(self, block: Block) -> bool:
        return block.kind is CallDelta and self._tools.called(block.name).searches

    def _id(self, block: Block) -> str:
        prefix = "ctc" if self._is_custom(block) else _ID_PREFIXES[block.kind]
        return f"{prefix}{self._key}{block.index}"

    def _place(self, block: Block) -> Json:
        place = {"item_id": self._id(block), "output_index": block.index}
        if block.kind is CallDelta:
            return place
        return place | {"summary_index" if block.kind is Reasoning else "content_index": 0}

    def _item(self, block: Block, opening: bool = False) -> Json:
        status = "completed" if block.whole else "incomplete"
        item: Json = {"id": self._id(block), "status": "in_progress" if opening else status}
        text = "" if opening else block.text
        if block.kind is CallDelta:
            return self._call_item(item | {"call_id": block.call_id}, block, text)
        parts = [] if opening else [_part(block, text)]
        if block.kind is not Reasoning:
            return item | {"type": "message", "role": "assistant", "content": parts}
        if block.seals and not opening:
            item["encrypted_content"] = block.signature
        return item | {"type": "reasoning", "summary": parts}

    def _call_item(self, item: Json, block: Block, arguments: str) -> Json:
        tool = self._tools.called(block.name)
        if tool.searches:
            return item | {"type": "tool_search_call", "execution": "client", "arguments": as_object(arguments) or {}}
        item["name"] = tool.name
        if tool.namespace:
            item["namespace"] = tool.namespace
        if tool.custom:
            del item["status"]
            return item | {"type": "custom_tool_call", "input": custom_input(arguments)}
        return item | {"type": "function_call", "arguments": arguments}


def _failure_code(error: GatewayError) -> str:
    if error.status == 429:
        return "rate_limit_exceeded"
    return "invalid_prompt" if error.status < 500 else "server_error"


def _holder(block: Block) -> str:
    return "response.reasoning_summary_part" if block.kind is Reasoning else "response.content_part"


def _part(block: Block, text: str) -> Json:
    if block.kind is Text:
        logprobs = list(map(_with_bytes, block.logprobs)) if text else []
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs}
    return {"type": "refusal", "refusal": text} if block.kind is Refusal else {"type": "summary_text", "text": text}


def _token(entry: Json) -> Json:
    return {"token": entry["token"], "logprob": entry["logprob"]}


def _without_bytes(entries: list[Json]) -> list[Json]:
    """As a stream's events have them."""
    return [_token(each) | {"top_logprobs": list(map(_token, each.get("top_logprobs") or ()))} for each in entries]


def _with_bytes(entry: Json) -> Json:
    """As an item has it."""

    def spelt(each: Json) -> Json:
        return _token(each) | {"bytes": each.get("bytes") or list(each["token"].encode(errors="replace"))}

    return spelt(entry) | {"top_logprobs": list(map(spelt, entry.get("top_logprobs") or ()))}


def _echo(root: JsonField, request: ChatRequest) -> Json:
    """A strictly typed client wants every key, so what the request left out has its default, or null."""
    sampling = {name: request.body[name] for name in _SAMPLING if request.body.get(name) is not None}
    reasoning = {"effort": None, "summary": None} | root["reasoning"].object() if root["reasoning"] else None
    return {
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "in_progress",
        "output": [],
        **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
        **{name: root[name].value for name in _ECHOED},
        **_SAMPLING,
        **sampling,
        **_NEVER_APPLIED,
        "reasoning": reasoning,
        "top_logprobs": request.body.get("top_logprobs") or 0,
        "store": root["store"].flag(True),
        "max_output_tokens": request.max_tokens,
        "metadata": root["metadata"].object({}),
        "parallel_tool_calls": root["parallel_tool_calls"].flag(True),
        "text": {"format": _whole_format(root["text"]["format"])},
        "tool_choice": _whole_choice(root["tool_choice"].value or "auto"),
        "tools": list(map(_whole_tool, without_builtin(root["tools"]))),
    }


def _whole_format(given: JsonField) -> Json:
    shape = given.object({"type": "text"})
    if shape.get("type") != "json_schema":
        return shape
    return {"name": "answer", "description": None} | shape | {"strict": given["strict"].flag(False)}


def _whole_choice(choice: Any) -> Any:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        return choice | {"mode": choice.get("mode") or "auto"}
    return choice


def _whole_tool(tool: Json) -> Json:
    if tool["type"] != "function":
        return tool
    return {"description": None, "parameters": None, "strict": False} | tool


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.completion,
    }
