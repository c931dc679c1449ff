"""Fits the JSON schemas of tools and formats to a server that takes only some keywords.

No property is lost: a keyword becomes its nearest equivalent, or else moves into the description. Only schema
positions are touched, since a property may be called `pattern`, and a default is data.
"""

from collections.abc import Callable, Collection
from typing import Any

from normalizers.codec import Json, dumps, show
from normalizers.needs import Needs, Quirk, values_of
from normalizers.repairs import Repair, Repairs
from normalizers.request.admit import AnyRequest

Change = Callable[[Json], Json]

CONSTRAINTS = frozenset(
    {
        *("pattern", "format", "minLength", "maxLength", "contentEncoding", "contentMediaType"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        *("minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
        *("minProperties", "maxProperties", "propertyNames", "patternProperties", "unevaluatedProperties"),
        *("dependencies", "dependentRequired", "dependentSchemas", "not", "if", "then", "else"),
    }
)
"""Keywords that only narrow the values of a shape."""
_DEFINITIONS = ("$defs", "definitions")
_SILENT = frozenset({"$schema", "$id", "$comment", "title", *_DEFINITIONS})  # They tell a model nothing.
REMOVABLE = CONSTRAINTS | _SILENT | {
    *("$ref", "const", "oneOf", "allOf", "prefixItems", "additionalProperties"),
    *("default", "examples", "deprecated", "readOnly", "writeOnly", "discriminator", "nullable"),
}  # fmt: skip

_NAMED = ("properties", "patternProperties", *_DEFINITIONS)
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_REFUSED = "refused_keywords"
_DEEPEST = 24
_MOST_GROWTH = 20
_MOST_ADDED_BYTES = 1 << 18


def refused(keywords: Collection[str], once: bool = False) -> Quirk:
    """The need to do without these keywords."""
    return Quirk(_REFUSED, " ".join(sorted(keywords)), once)


def fit(request: AnyRequest, needs: Needs, repairs: Repairs) -> AnyRequest:
    keywords = set(" ".join(values_of(_REFUSED, needs)).split())
    if not keywords:
        return request
    return with_schemas(request, lambda schema: without(schema, keywords.__contains__), repairs)


def with_schemas(request: AnyRequest, change: Change, repairs: Repairs) -> AnyRequest:
    """`change` is given the whole schema of each tool, and of the format."""
    return with_format_schema(with_tool_schemas(request, change, repairs), change, repairs)


def would_change(request: AnyRequest, change: Change) -> bool:
    return with_schemas(request, change, Repairs({})) is not request


def with_tool_schemas(request: AnyRequest, change: Change, repairs: Repairs) -> AnyRequest:
    given = request.body.get("tools")
    if not isinstance(given, list):
        return request
    tools = [_changed_at(tool, "function", "parameters", change) for tool in given]
    if tools != given and repairs.fire(Repair.TOOL_SCHEMA):
        return request.changed(tools=tools)
    return request


def with_format_schema(request: AnyRequest, change: Change, repairs: Repairs) -> AnyRequest:
    given = request.body.get("response_format")
    fitted = _changed_at(given, "json_schema", "schema", change)
    if fitted != given and repairs.fire(Repair.FORMAT_SCHEMA):
        return request.changed(response_format=fitted)
    return request


def _changed_at(holder: Any, outer: str, inner: str, change: Change) -> Any:
    if not isinstance(holder, dict):
        return holder
    details = holder.get(outer)
    if not isinstance(details, dict) or not isinstance(details.get(inner), dict):
        return holder
    return holder | {outer: details | {inner: change(details[inner])}}


def with_members(node: Json, change: Callable[[Any], Any]) -> Json:
    """`change` is given each schema directly within `node`. That may be `true`, `false` or nonsense."""
    members: Json = {}
    for key in _NESTED:
        if isinstance(node.get(key), list):
            members[key] = [change(member) for member in node[key]]
        elif key in node:
            members[key] = change(node[key])
    for key in _NAMED:
        if isinstance(node.get(key), dict):
            members[key] = {name: change(member) for name, member in node[key].items()}
    return node | members


def rewritten(schema: Any, change: Change) -> Any:
    """`change` is given each schema within `schema`, the innermost first."""
    if not isinstance(schema, dict):
        return schema
    return change(with_members(schema, lambda member: rewritten(member, change)))


def rewritten_from_root(schema: Any, change: Change) -> Any:
    """The outermost first, for a `change` that quotes schemas as text: each quoting of a quote doubles its escapes."""
    if not isinstance(schema, dict):
        return schema
    return with_members(change(schema), lambda member: rewritten_from_root(member, change))


def nodes(schema: Any) -> list[Json]:
    """Each schema within `schema`, and itself."""
    found: list[Json] = []

    def note(node: Json) -> Json:
        found.append(node)
        return node

    rewritten(schema, note)
    return found


def is_object(node: Json) -> bool:
    kind = node.get("type")
    return "properties" in node or kind == "object" or (isinstance(kind, list) and "object" in kind)


def optional_properties(node: Json) -> set[str]:
    properties, required = node.get("properties"), node.get("required")
    if not isinstance(properties, dict):
        return set()
    if not isinstance(required, list):
        return set(properties)
    return properties.keys() - {name for name in required if isinstance(name, str)}


def description_with(node: Json, keywords: Json) -> str:
    """The description of `node`, and these keywords after it."""
    return f"{node.get('description') or ''}\n\n{show(keywords)}".lstrip()


def described(node: Json, keywords: Collection[str]) -> Json:
    """`node` with those of its keywords told in its description."""
    kept = {key: value for key, value in node.items() if key not in keywords}
    told = {key: value for key, value in node.items() if key in keywords and key not in _SILENT}
    if told:
        kept["description"] = description_with(node, told)
    return kept


def without(schema: Json, is_refused: Callable[[str], bool]) -> Json:
    if any(map(is_refused, ("$ref", *_DEFINITIONS))) or (is_refused("allOf") and _joins_references(schema)):
        schema = inlined(schema)
    schema = rewritten(schema, lambda node: _with_equivalents(node, is_refused))
    result: Json = rewritten_from_root(schema, lambda node: described(node, set(filter(is_refused, node))))
    return result


def _joins_references(schema: Json) -> bool:
    """Whether an `allOf` has a part whose properties stand elsewhere."""
    lists = [node["allOf"] for node in nodes(schema) if isinstance(node.get("allOf"), list)]
    return any(isinstance(part, dict) and "$ref" in part for parts in lists for part in parts)


def _with_equivalents(node: Json, is_refused: Callable[[str], bool]) -> Json:
    node = node.copy()
    parts = node.get("allOf")
    if is_refused("allOf") and isinstance(parts, list) and all(isinstance(part, dict) for part in parts):
        del node["allOf"]
        node = _joined([*parts, node])
    if "const" in node and is_refused("const"):
        node["enum"] = [node.pop("const")]
    if "oneOf" in node and "anyOf" not in node and is_refused("oneOf"):
        node["anyOf"] = node.pop("oneOf")
    return node


def _joined(parts: list[Json]) -> Json:
    """One schema with the properties of all."""
    whole: Json = {}
    properties: Json = {}
    required: dict[str, None] = {}
    for part in parts:
        whole |= part
        if isinstance(part.get("properties"), dict):
            properties |= part["properties"]
            whole["properties"] = properties
        if isinstance(part.get("required"), list):
            required |= dict.fromkeys(name for name in part["required"] if isinstance(name, str))
    if required:
        whole["required"] = list(required)
    return whole


def with_objects_for_booleans(node: Json) -> Json:
    """`true` is the schema of any value, like `{}`. As `additionalProperties`, every server knows it."""
    spelled = with_members(node, lambda member: {} if member is True else member)
    if "additionalProperties" in node:
        spelled["additionalProperties"] = node["additionalProperties"]
    return spelled


def inlined(schema: Json) -> Json:
    """Each reference gives way to what it points at, unless that contains itself or the schema would grow too much."""
    inliner = _Inliner(schema)
    whole: Json = inliner.expand({key: value for key, value in schema.items() if key not in _DEFINITIONS}, ("#",), 0)
    if inliner.left_some:
        return whole | {key: schema[key] for key in _DEFINITIONS if key in schema}
    return whole


class _Inliner:
    """Replaces the references of one schema, within bounds on the result's depth and size."""

    def __init__(self, root: Json) -> None:
        self.left_some = False
        self._root = root
        size = len(dumps(root))
        self._room = min(_MOST_GROWTH * size, size + _MOST_ADDED_BYTES)

    def expand(self, node: Any, within: tuple[str, ...], depth: int) -> Any:
        if not isinstance(node, dict):
            return node
        reference = node.get("$ref")
        if isinstance(reference, str):
            may_expand = reference not in within and depth <= _DEEPEST
            target = self._take(reference) if may_expand else None
            if target is not None:
                beside = {key: value for key, value in node.items() if key != "$ref"}
                return self.expand(target | beside, (*within, reference), depth + 1)
            self.left_some = True
        return with_members(node, lambda member: self.expand(member, within, depth + 1))

    def _take(self, reference: str) -> Json | None:
        if self._room <= 0 or not reference.startswith("#/"):
            return None
        target: Any = self._root
        for step in reference.split("/")[1:]:
            if not isinstance(target, dict):
                return None
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
        if not isinstance(target, dict):
            return None
        self._room -= len(dumps(target))
        return target
