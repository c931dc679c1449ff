"""Rewrites JSON Schema. Only schema positions are touched: a property may be called `format` or `minimum`."""

from graphlib import CycleError, TopologicalSorter
from typing import Any

from adapters.lookup import dig, list_at, text_at
from normalizers.codec import Json, show
from normalizers.request.schemas import rewritten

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


def _is_object(schema: Json) -> bool:
    kind = schema.get("type")
    return "properties" in schema or "object" in (kind if isinstance(kind, list) else [kind])


def _nodes(schema: Any) -> list[Json]:
    found: list[Json] = []

    def note(node: Json) -> Json:
        found.append(node)
        return node

    rewritten(schema, note)
    return found


def _fields(node: Any, key: str = "properties") -> Json:
    return found if isinstance(found := dig(node, key), dict) else {}


def _is_open(node: Json) -> bool:
    """A map, which `closed` would leave empty; any value at all; or objects that exclude each other once closed."""
    extra = node.get("additionalProperties")
    is_map = _is_object(node) and extra is not False and (extra is not None or not node.get("properties"))
    return is_map or _TYPED.isdisjoint(node) or len(list_at(node, "allOf")) > 1


def _definitions(schema: Json) -> Json:
    return {f"#/{key}/{name}": item for key in ("$defs", "definitions") for name, item in _fields(schema, key).items()}


def _is_recursive(schema: Json) -> bool:
    parts = {"#": schema} | _definitions(schema)
    uses = {place: {text_at(node, "$ref") for node in _nodes(part)} for place, part in parts.items()}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return True
    return False


def can_be_enforced(schemas: list[Json]) -> bool:
    """Whether constrained decoding takes them, once `closed`. Its limits are on all of a request's together."""
    nodes = [node for schema in schemas for node in _nodes(schema)]
    optional = sum(name not in list_at(node, "required") for node in nodes for name in _fields(node))
    unions = sum("anyOf" in node or "oneOf" in node or isinstance(node.get("type"), list) for node in nodes)
    small = optional <= _MOST_OPTIONAL and unions <= _MOST_UNIONS
    return small and not any(map(_is_open, nodes)) and not any(map(_is_recursive, schemas))


def _telling(node: Json, told: Json) -> str:
    return f"{node.get('description') or ''}\n\n{show(told)}".lstrip()


def _any_of(forms: list[Any]) -> Any:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def with_plain_root(schema: Json) -> Json:
    """A tool's schema may not begin with a union. The root gets its members' properties, and the rest as words."""
    if not (told := {key: schema[key] for key in _COMBINED if key in schema}):
        return schema
    known, forms = _definitions(schema), dict[str, dict[str, Any]]()
    for member in (member for key in told for member in list_at(schema, key)):
        for name, form in _fields(known.get(text_at(member, "$ref"), member)).items():
            forms.setdefault(name, {})[show(form)] = form
    lifted = {name: _any_of(list(each.values())) for name, each in forms.items()}
    kept = {key: value for key, value in schema.items() if key not in told}
    return kept | {"properties": lifted | _fields(schema), "description": _telling(schema, told)}


def closed(schema: Json) -> Json:
    """The subset that constrained decoding takes. What it cannot enforce is told to the model in the description."""

    def close(node: Json) -> Json:
        node = {"anyOf" if key == "oneOf" and "anyOf" not in node else key: value for key, value in node.items()}
        kept = {key: value for key, value in node.items() if _is_enforced(key, value)}
        if told := {key: value for key, value in node.items() if key not in kept}:
            kept["description"] = _telling(node, told)
        return kept | {"additionalProperties": False} if _is_object(node) else kept

    result: Json = rewritten(schema, close)
    return result


def _is_enforced(key: str, value: Any) -> bool:
    return key in _ENFORCED or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1))
