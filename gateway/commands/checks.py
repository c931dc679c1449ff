"""What `weir doctor` asks a model, and how it knows a good answer. Each takes a few dozen tokens."""

from collections.abc import Callable
from dataclasses import dataclass

from normalizers.codec import Json, as_object

_WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
_ASK_WEATHER = {"role": "user", "content": "What is the weather in Oslo?"}
_CALL = {
    "id": "call_0123456789",
    "type": "function",
    "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'},
}
_SCHEMA = {
    "type": "object",
    "properties": {"even": {"type": "boolean"}},
    "required": ["even"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class DoctorCheck:
    name: str
    body: Json
    fault: Callable[[Json], str]
    """What is wrong with the first choice of the reply, or nothing."""
    feature: str = ""
    """The key to an adapter's advice."""
    needs_answer: bool = True
    """A model that thinks must be given room to get to its answer."""


def _asks(question: str, **fields: object) -> Json:
    return {"messages": [{"role": "user", "content": question}], **fields}


def _speaks(choice: Json) -> str:
    message = choice["message"]
    return "" if message["content"] or message.get("reasoning_content") else "the reply is empty"


def _stops_at_limit(choice: Json) -> str:
    return "" if choice["finish_reason"] == "length" else "the reply ran past `max_completion_tokens`"


def _calls(choice: Json) -> str:
    return "" if choice["finish_reason"] == "tool_calls" else "the model made no call; it may be too small to use tools"


def _uses_result(choice: Json) -> str:
    return "" if "23" in (choice["message"]["content"] or "") else "the answer does not use the tool's result"


def _fits_schema(choice: Json) -> str:
    answer = as_object(choice["message"]["content"] or "") or {}
    return "" if list(answer) == ["even"] and isinstance(answer["even"], bool) else "the reply does not fit the schema"


CHECKS = (
    DoctorCheck("chat", _asks("Say hello."), _speaks, "reasoning", needs_answer=False),
    DoctorCheck(
        "streaming",
        _asks("Say hello.", stream=True, stream_options={"include_usage": True}),
        _speaks,
        "reasoning",
        needs_answer=False,
    ),
    DoctorCheck("output limit", _asks("Write a long story.", max_completion_tokens=3), _stops_at_limit),
    DoctorCheck(
        "roles in any order",
        {
            "messages": [
                {"role": role, "content": "Say hello."} for role in ("system", "user", "system", "user", "user")
            ]
        },
        _speaks,
        "template",
        needs_answer=False,
    ),
    DoctorCheck(
        "JSON schema",
        _asks(
            "Is 4 even? Answer in JSON.",
            response_format={"type": "json_schema", "json_schema": {"name": "parity", "schema": _SCHEMA}},
        ),
        _fits_schema,
    ),
    DoctorCheck("tool call", {"messages": [_ASK_WEATHER], "tools": [_WEATHER], "stream": True}, _calls, "tools"),
    DoctorCheck(
        "forced tool",
        _asks(
            "I live in Oslo.", tools=[_WEATHER], tool_choice={"type": "function", "function": {"name": "get_weather"}}
        ),
        _calls,
        "tools",
    ),
    DoctorCheck(
        "tool result",
        {
            "messages": [
                _ASK_WEATHER,
                {"role": "assistant", "content": None, "tool_calls": [_CALL]},
                {"role": "tool", "tool_call_id": _CALL["id"], "content": "23 degrees and sunny"},
            ],
            "tools": [_WEATHER],
        },
        _uses_result,
        "tools",
    ),
)
