"""A JSON `response_format`, for a server that lacks it, or on which it would leave no room for a tool call."""

from normalizers.codec import Json, show
from normalizers.needs import Need, Needs, Quirk
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import with_instruction
from normalizers.request.kinds import ChatRequest, text_of

ENFORCED = Quirk("format_enforced", once=True)
"""The model called no tool and did not keep to the format either, so now the server is to hold it to the format."""

_ANY_OBJECT = {"type": "json_schema", "json_schema": {"name": "response", "schema": {"type": "object"}}}


def fit(request: ChatRequest, needs: Needs, repairs: Repairs) -> ChatRequest:
    if not request.wants_json:
        return request
    given = request.body["response_format"]
    nearest = _nearest(given, needs)
    unsaid = Need.JSON_IN_PROMPT in needs and nearest == {"type": "json_object"} and not _mentions_json(request)
    if (nearest == given and not unsaid) or not repairs.fire(Repair.JSON_MODE):
        return request
    request = _told(request, "Reply")
    return request.changed(response_format=nearest) if nearest else request.changed("response_format")


def _nearest(given: Json, needs: Needs) -> Json | None:
    takes_schema, takes_object = Need.NO_JSON_SCHEMA not in needs, Need.NO_JSON_OBJECT not in needs
    if given["type"] == "json_schema" and not takes_schema:
        return {"type": "json_object"} if takes_object else None
    if given["type"] == "json_object" and not takes_object:
        return _ANY_OBJECT if takes_schema else None
    return given


def beside_tools(request: ChatRequest, needs: Needs, repairs: Repairs) -> ChatRequest:
    """A format's grammar admits no call, so the format is asked for in words."""
    if not request.wants_json or request.tool_mode != "auto" or not request.chosen_tools:
        return request
    if ENFORCED in needs or not repairs.fire(Repair.JSON_MODE):
        return request
    return _told(request, "When you call no tool, reply").changed("response_format")


def _told(request: ChatRequest, opening: str) -> ChatRequest:
    given = request.body["response_format"]
    schema = (given.get("json_schema") or given).get("schema")
    what = "one JSON object."
    if schema:
        what = f"one JSON value, and nothing else, that fits this schema:\n{show(schema)}"
    return request.changed(messages=with_instruction(request.messages, f"{opening} with {what}"))


def _mentions_json(request: ChatRequest) -> bool:
    return any("json" in text_of(message.get("content")).lower() for message in request.messages)
