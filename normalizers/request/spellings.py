"""What some server takes in a request although OpenAI's API does not, put into OpenAI's form.

It runs only on a body that has failed the check of its shape, so it can assume nothing of it.
"""

from contextlib import suppress
from typing import Any

from normalizers.codec import Json, loads

_LIMITS = ("max_tokens", "max_completion_tokens")
INTEGERS = frozenset({"best_of", "dimensions", "n", "seed", "top_k", "top_logprobs", *_LIMITS})
_NUMBERS = INTEGERS | {"temperature", "top_p", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"}
_SWITCHES = ("stream", "echo", "use_beam_search", "parallel_tool_calls", "include_stop_str_in_output")
_PART_TYPES = ("text", "image_url", "input_audio", "audio_url", "video_url")


def standard(body: Json) -> Json:
    body = {name: _scalar(name, value) for name, value in body.items()}
    if isinstance(body.get("messages"), list):
        body["messages"] = _with_call_ids([_message(message) for message in body["messages"]])
        for name in _LIMITS:
            if type(body.get(name)) is int and body[name] < 0:  # No limit.
                del body[name]
    if isinstance(body.get("tools"), list):
        body["tools"] = [_typed_tool(tool) for tool in body["tools"]]
    if "tool_choice" in body:
        body["tool_choice"] = "required" if body["tool_choice"] == "any" else _typed_tool(body["tool_choice"])
    if isinstance(body.get("response_format"), dict):
        body["response_format"] = _format(body["response_format"])
    return body


def _scalar(name: str, value: Any) -> Any:
    if name in _SWITCHES and type(value) is int and value in (0, 1):
        return bool(value)
    if name in _NUMBERS and isinstance(value, str):
        with suppress(ValueError):
            number = loads(value)
            if type(number) in (int, float):
                return number
    return value


def _typed_tool(tool: Any) -> Any:
    if isinstance(tool, dict) and not tool.get("type") and "function" in tool:
        return tool | {"type": "function"}
    return tool


def _format(given: Json) -> Json:
    if not any(given.values()):
        return {"type": "text"}
    if given.get("type") == "json_schema" and given.get("json_schema") is None and "schema" in given:
        beside = {key: value for key, value in given.items() if key not in ("type", "json_schema")}
        return {"type": "json_schema", "json_schema": {"name": "response"} | beside}
    return given


def _message(message: Any) -> Any:
    if isinstance(message, dict) and isinstance(message.get("content"), list):
        return message | {"content": [_part(part) for part in message["content"]]}
    return message


def _part(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, dict) or part.get("type") is not None:
        return part
    kinds = [kind for kind in _PART_TYPES if part.get(kind) is not None]
    return part | {"type": kinds[0]} if len(kinds) == 1 else part


def _with_call_ids(messages: list[Any]) -> list[Any]:
    """Where ids are missing, the results answer the calls before them in order."""
    if not all(isinstance(message, dict) for message in messages):
        return messages
    mended = messages.copy()
    for at, message in enumerate(messages):
        calls = message.get("tool_calls")
        if isinstance(calls, list) and all(isinstance(call, dict) for call in calls):
            _name_calls(mended, at)
        elif _lacks_id(mended[at]):
            mended[at] = message | {"tool_call_id": f"call_{at}"}
    return mended


def _name_calls(messages: list[Json], turn: int) -> None:
    calls = []
    answered = True
    for number, call in enumerate(messages[turn]["tool_calls"]):
        at = turn + 1 + number
        answered = answered and at < len(messages) and messages[at].get("role") == "tool"
        if call.get("id") is None:
            given = messages[at].get("tool_call_id") if answered else None
            call = call | {"id": given or f"call_{turn}_{number}"}
        if answered and _lacks_id(messages[at]):
            messages[at] = messages[at] | {"tool_call_id": call["id"]}
        calls.append(call)
    messages[turn] = messages[turn] | {"tool_calls": calls}


def _lacks_id(message: Json) -> bool:
    return message.get("role") == "tool" and message.get("tool_call_id") is None
