"""Schemas that OpenAI's validator refuses, though they are valid. They are changed only after a refusal."""

from adapters.lookup import dig, list_at
from adapters.refusals import Refusal
from normalizers.codec import Json
from normalizers.needs import Needs, Quirk
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest
from normalizers.request.schemas import rewritten

_CLOSED = Quirk("closed_objects", once=True)
_LENIENT = Quirk("not_strict", once=True)
_PROPERTIES = Quirk("object_properties", once=True)
REFUSALS = (
    Refusal(r"Invalid schema.*object schema missing properties", _PROPERTIES),
    Refusal(r"Invalid schema.*'additionalProperties' is required to be supplied", _CLOSED),
    Refusal(r"Invalid schema.*'required' is required to be supplied", _LENIENT),
)


def fit_schemas(request: ChatRequest, repairs: Repairs) -> ChatRequest:
    if request.needs.isdisjoint((_CLOSED, _LENIENT, _PROPERTIES)):
        return request
    fields: Json = {}
    if request.tools:
        fields["tools"] = [_fit(tool, "function", "parameters", request.needs) for tool in request.tools]
    if shape := request.body.get("response_format"):
        fields["response_format"] = _fit(shape, "json_schema", "schema", request.needs)
    fitted = request.changed(**fields)
    return fitted if fitted != request and repairs.fire(Repair.TOOL_SCHEMA) else request


def _fit(holder: Json, kind: str, name: str, needs: Needs) -> Json:
    """A tool or a format, whose schema is at `holder[kind][name]`."""
    schema = dig(holder, kind, name)
    if not isinstance(schema, dict):
        return holder
    details = dict(holder[kind])
    if details.get("strict") and not needs.isdisjoint((_CLOSED, _LENIENT)):
        if _can_be_closed(schema):
            schema = rewritten(schema, _closed)
        else:
            details["strict"] = False
    if _PROPERTIES in needs:
        schema = rewritten(schema, _with_properties)
    return holder | {kind: details | {name: schema}}


def _is_object(node: Json) -> bool:
    return "properties" in node or node.get("type") == "object" or "object" in list_at(node, "type")


def _can_be_closed(schema: Json) -> bool:
    """Strict mode has no optional property and no map. To force either into it would change what the schema means."""
    misfits = []

    def check(node: Json) -> Json:
        properties, extra = node.get("properties"), node.get("additionalProperties")
        names = list(properties) if isinstance(properties, dict) else []
        has_optional = any(name not in list_at(node, "required") for name in names)
        is_map = extra is not False and (extra is not None or properties is None)
        if _is_object(node) and (has_optional or is_map):
            misfits.append(node)
        return node

    rewritten(schema, check)
    return not misfits


def _closed(node: Json) -> Json:
    return {"required": []} | node | {"additionalProperties": False} if _is_object(node) else node


def _with_properties(node: Json) -> Json:
    return {"properties": {}} | node if _is_object(node) else node
