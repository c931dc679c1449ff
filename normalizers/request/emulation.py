"""Tools without the server's help: they are described in the prompt, and the history is written in the same dialect."""

from itertools import count, groupby
from typing import Any

from normalizers.codec import Json, as_object, show
from normalizers.dialects.catalog import BARE_JSON
from normalizers.dialects.grammar import Call
from normalizers.errors import invalid
from normalizers.profiles.profile import Profile
from normalizers.request.history import Messages, calls_of, joined, recast
from normalizers.request.kinds import ChatRequest, text_of, tool_name

_EXAMPLE = [Call("function_name", {"argument_name": "value"})]
_EXTENDING = frozenset({"allOf", "anyOf", "oneOf", "$ref", "patternProperties"})
_DEFINITIONS = "You can call functions. Their definitions:\n<tools>{tools}</tools>\n\n"
_OPTIONAL = (
    "When a function can answer the user, reply with the call alone, exactly in this form{several}:\n{example}\n"
    "When no function fits, answer in plain text.\n\n"
    # Small models follow examples, not rules: without these, one calls a function for anything.
    "Examples that need no function:\n"
    "User: Hi there.\nAssistant: Hi! How can I help?\n"
    "User: Which planet is the largest?\nAssistant: Jupiter is the largest planet."
)
_FORCED = "Reply with one function call and nothing else, exactly in this form:\n{example}"


def tools_in_prompt(request: ChatRequest, profile: Profile, forced: bool) -> ChatRequest:
    messages = _written_out(request.messages, profile)
    if tools := request.chosen_tools:
        instructions = _instructions(request, tools, profile, forced)
        if messages[0]["role"] in ("system", "developer"):
            messages[0] = messages[0] | {"content": joined(messages[0]["content"], instructions)}
        else:
            messages.insert(0, {"role": "system", "content": instructions})
    body = request.changed("tools", "tool_choice", "parallel_tool_calls", messages=messages).body
    return ChatRequest(body, tools_in_prompt=bool(tools))


def _instructions(request: ChatRequest, tools: list[Json], profile: Profile, forced: bool) -> str:
    for tool in tools:
        if tool["type"] != "function":
            message = f"This backend can only be given tools of type `function`, and `tools` has a `{tool['type']}`."
            raise invalid("tools", message, "unsupported_value")
    definitions = _DEFINITIONS.format(tools=show(list(map(_definition, tools))))
    if forced:
        return definitions + _FORCED.format(example=BARE_JSON.write(_EXAMPLE))
    several = "" if request.body.get("parallel_tool_calls") is False else ", with one entry per call"
    return definitions + _OPTIONAL.format(several=several, example=profile.dialects[0].write(_EXAMPLE))


def _definition(tool: Json) -> Json:
    """When a schema begins with `properties`, small models copy that key into their arguments."""
    function = tool["function"]
    return tool | {"function": function | {"parameters": {"type": "object"} | (function.get("parameters") or {})}}


def _written_out(messages: Messages, profile: Profile) -> Messages:
    written: Messages = []
    names: dict[str, str] = {}
    numbers = count()
    for are_results, run in groupby(messages, lambda message: message["role"] == "tool"):
        if are_results:
            results = [_result(message, names.get(message["tool_call_id"], "The tool"), profile) for message in run]
            written.append({"role": "user", "content": joined(*results, profile.after_results)})
            continue
        for message in run:
            past = calls_of(message)
            if not past:
                written.append(message)
                continue
            names = {call["id"]: tool_name(call) for call in past}
            calls = [Call(tool_name(call), _arguments(call), next(numbers)) for call in past]
            content = joined(text_of(message.get("content")), profile.dialects[0].write(calls))
            written.append({"role": "assistant", "content": content})
    return written


def _arguments(call: Json) -> Json:
    arguments = call.get("function", {}).get("arguments") or "{}"
    return arguments if isinstance(arguments, dict) else as_object(arguments) or {}


def _result(message: Json, name: str, profile: Profile) -> Any:
    return recast(
        message.get("content"), lambda text: profile.result.replace("{name}", name).replace("{content}", text)
    )


def call_format(tools: list[Json]) -> Json:
    """A `response_format` that admits one call to one of `tools`, and nothing else."""
    definitions: Json = {}
    calls = []
    for number, tool in enumerate(tools):
        function = tool["function"]
        arguments = _embedded(function.get("parameters") or {}, f"tool{number}", definitions)
        properties = {"name": {"const": function["name"]}, "arguments": arguments}
        calls.append(
            {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        )
    schema: Json = calls[0] if len(calls) == 1 else {"anyOf": calls}
    if definitions:
        schema["$defs"] = definitions
    return {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}


def _embedded(schema: Json, prefix: str, definitions: Json) -> Json:
    """`schema`, fit to stand inside another. What it refers to moves to `definitions`, under `prefix`."""
    refers_to_root = False

    def moved(node: Any) -> Any:
        nonlocal refers_to_root
        if isinstance(node, list):
            return list(map(moved, node))
        if not isinstance(node, dict):
            return node
        node = {key: moved(value) for key, value in node.items()}
        reference = node.get("$ref")
        if not isinstance(reference, str) or not reference.startswith("#"):
            return node
        if reference.startswith(("#/$defs/", "#/definitions/")):
            node["$ref"] = f"#/$defs/{prefix}_{reference.split('/', 2)[2]}"
        else:
            node["$ref"] = f"#/$defs/{prefix}{reference[1:]}"
            refers_to_root = True
        return node

    embedded: Json = {"type": "object"} | moved(schema)
    embedded.pop("$schema", None)
    for key in ("$defs", "definitions"):
        own = embedded.pop(key, None)
        if isinstance(own, dict):
            definitions.update({f"{prefix}_{name}": value for name, value in own.items()})
    if not schema or ("properties" in schema and _EXTENDING.isdisjoint(schema)):
        embedded = {"properties": {}, "additionalProperties": False} | embedded  # Or a model invents arguments.
    if refers_to_root:
        definitions[prefix] = embedded
    return embedded
