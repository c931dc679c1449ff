"""Tools' schemas for Ollama, which keeps seven keywords of a property and drops the others in silence."""

from normalizers.codec import Json
from normalizers.needs import Quirk
from normalizers.repairs import Repairs
from normalizers.request import schemas
from normalizers.request.admit import AnyRequest

SINGLE_TYPES = Quirk("single_types")
"""Older versions refuse a list of types."""

_KEPT = frozenset({"type", "description", "enum", "anyOf", "items", "properties", "required"})
# Their loss tells the model nothing less, and nearly every generated schema has one.
_HARMLESS = frozenset({"title", "$schema", "additionalProperties"})


def fit_tools(request: AnyRequest, repairs: Repairs) -> AnyRequest:
    def fit(schema: Json) -> Json:
        schema = schemas.rewritten(schema, schemas.with_objects_for_booleans)
        schema = schemas.without(schema, lambda key: key not in _KEPT and key not in _HARMLESS)
        if SINGLE_TYPES in request.needs:
            schema = schemas.rewritten(schema, _with_one_type)
        return _with_one_type(schema)  # Every version refuses a list at the root.

    return schemas.with_tool_schemas(request, fit, repairs)


def _with_one_type(node: Json) -> Json:
    kinds = node.get("type")
    if not isinstance(kinds, list):
        return node
    first = next((kind for kind in kinds if kind != "null"), "null")
    return schemas.described(node, ["type"]) | {"type": first}
