"""Parts whose arguments look like XML. It is not XML: nothing is escaped, and whitespace in a value is data."""

import re
from collections.abc import Container, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from normalizers.codec import show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch
from normalizers.dialects.grammar import Call, Part, Tools
from normalizers.dialects.schemas import Schema, parse_value

_KEY = re.compile(r"""[^<>"'\n]{0,256}""")


def _pattern(phrase: str) -> str:
    return r"\s*+".join(map(re.escape, phrase.split()))


def _read_key(cursor: Cursor) -> str:
    quote = cursor.take_any("\"'")
    key = cursor.span(_KEY).strip()
    if not key or not cursor.take(quote):
        raise Mismatch
    return key


def _schema(calls: list[Call], tools: Tools) -> Schema:
    root = tools.get(calls[-1].name, {})
    return Schema([root], root)


@dataclass(frozen=True)
class Tags(Part):
    """For each argument `before` KEY `after` VALUE `closer`, and then `end`."""

    before: str
    after: str
    closer: str
    end: str
    _: KW_ONLY
    quoted: bool = False
    framed: bool = False
    """A value stands on lines of its own. Those two line breaks are not data, and they let its closer be left out."""
    hint: tuple[str, str, str] | None = None
    """An attribute that says whether the value is a string: its name, its word for yes, and one for no."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        schema, arguments = _schema(calls, tools), calls[-1].arguments
        awaited = schema.keys()
        while not cursor.accept(self.end):
            cursor.expect(self.before)
            key = _read_key(cursor)
            hint = _read_key(cursor) if self.hint and cursor.accept(f"{self.hint[0]}=") else ""
            cursor.expect(self.after)
            awaited.discard(key)
            text = self._read_value(cursor, awaited)
            if self.hint and hint:
                arguments[key] = text if hint == self.hint[1] else parse_value(text)
            else:
                arguments[key] = schema.member(key).convert(text)

    @cached_property
    def _endings(self) -> re.Pattern[str]:
        """A closer counts only where more structure follows it; elsewhere it is data."""
        before, end = _pattern(self.before), _pattern(self.end)
        endings = [rf"(?P<closer>{_pattern(self.closer)})\s*+(?:{before}|{end})"]
        if self.framed:
            endings.append(rf"\n{end}\s*+(?:</tool_call>|(?P<last>\Z))")
            endings.append(rf"\n{before}(?P<key>{_KEY.pattern}){_pattern(self.after)}")
        return re.compile("|".join(endings))

    def _read_value(self, cursor: Cursor, awaited: Container[str]) -> str:
        for match in self._endings.finditer(cursor.text, cursor.pos, cursor.end):
            if match.lastgroup == "key" and match["key"] not in awaited:
                continue
            if match.lastgroup == "last":
                cursor.run_out()
            text, closer = cursor.text[cursor.pos : match.start()], match["closer"] or ""
            cursor.pos = match.start() + len(closer)
            return text.removeprefix("\n").removesuffix("\n" if closer else "") if self.framed else text
        raise cursor.exhausted()

    def write(self, calls: Sequence[Call]) -> str:
        return "".join(self._spell(key, value) for key, value in calls[0].arguments.items()) + self.end

    def _spell(self, key: str, value: Any) -> str:
        head = f'"{key}"' if self.quoted else key
        if self.hint:
            head += f' {self.hint[0]}="{self.hint[1 if isinstance(value, str) else 2]}"'
        text = value if isinstance(value, str) else show(value)
        return self.before + head + self.after + (f"\n{text}\n" if self.framed else text) + self.closer


@dataclass(frozen=True)
class Elements(Part):
    """Nested elements named after the arguments, with `item` for a list's members. `prefix` precedes every tag."""

    prefix: str
    parent: str

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        arguments = self._read_children(cursor, self.parent, _schema(calls, tools), 0)
        if not isinstance(arguments, dict):
            raise Mismatch
        calls[-1].arguments = arguments

    def _read_children(self, cursor: Cursor, parent: str, schema: Schema, depth: int) -> Any:
        types, children = schema.types(), []
        listed = depth > 0 and ("array" in types or ("object" not in types and cursor.sees(f"{self.prefix}<item>")))
        while not cursor.accept(f"{self.prefix}</{parent}>"):
            cursor.expect(f"{self.prefix}<")
            key = _read_key(cursor)
            if key.startswith("/") or not cursor.take(">") or depth > MAX_DEPTH:
                raise Mismatch
            children.append(
                (key, self._read_element(cursor, key, schema.item() if listed else schema.member(key), depth))
            )
        return [value for _, value in children] if listed else dict(children)

    def _read_element(self, cursor: Cursor, key: str, schema: Schema, depth: int) -> Any:
        closer = f"{self.prefix}</{key}>"
        if cursor.sees(self.prefix) and (not cursor.sees(closer) or schema.types() & {"array", "object"}):
            return self._read_children(cursor, key, schema, depth + 1)
        return schema.convert(cursor.until(closer))

    def write(self, calls: Sequence[Call]) -> str:
        return f"{self._spell(calls[0].arguments)}{self.prefix}</{self.parent}>"

    def _spell(self, value: Any) -> str:
        if not isinstance(value, dict | list):
            return value if isinstance(value, str) else show(value)
        children = value.items() if isinstance(value, dict) else [("item", item) for item in value]
        return "".join(f"{self.prefix}<{key}>{self._spell(item)}{self.prefix}</{key}>" for key, item in children)
