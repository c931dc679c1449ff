"""Rewrites JSON Schema. Only schema positions are touched: a property may be called `format` or `minimum`."""

from graphlib import CycleError, TopologicalSorter
from typing import Any

from adapters.lookup import dig, list_at, text_at
from normalizers.codec import Json, show
from normalizers.request.schemas import (
    described,
    description_with,
    is_object,
    nodes,
    optional_properties,
    rewritten_from_root,
)

_ENFORCED = frozenset(
    {
        *("type", "title", "description", "default", "enum", "const", "anyOf", "allOf", "items"),
        *("properties", "required", "additionalProperties", "$ref", "$defs", "definitions"),
    }
)
_COMBINED = ("anyOf", "oneOf", "allOf")
_TYPED = frozenset({"type", "enum", "const", "$ref", *_COMBINED})
_MOST_OPTIONAL, _MOST_UNIONS = 24, 16
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def without_dialect(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key != "$schema"}


def _fields(node: Any, key: str = "properties") -> Json:
    found = dig(node, key)
    return found if isinstance(found, dict) else {}


def _is_open(node: Json) -> bool:
    """A map, which `closed` would leave empty; any value at all; or objects that exclude each other once closed."""
    extra = node.get("additionalProperties")
    is_map = is_object(node) and extra is not False and (extra is not None or not node.get("properties"))
    return is_map or _TYPED.isdisjoint(node) or len(list_at(node, "allOf")) > 1


def _definitions(schema: Json) -> Json:
    return {f"#/{key}/{name}": item for key in ("$defs", "definitions") for name, item in _fields(schema, key).items()}


def _is_recursive(schema: Json) -> bool:
    parts = {"#": schema} | _definitions(schema)
    uses = {place: {text_at(node, "$ref") for node in nodes(part)} for place, part in parts.items()}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return True
    return False


def can_be_enforced(schemas: list[Json]) -> bool:
    """Whether constrained decoding takes them, once `closed`. Its limits are on all of a request's together."""
    parts = [node for schema in schemas for node in nodes(schema)]
    optional = sum(len(optional_properties(node)) for node in parts)
    unions = sum("anyOf" in node or "oneOf" in node or isinstance(node.get("type"), list) for node in parts)
    small = optional <= _MOST_OPTIONAL and unions <= _MOST_UNIONS
    return small and not any(map(_is_open, parts)) and not any(map(_is_recursive, schemas))


def _any_of(forms: list[Any]) -> Any:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def with_plain_root(schema: Json) -> Json:
    """A tool's schema may not begin with a union. The root gets its members' properties, and the rest as words."""
    told = {key: schema[key] for key in _COMBINED if key in schema}
    if not told:
        return schema
    unread = _definitions(schema)  # Each is read once, however many members refer to it.
    forms: dict[str, dict[str, Any]] = {}
    for member in (member for key in told for member in list_at(schema, key)):
        for name, form in _fields(unread.pop(text_at(member, "$ref"), member)).items():
            forms.setdefault(name, {})[show(form)] = form
    lifted = {name: _any_of(list(each.values())) for name, each in forms.items()}
    kept = {key: value for key, value in schema.items() if key not in told}
    return kept | {"properties": lifted | _fields(schema), "description": description_with(schema, told)}


def closed(schema: Json) -> Json:
    """The subset that constrained decoding takes. What it cannot enforce is told to the model in the description."""

    def close(node: Json) -> Json:
        node = node.copy()
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        kept = described(node, {key for key, value in node.items() if not _is_enforced(key, value)})
        if is_object(node):
            kept["additionalProperties"] = False
        return kept

    result: Json = rewritten_from_root(schema, close)
    return result


def _is_enforced(key: str, value: Any) -> bool:
    return key in _ENFORCED or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1))
