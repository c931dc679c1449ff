"""What `weir doctor` asks a model, and how it knows a good answer. Each takes a few dozen tokens."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
_WEATHER_REPORT = "23 degrees and sunny"
_CALL = {
    "id": "call_0123456789",
    "type": "function",
    "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'},
}
_NO_CALL = '{"name": "Bob", "age": 4}'
_NAME_LAST = '<tool_call>\n{"arguments": {"city": "Oslo"}, "name": "get_weather"}\n</tool_call>'
_STREAMED_WITH_TOOLS: Json = {"messages": [_ASK_WEATHER], "tools": [_WEATHER], "stream": True}
_SCHEMA = {
    "type": "object",
    "properties": {"even": {"type": "boolean"}},
    "required": ["even"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class DoctorCheck:
    """One small request, and the test of its answer."""

    name: str
    body: Json
    fault: Callable[[Json], str]
    """What is wrong with the first choice of the reply, or nothing."""
    feature: str = ""
    """The key to an adapter's advice."""
    needs_answer: bool = True
    """A model that thinks must be given room to get to its answer."""
    continues: str = ""
    """The name of an earlier check. Its conversation, with the results of its calls, follows this one's messages."""
    dictated: str = ""
    """What the model is made to write. The check is only for a server that can do that."""


def with_results(messages: list[Json], turn: Json) -> list[Json]:
    """A conversation, after the assistant's turn and an answer to each of its calls."""
    results = [{"role": "tool", "tool_call_id": call["id"], "content": _WEATHER_REPORT} for call in turn["tool_calls"]]
    return [*messages, turn, *results]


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


def _is_json(choice: Json) -> str:
    return "the reply is not a JSON object" if as_object(choice["message"]["content"] or "") is None else ""


def _keeps_answer(choice: Json) -> str:
    return "the server's parser takes a streamed JSON answer for a call" if choice["message"].get("tool_calls") else ""


def _keeps_call(choice: Json) -> str:
    """It may stay text, for a family that writes its calls otherwise."""
    garbled = choice["message"].get("tool_calls") and choice["finish_reason"] != "tool_calls"
    return "the server's parser garbles a streamed call whose name comes last" if garbled else ""


_OUTPUT_LIMIT = DoctorCheck("output limit", _asks("Write a long story.", max_completion_tokens=3), _stops_at_limit)
CHECKS = (
    DoctorCheck("chat", _asks("Say hello."), _speaks, "reasoning", needs_answer=False),
    DoctorCheck(
        "streaming",
        _asks("Say hello.", stream=True, stream_options={"include_usage": True}),
        _speaks,
        "reasoning",
        needs_answer=False,
    ),
    _OUTPUT_LIMIT,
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
                {"role": "tool", "tool_call_id": _CALL["id"], "content": _WEATHER_REPORT},
            ],
            "tools": [_WEATHER],
        },
        _uses_result,
        "tools",
    ),
)
PARSER_CHECKS = (
    DoctorCheck("parser: JSON answer", _STREAMED_WITH_TOOLS, _keeps_answer, "parser", dictated=_NO_CALL),
    DoctorCheck("parser: call", _STREAMED_WITH_TOOLS, _keeps_call, "parser", dictated=_NAME_LAST),
)

# Some hosted APIs refuse a lower limit.
_HOSTED_LIMIT = replace(_OUTPUT_LIMIT, body=_OUTPUT_LIMIT.body | {"max_completion_tokens": 16})
_THINKING_AGENT: Json = {"tools": [_WEATHER], "reasoning_effort": "low", "stream": True}
HOSTED_CHECKS = (
    *(_HOSTED_LIMIT if check is _OUTPUT_LIMIT else check for check in CHECKS),
    DoctorCheck("sampling", _asks("Say hello.", temperature=0.5, top_p=0.9), _speaks),
    DoctorCheck("reasoning off", _asks("Say hello.", reasoning_effort="none"), _speaks),
    DoctorCheck("any JSON", _asks("Is 4 even? Answer in JSON.", response_format={"type": "json_object"}), _is_json),
    DoctorCheck("reasoned call", _THINKING_AGENT | {"messages": [_ASK_WEATHER]}, _calls),
    DoctorCheck("reasoning sent back", _THINKING_AGENT | {"messages": []}, _uses_result, continues="reasoned call"),
    DoctorCheck(
        "new system prompt",
        _THINKING_AGENT | {"messages": [{"role": "system", "content": "Be brief."}]},
        _uses_result,
        continues="reasoned call",
    ),
)
"""For a vendor's API. They add the features that vendors change from one model to the next."""
