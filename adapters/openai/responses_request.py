"""A chat request in the form of OpenAI's Responses API. Nothing is stored at the vendor unless the client asks."""

from collections.abc import Iterator
from typing import Any

from adapters.base import cannot
from adapters.lookup import as_text, dig, text_at
from adapters.parameters import (
    DROPPED,
    FOREIGN,
    SENT,
    Fitting,
    Native,
    Parameters,
    Sent,
    Translated,
    each,
    merged,
)
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import calls_of, reasoning_of
from normalizers.request.kinds import SEALS, ChatRequest, text_of, tool_name

SERVER = "OpenAI's Responses API"
CHAT_NAMES = {
    "input": "messages",
    "max_output_tokens": "max_completion_tokens",
    "reasoning.effort": "reasoning_effort",
    "text.format": "response_format",
    "text.format.schema": "response_format",
    "text.verbosity": "verbosity",
}
"""What a client calls the fields that an error may name."""
_LEAST_OUTPUT = 16


class _OutputLimit(Sent):
    """The API refuses a limit below 16."""

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        if 0 < value < _LEAST_OUTPUT and fitting.repairs.fire(Repair.VALUE_ADJUSTED):
            value = _LEAST_OUTPUT
        return super().fields(name, value, fitting)

    def __str__(self) -> str:
        return f"{super().__str__()}, at least {_LEAST_OUTPUT}"


PARAMETERS = Parameters(
    SERVER,
    {
        **FOREIGN,
        **each(SENT, "model stream temperature top_p parallel_tool_calls store metadata service_tier moderation"),
        **each(SENT, "user safety_identifier prompt_cache_key prompt_cache_options prompt_cache_retention"),
        **each(_OutputLimit("max_output_tokens"), "max_tokens max_completion_tokens"),
        **each(DROPPED, "frequency_penalty presence_penalty seed prediction"),
        **each(Translated("translated"), "tools tool_choice"),
        "stop": Translated("by weir"),
        "response_format": Translated("`text.format`"),
        "reasoning": Native(),
        "reasoning_effort": Sent("reasoning.effort"),
        "verbosity": Sent("text.verbosity"),
    },
)


def encode(request: ChatRequest, sealed: bool, repairs: Repairs) -> Json:
    """`sealed` asks for the reasoning in encrypted form, to bring back on the next turn."""
    body: Json = {"input": list(_items(request, repairs)), "store": False}
    if sealed:
        body["include"] = ["reasoning.encrypted_content"]
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if choice := request.body.get("tool_choice"):
        body["tool_choice"] = _choice(choice)
    if shape := request.body.get("response_format"):
        body["text"] = {"format": _flat(shape)}
    return merged(body, PARAMETERS.fit(request.body, repairs))


def _flat(holder: Json) -> Json:
    """A chat nests the details under the name of the type. This API puts them beside it."""
    kind = holder.get("type")
    if not isinstance(kind, str) or not isinstance(holder.get(kind), dict):
        return holder
    return {"type": kind, **holder[kind]}


def _tool(tool: Json) -> Json:
    flat = _flat(tool)
    if tool["type"] == "function":  # Left out, `strict` would mean true here.
        return flat | {"parameters": flat.get("parameters"), "strict": flat.get("strict") is True}
    if isinstance(flat.get("format"), dict):
        return flat | {"format": _flat(flat["format"])}
    return flat


def _choice(choice: str | Json) -> str | Json:
    if isinstance(choice, str):
        return choice
    flat = _flat(choice)
    if choice["type"] == "allowed_tools":
        return flat | {"tools": [_flat(tool) for tool in flat["tools"]]}
    return flat


def _items(request: ChatRequest, repairs: Repairs) -> Iterator[Json]:
    result_types: dict[str, str] = {}  # By the id of the call.
    for at, message in enumerate(request.messages):
        role, param = message["role"], f"messages[{at}]"
        if role == "function" or message.get("function_call"):
            raise cannot(SERVER, param, "Use `tool_calls` and the role `tool`")
        if message.get("name") and role != "tool":
            repairs.fire(Repair.FIELD_DROPPED)
        if role == "assistant":
            calls = [_call(call) for call in calls_of(message)]
            result_types = {call["call_id"]: f"{call['type']}_output" for call in calls}
            yield from _reasoning_and_text(message, repairs)
            yield from calls
        elif role == "tool":
            call_id = message["tool_call_id"]
            kind = result_types.get(call_id, "function_call_output")
            yield {"type": kind, "call_id": call_id, "output": _content(message, param)}
        else:
            yield {"role": role, "content": _content(message, param)}


def _reasoning_and_text(message: Json, repairs: Repairs) -> Iterator[Json]:
    """No item has an id: the vendor would look it up, and has stored none."""
    text = text_of(message.get("content")) or text_at(message, "refusal")
    if reasoning_of(message) and SEALS not in message:
        repairs.fire(Repair.HISTORY_REASONING)
    if not text and not calls_of(message):
        return  # Reasoning that leads to nothing is refused.
    for seal in message.get(SEALS, ()):
        if encrypted := text_at(seal, "encrypted_content"):
            yield {"type": "reasoning", "summary": [], "encrypted_content": encrypted}
    if text and calls_of(message):  # Unmarked, it would read as a final answer.
        yield {"role": "assistant", "content": text, "phase": "commentary"}
    elif text:
        yield {"role": "assistant", "content": text}


def _call(call: Json) -> Json:
    named = {"call_id": call["id"], "name": tool_name(call)}
    if "function" not in call:
        return {"type": "custom_tool_call", **named, "input": text_at(call, "custom", "input")}
    arguments = dig(call, "function", "arguments") or {}
    return {"type": "function_call", **named, "arguments": as_text(arguments)}


def _content(message: Json, param: str) -> str | list[Json]:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return [_part(part, f"{param}.content[{at}]") for at, part in enumerate(content)]


def _part(part: Json, param: str) -> Json:
    match part["type"]:
        case "text":
            fields = {"type": "input_text", "text": part["text"]}
        case "image_url":
            url = text_at(part, "image_url", "url") or text_at(part, "image_url")
            fields = {"type": "input_image", "image_url": url, "detail": text_at(part, "image_url", "detail") or "auto"}
        case "file":
            fields = _flat(part) | {"type": "input_file"}
        case "input_audio":
            fields = {"type": "input_audio", "input_audio": part.get("input_audio")}
        case _:
            raise cannot(SERVER, param, "Send only text, images, files and sound")
    if point := part.get("prompt_cache_breakpoint"):
        fields["prompt_cache_breakpoint"] = point
    return fields
