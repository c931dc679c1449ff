"""A Responses request as a chat."""

from gateway.fronts.responses.items import read_item
from gateway.fronts.responses.tools import Tools
from gateway.fronts.shared.builder import OF_OPEN_MODELS, ChatBuilder, FieldRule, Fields, kept, ruled
from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.repairs import Repair

FIELDS: Fields = {
    **kept("model stream temperature top_p parallel_tool_calls user safety_identifier prompt_cache_key"),
    **OF_OPEN_MODELS,
    "max_output_tokens": "max_tokens",
    **ruled(FieldRule.READ, "input instructions tools tool_choice text reasoning include"),
    **ruled(FieldRule.READ, "previous_response_id store metadata top_logprobs"),
    **ruled(FieldRule.DROPPED, "truncation context_management max_tool_calls service_tier stream_options"),
    **ruled(FieldRule.DROPPED, "prompt_cache_retention prompt_cache_options access_programs background_options"),
    **ruled(FieldRule.REFUSED, "prompt moderation image storage_routing background conversation"),
}
_NAMES = {
    "messages": "input",
    "max_completion_tokens": "max_output_tokens",
    "logprobs": "include",
    "reasoning_effort": "reasoning.effort",
    "response_format": "text.format",
}
_NEVER = {
    "background": "weir could not meter a reply that it does not see. Use `stream`",
    "conversation": "weir keeps none, and the vendor's are open to all its keys. Use `previous_response_id`",
}
"""Not even for the vendor."""


def decode(body: Json, items: list[JsonField]) -> tuple[ChatBuilder, Tools]:
    """`items` are the whole conversation's."""
    for name, why in _NEVER.items():
        if body.get(name):
            raise invalid(name, f"`{name}` is not supported: {why}.", "unsupported_parameter")
    root, builder = JsonField(body), ChatBuilder(body, FIELDS, _NAMES)
    added = [tool for item in items if item["type"].value == "additional_tools" for tool in item["tools"]]
    loaded = [tool for item in items if item["type"].value == "tool_search_output" for tool in item["tools"]]
    tools = Tools([*root["tools"], *added], loaded, builder)
    if root["tool_choice"]:
        tools.choose(root["tool_choice"])
    if instructions := root["instructions"].text(""):
        builder.say(root["instructions"], "system", [instructions])
    for item in items:
        read_item(item, tools, builder)
    _read_options(root, builder)
    return builder, tools


def _read_options(root: JsonField, builder: ChatBuilder) -> None:
    for name in ("user", "safety_identifier", "prompt_cache_key"):
        root[name].text("")
    for name in root["metadata"].object({}):
        root["metadata"][name].text()
    alternatives = root["top_logprobs"].count() if root["top_logprobs"] else 0
    if "message.output_text.logprobs" in [wanted.text() for wanted in root["include"]] or alternatives:
        builder.chat |= {"logprobs": True, "top_logprobs": alternatives}
    root["reasoning"]["summary"].text("")
    if effort := root["reasoning"]["effort"].text(""):
        builder.chat["reasoning_effort"] = effort
    if root["text"]["verbosity"].text("medium") != "medium":
        builder.lose(Repair.FIELD_DROPPED)
    shape = root["text"]["format"]
    match shape["type"].text() if shape else "text":
        case "json_object":
            builder.chat["response_format"] = {"type": "json_object"}
        case "json_schema":
            builder.chat["response_format"] = {"type": "json_schema", "json_schema": _schema(shape)}
        case kind if kind != "text":
            builder.refuse(shape, kind)


def _schema(shape: JsonField) -> Json:
    schema: Json = {"name": shape["name"].text("answer"), "schema": shape["schema"].object()}
    if about := shape["description"].text(""):
        schema["description"] = about
    if shape["strict"].flag(False):
        schema["strict"] = True
    return schema
