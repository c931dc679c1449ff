"""Rewrites JSON Schema. Only schema positions are touched: a property may be called `format` or `minimum`."""

from collections.abc import Callable
from typing import Any

from normalizers.codec import Json, show

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_ENFORCED = frozenset(
    {
        *("type", "title", "description", "default", "enum", "const", "anyOf", "allOf", "items"),
        *("properties", "required", "additionalProperties", "$ref", "$defs", "definitions"),
    }
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def rewritten(schema: Any, change: Callable[[Json], Json]) -> Any:
    """`change` is given each schema within `schema`, the innermost first."""
    if isinstance(schema, list):
        return [rewritten(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: rewritten(schema[key], change) for key in _NESTED if key in schema}
    for key in _NAMED:
        if isinstance(schema.get(key), dict):
            inner[key] = {name: rewritten(item, change) for name, item in schema[key].items()}
    return change(schema | inner)


def without_dialect(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key != "$schema"}


def _is_object(schema: Json) -> bool:
    kind = schema.get("type")
    return "properties" in schema or "object" in (kind if isinstance(kind, list) else [kind])


def has_free_keys(schema: Json) -> bool:
    """Whether some object in it is a map, which `closed` would leave empty."""
    found = []

    def note(node: Json) -> Json:
        extra = node.get("additionalProperties")
        found.append(_is_object(node) and extra is not False and (extra is not None or not node.get("properties")))
        return node

    rewritten(schema, note)
    return any(found)


def closed(schema: Json) -> Json:
    """The subset that constrained decoding takes. What it cannot enforce is told to the model in the description."""

    def close(node: Json) -> Json:
        node = {"anyOf" if key == "oneOf" and "anyOf" not in node else key: value for key, value in node.items()}
        kept = {key: value for key, value in node.items() if _is_enforced(key, value)}
        if told := {key: value for key, value in node.items() if key not in kept}:
            kept["description"] = f"{node.get('description') or ''}\n\n{show(told)}".lstrip()
        return kept | {"additionalProperties": False} if _is_object(node) else kept

    result: Json = rewritten(schema, close)
    return result


def _is_enforced(key: str, value: Any) -> bool:
    return key in _ENFORCED or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1))
