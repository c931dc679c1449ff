"""The types that a tool's schema declares."""

from collections import deque
from collections.abc import KeysView
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Self

from normalizers.codec import Json

_MOST_CONTAINERS, _MOST_KEYS = 16, 128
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


def _type_of(value: Any) -> str:
    return _TYPES.get(type(value), "number")


def _types_in(node: Json) -> list[str]:
    """Those that it names, and those that its other keywords imply."""
    named = node.get("type")
    types = [named] if isinstance(named, str) else [name for name in _listed(named) if isinstance(name, str)]
    examples = [node["const"]] if "const" in node else _listed(node.get("enum"))
    types += map(_type_of, examples)
    if "properties" in node:
        types.append("object")
    if "items" in node:
        types.append("array")
    return types


@dataclass(frozen=True)
class Schema:
    """One place in a schema. Clients write them, so any node may be malformed, and references may form a cycle."""

    nodes: list[Any]
    root: Json
    _members: dict[str, "Schema"] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, root: Json) -> Self:
        return cls([root], root)

    @cached_property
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

    @cached_property
    def _properties(self) -> list[Json]:
        return [node["properties"] for node in self._alternatives if isinstance(node.get("properties"), dict)]

    @cached_property
    def keys(self) -> KeysView[str]:
        return dict.fromkeys(key for properties in self._properties for key in properties).keys()

    @cached_property
    def required(self) -> set[str]:
        return {key for node in self._alternatives for key in _listed(node.get("required")) if isinstance(key, str)}

    def member(self, key: str) -> "Schema":
        """Each is worked out once, since a reply may hold a key any number of times."""
        if not self._alternatives:
            return self
        if key not in self.keys:
            return self._undeclared_member
        if key not in self._members:
            declared = [properties[key] for properties in self._properties if key in properties]
            self._members[key] = Schema(declared, self.root)
        return self._members[key]

    @cached_property
    def _undeclared_member(self) -> "Schema":
        return Schema([node.get("additionalProperties") for node in self._alternatives], self.root)

    @cached_property
    def item(self) -> "Schema":
        if not self._alternatives:
            return self
        return Schema([node.get("items") for node in self._alternatives], self.root)

    @cached_property
    def types(self) -> set[str]:
        return {name for node in self._alternatives for name in _types_in(node)}

    def admits(self, value: Any) -> bool:
        """Whether `value` has a declared type. With none declared, any will do."""
        kind = _type_of(value)
        if kind == "integer" and "number" in self.types:
            return True
        return not self.types or kind in self.types

    @property
    def wants_container(self) -> bool:
        """A list or an object is declared, and a string is not."""
        return "string" not in self.types and not self.types.isdisjoint(("array", "object"))

    def container_keys(self) -> set[str]:
        """The keys, here and below, that want a list or an object. Of a large schema, the outermost."""
        keys: set[str] = set()
        waiting = deque([self])
        for _ in range(_MOST_CONTAINERS):
            if not waiting:
                break
            schema = waiting.popleft()
            members = {key: schema.member(key) for key in islice(schema.keys, _MOST_KEYS)}
            containers = {key: member for key, member in members.items() if member.wants_container}
            keys.update(containers)
            waiting += containers.values()
            if "array" in schema.types:
                waiting.append(schema.item)
        return keys


ANY = Schema([], {})
