"""Holds a request to the vendor's own SDK types, and to the rules of order that those cannot express."""

import re
import types
import typing
import warnings
from collections import abc
from functools import cache
from typing import NotRequired, Required

import botocore.session
from anthropic.types.message_create_params import MessageCreateParamsBase
from botocore.validate import validate_parameters
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

_hints = cache(lambda kind: get_type_hints(kind, include_extras=True))


def conforms(value, kind):
    """Stricter than pydantic, which passes over unknown keys and does not look into an `Iterable`."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (Required, NotRequired, typing.Annotated):
        return conforms(value, members[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, member) for member in members)
    if isinstance(kind, TypeAliasType):
        return conforms(value, kind.__value__)
    if origin is typing.Literal:
        return value in members
    if is_typeddict(kind):
        hints = _hints(kind)
        required = {name for name, hint in hints.items() if typing.get_origin(hint) is Required}
        keys_fit = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return keys_fit and all(conforms(item, hints[name]) for name, item in value.items())
    if origin in (dict, abc.Mapping):
        return isinstance(value, dict) and all(conforms(item, members[1]) for item in value.values())
    if origin in (list, abc.Iterable, abc.Sequence) or getattr(origin, "__name__", "") == "SequenceNotStr":
        return isinstance(value, list) and all(conforms(item, members[0]) for item in value)
    return origin is None and isinstance(value, (int, float) if kind is float else kind)


def without(body, *names):
    return {name: value for name, value in body.items() if name not in names}


def only(body, names):
    return {name: value for name, value in body.items() if name in names}


def check_order(turns):
    """Each turn is its role, its calls, and, for each of its parts, the call that it answers or None."""
    awaited = []
    for at, (role, calls, answers) in enumerate(turns):
        assert (role == "user") == (at % 2 == 0), "the roles alternate, the user first"
        assert answers, "no turn is empty"
        assert answers == awaited + [None] * (len(answers) - len(awaited)), "the results come first, and in order"
        awaited = calls
    assert not awaited


def anthropic(body):
    # The SDK no longer lists the sampling parameters, which older models take.
    assert conforms(without(body, "stream", "temperature", "top_p", "top_k"), MessageCreateParamsBase)
    turns = [
        (m["role"], [b["id"] for b in m["content"] if "id" in b], [b.get("tool_use_id") for b in m["content"]])
        for m in body["messages"]
    ]
    check_order(turns)
    ids = [call for _, calls, _ in turns for call in calls]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[\w-]+", call, re.ASCII) for call in ids)
    assert all(block.get("text", "x").strip() for message in body["messages"] for block in message["content"])
    assert 0 <= body.get("temperature", 0) <= 1
    if budget := body.get("thinking", {}).get("budget_tokens"):
        assert 1024 <= budget < body["max_tokens"]


def gemini(body):
    kinds = {
        "contents": genai.Content,
        "systemInstruction": genai.Content,
        "tools": genai.Tool,
        "toolConfig": genai.ToolConfig,
        "generationConfig": genai.GenerationConfig,
        "safetySettings": genai.SafetySetting,
    }
    with warnings.catch_warnings(action="error"):  # The SDK only warns of an unknown enum value.
        for name, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                kinds[name].model_validate(item)
    check_order(
        (
            content["role"],
            [part["functionCall"]["name"] for part in content["parts"] if "functionCall" in part],
            [part.get("functionResponse", {}).get("name") for part in content["parts"]],
        )
        for content in body["contents"]
    )


@cache
def _converse():
    return botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def _check_values(value, shape):
    """botocore's model has these bounds, but its validator leaves them to the server."""
    rules = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, item in value.items():
            _check_values(item, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            _check_values(item, shape.member)
    elif shape.type_name == "string":
        assert value.strip()
        assert value in rules.get("enum", [value])
        assert re.fullmatch(rules.get("pattern", "(?s).*"), value)
        assert len(value) <= rules.get("max", len(value))
    elif shape.type_name == "float":
        assert value <= rules["max"]


def bedrock(body):
    validate_parameters(body | {"modelId": "model"}, _converse())
    _check_values(body, _converse())
    turns = [
        (
            message["role"],
            [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block],
            [block.get("toolResult", {}).get("toolUseId") for block in message["content"]],
        )
        for message in body["messages"]
    ]
    check_order(turns)
    assert "toolConfig" in body or not any(calls for _, calls, _ in turns)


def openai(body):
    # A client hands back the nulls of the replies that it got, and OpenAI takes them.
    messages = [{name: value for name, value in message.items() if value is not None} for message in body["messages"]]
    assert conforms(without(body, "stream") | {"messages": messages}, CompletionCreateParamsBase)
    calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert sorted(calls) == sorted(message["tool_call_id"] for message in messages if message["role"] == "tool")
    assert all(len(call) <= 40 for call in calls)


def responses(body):
    # The SDK demands an id on reasoning. With nothing stored, the API refuses one.
    assert not any("id" in item for item in body["input"])
    items = [item | {"id": "rs_1"} if item.get("type") == "reasoning" else item for item in body["input"]]
    assert conforms(without(body, "stream") | {"input": items}, ResponseCreateParamsBase)
    calls = [(f"{item['type']}_output", item["call_id"]) for item in items if item.get("type", "").endswith("_call")]
    results = [(item["type"], item["call_id"]) for item in items if item.get("type", "").endswith("_output")]
    assert sorted(calls) == sorted(results)
    assert items[-1].get("type") != "reasoning"
    assert body.get("max_output_tokens", 16) >= 16


def ollama(body):
    for message in body["messages"]:
        assert message.keys() <= {"role", "content", "images", "thinking", "tool_calls", "tool_call_id", "tool_name"}
        assert isinstance(message["content"], str)
        assert all(isinstance(call["function"]["arguments"], dict) for call in message.get("tool_calls", ()))
