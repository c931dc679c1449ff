"""Schemas that OpenAI's validator refuses, though they are valid. They are changed only after a refusal."""

from adapters.lookup import dig
from adapters.refusals import Refusal
from normalizers.codec import Json
from normalizers.needs import Needs, Quirk
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest
from normalizers.request.schemas import is_object, nodes, optional_properties, rewritten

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


def _can_be_closed(schema: Json) -> bool:
    """Strict mode has no optional property and no map. To force either into it would change what the schema means."""
    return not any(optional_properties(node) or _is_map(node) for node in nodes(schema) if is_object(node))


def _is_map(node: Json) -> bool:
    extra = node.get("additionalProperties")
    return extra is not False and (extra is not None or node.get("properties") is None)


def _closed(node: Json) -> Json:
    if not is_object(node):
        return node
    return {"required": []} | node | {"additionalProperties": False}


def _with_properties(node: Json) -> Json:
    if not is_object(node):
        return node
    return {"properties": {}} | node
