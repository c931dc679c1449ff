"""Arguments as nested XML elements that are named after their keys. Nothing in them is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from normalizers.codec import show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch
from normalizers.dialects.grammar import Call, Part, Tools, schema_for, unwrap
from normalizers.dialects.schemas import Schema
from normalizers.dialects.tags import TAG_NAME, read_word
from normalizers.dialects.values import convert


@dataclass(frozen=True)
class Elements(Part):
    """The children of the element `parent`, with `item` for a list's members. `prefix` precedes every tag."""

    prefix: str
    parent: str

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        schema = schema_for(calls[-1], tools)
        calls[-1].arguments = self._read_children(cursor, self.parent, schema, 0)
        unwrap(calls[-1], schema)

    def _read_children(self, cursor: Cursor, parent: str, schema: Schema, depth: int) -> Any:
        is_list = depth > 0 and self._holds_list(cursor, schema)
        children = []
        while not cursor.accept(f"{self.prefix}</{parent}>"):
            cursor.expect(f"{self.prefix}<")
            key = read_word(cursor, TAG_NAME)
            if key.startswith("/") or not cursor.take(">") or depth > MAX_DEPTH:
                raise Mismatch
            member = schema.item if is_list else schema.member(key)
            if self._has_children(cursor, key, member):
                value = self._read_children(cursor, key, member, depth + 1)
            else:
                value = convert(cursor.until(f"{self.prefix}</{key}>"), member)
            children.append((key, value))
        return [value for _, value in children] if is_list else dict(children)

    def _holds_list(self, cursor: Cursor, schema: Schema) -> bool:
        if "array" in schema.types:
            return True
        return "object" not in schema.types and cursor.sees(f"{self.prefix}<item>")

    def _has_children(self, cursor: Cursor, key: str, schema: Schema) -> bool:
        if not self.prefix:  # Then a tag may as well be part of a string.
            return schema.wants_container and cursor.sees("<")
        if cursor.sees(f"{self.prefix}</{key}>"):  # It is empty.
            return "array" in schema.types or "object" in schema.types
        return cursor.sees(self.prefix)

    def write(self, calls: Sequence[Call]) -> str:
        return f"{self._spell(calls[0].arguments)}{self.prefix}</{self.parent}>"

    def _spell(self, value: Any) -> str:
        if isinstance(value, dict):
            return "".join(self._spell_element(key, member) for key, member in value.items())
        if isinstance(value, list):
            return "".join(self._spell_element("item", item) for item in value)
        return value if isinstance(value, str) else show(value)

    def _spell_element(self, key: str, value: Any) -> str:
        return f"{self.prefix}<{key}>{self._spell(value)}{self.prefix}</{key}>"
