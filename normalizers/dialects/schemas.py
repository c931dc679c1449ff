"""The types that a tool's schema declares, for dialects that write every value as bare text."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from normalizers.codec import Json
from normalizers.dialects.cursor import Cursor, Mismatch
from normalizers.dialects.literals import PYTHON
from normalizers.dialects.objects import read_json

_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def parse_value(text: str) -> Any:
    """The JSON value or Python literal that `text` spells; failing that, the text."""
    for read in (read_json, PYTHON.value):
        cursor = Cursor(text)
        with suppress(Mismatch):
            value = read(cursor)
            if cursor.at_end():
                return value
    return text


@dataclass(frozen=True)
class Schema:
    """Clients write schemas, so any node may be malformed, and references may form a cycle."""

    nodes: list[Any]
    root: Json

    def _alternatives(self) -> list[Json]:
        found: dict[int, Json] = {}
        waiting = list(self.nodes)
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                waiting.append(self._follow(node.get("$ref")))
                waiting += [branch for key in ("anyOf", "oneOf", "allOf") for branch in _listed(node.get(key))]
        return list(found.values())

    def _follow(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        node: Any = self.root
        for step in reference.split("/")[1:]:
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node

    def _properties(self) -> list[Json]:
        return [node["properties"] for node in self._alternatives() if isinstance(node.get("properties"), dict)]

    def keys(self) -> set[str]:
        return {key for properties in self._properties() for key in properties}

    def member(self, key: str) -> "Schema":
        declared = [properties[key] for properties in self._properties() if key in properties]
        return Schema(declared or [node.get("additionalProperties") for node in self._alternatives()], self.root)

    def item(self) -> "Schema":
        return Schema([node.get("items") for node in self._alternatives()], self.root)

    def types(self) -> set[str]:
        types: set[str] = set()
        for node in self._alternatives():
            types.update(name for name in _listed(node.get("type")) or [node.get("type")] if isinstance(name, str))
            examples = [node["const"]] if "const" in node else _listed(node.get("enum"))
            types.update(_TYPES.get(type(value), "number") for value in examples)
            types.update(kind for key, kind in (("properties", "object"), ("items", "array")) if key in node)
        return types

    def convert(self, text: str) -> Any:
        """Gives `text` a declared type. What may be a string, or fits no declared type, stays as it is."""
        types = self.types()
        if "string" in types or not types:
            return None if "null" in types and text == "null" else text
        value = parse_value(text)
        if isinstance(value, float) and value.is_integer() and "number" not in types:
            value = int(value)
        kind = _TYPES[type(value)]
        return value if kind in types or (kind == "integer" and "number" in types) else text
