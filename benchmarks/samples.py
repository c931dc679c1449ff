"""What the scripted clients and backends are made of: an agent's tools and text, and a chat server's replies."""

from collections.abc import Sequence
from typing import Any

from msgspec.json import encode

Json = dict[str, Any]

TOOL, ARGUMENT = "tool_0", "arg_0"
CODE = 'def f(x):\n    return {"key": x}  # an ordinary line of code\n' * 38
OPEN_MODEL = "Qwen/Qwen3-8B"
"""Its profile has end tokens, reasoning tags and a tool-call dialect for weir to look for."""
DONE = b"data: [DONE]\n\n"
EVENT_STREAM = {"Content-Type": "text/event-stream"}

_HEAD = {"id": "chatcmpl-0123456789abcdef", "created": 1700000000, "model": "mock"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def tools(count: int) -> list[Json]:
    fields = {f"arg_{i}": {"type": "string", "description": "An argument. " * 5} for i in range(6)}
    schema = {"type": "object", "properties": fields, "required": [ARGUMENT]}
    return [{"name": f"tool_{i}", "description": "Does a thing. " * 20, "parameters": schema} for i in range(count)]


def call_deltas(words: Sequence[str]) -> list[Json]:
    """A native call to the first tool, with one word of its argument in each delta."""
    pieces = [encode(word)[1:-1].decode() for word in words]
    pieces[-1] += '"}'
    opening = {"id": "call_0", "type": "function", "function": {"name": TOOL, "arguments": f'{{"{ARGUMENT}": "'}}
    calls = [opening, *({"function": {"arguments": piece}} for piece in pieces)]
    return [{"tool_calls": [{"index": 0, **call}]} for call in calls]


def event(value: Json) -> bytes:
    return b"data: " + encode(value) + b"\n\n"


def chunk(delta: Json, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return event({**_HEAD, "object": "chat.completion.chunk", "choices": [choice]})


def counted_chunk(delta: Json, tokens: int) -> bytes:
    """As vLLM sends it when it is asked for running counts."""
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None, "token_ids": None}
    usage = {"prompt_tokens": 10, "total_tokens": 10 + tokens, "completion_tokens": tokens}
    return event({**_HEAD, "object": "chat.completion.chunk", "choices": [choice], "usage": usage})


def padded_chunk(delta: Json, number: int) -> bytes:
    """As OpenAI sends it, with padding that differs each time."""
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None}
    stamps = {"object": "chat.completion.chunk", "service_tier": "default", "system_fingerprint": "fp_0123456789"}
    padding = f"{number:x}".ljust(number % 16, "x")
    return event({**_HEAD, **stamps, "choices": [choice], "usage": None, "obfuscation": padding})


def completion(message: Json, finish: str) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return encode({**_HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE})
