"""Closes a schema's objects, because a small model that may add keys invents them.

An object stays open if another schema describes the same value, since each would forbid the other's keys.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

DEFINITIONS = ("$defs", "definitions")
NAMED_CHILDREN = ("properties", "patternProperties")
OTHER_CHILDREN = ("items", "prefixItems", "additionalItems", "additionalProperties", "allOf", "anyOf", "oneOf")
ABOUT_OTHER_KEYS = frozenset({"additionalProperties", "unevaluatedProperties", "propertyNames", "minProperties"})
ABOUT_CONTENTS = ABOUT_OTHER_KEYS | {"properties", "required", "items", "prefixItems", "const", "enum"}


def close_objects(root: Schema) -> None:
    """Forbids, in place, other keys in each object that lists `properties` and says nothing of others."""
    schemas = list(_walk(root))
    pending, shared = [schema for schema in schemas if _combines(schema)], set[int]()
    while pending:
        schema = pending.pop()
        if id(schema) in shared:
            continue
        shared.add(id(schema))
        pending += _children(schema, NAMED_CHILDREN)
        if "$ref" in schema:
            target = _resolve(root, schema["$ref"])
            if target is None:
                return  # Any object might be the one that is extended.
            pending.append(target)
    for schema in schemas:
        if id(schema) not in shared and _lists_its_keys(schema):
            schema["additionalProperties"] = False


def _walk(schema: Schema) -> Iterator[Schema]:
    yield schema
    for child in _children(schema, (*NAMED_CHILDREN, *DEFINITIONS)):
        yield from _walk(child)


def _children(schema: Schema, named: tuple[str, ...]) -> list[Schema]:
    found = [child for key in named if isinstance(schema.get(key), dict) for child in schema[key].values()]
    for value in map(schema.get, OTHER_CHILDREN):
        found += value if isinstance(value, list) else [value]
    return [child for child in found if isinstance(child, dict)]


def _combines(schema: Schema) -> bool:
    """Whether a value has to satisfy several descriptions of its contents at once."""
    parts = sum(key in schema for key in ("$ref", "anyOf", "oneOf")) + (not ABOUT_CONTENTS.isdisjoint(schema))
    if isinstance(schema.get("allOf"), list):
        parts += len(schema["allOf"])
    return parts > 1 or "patternProperties" in schema


def _lists_its_keys(schema: Schema) -> bool:
    listed, required = schema.get("properties"), schema.get("required", [])
    if not (listed and isinstance(listed, dict) and isinstance(required, list) and ABOUT_OTHER_KEYS.isdisjoint(schema)):
        return False
    return all(isinstance(key, str) and key in listed for key in required)


def _resolve(root: Schema, reference: object) -> Schema | None:
    """The schema that a JSON pointer names. None for any other kind of reference."""
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        try:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None
    return target if isinstance(target, dict) else None
