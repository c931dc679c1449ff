"""Parts whose arguments are JSON."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from normalizers.codec import Json, show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch
from normalizers.dialects.grammar import Call, Part, Tools

_STRING_BODY = re.compile(r'(?:[^"\\\n]++|\\.|\\\Z)*+')
_BETWEEN_BRACKETS = re.compile(rf'(?:[\s,:0-9.+\-Eaeflnrstu]++|"{_STRING_BODY.pattern}")*+')

_NAME_KEYS = ("name", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters")
_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id", "tool_call_id", "function")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Mismatch  # It could not be written as JSON again.
    return number


_decode = json.JSONDecoder(parse_float=_finite).decode


def read_json(cursor: Cursor, openers: str = "{[") -> Any:
    """Reads one object or list. It gives up at the first character that JSON cannot hold, not at the far end."""
    cursor.skip_space()
    start, depth = cursor.pos, 0
    if not cursor.peek() or cursor.peek() not in openers:
        raise Mismatch
    while True:
        char = cursor.peek()
        if not char or char not in '{}[]"' or depth > MAX_DEPTH:
            raise Mismatch
        cursor.pos += 1
        if char == '"':  # A string that does not close, or not yet.
            cursor.span(_STRING_BODY)
            raise Mismatch
        depth += 1 if char in "{[" else -1
        if not depth:
            break
        cursor.span(_BETWEEN_BRACKETS)
    try:
        return _decode(cursor.text[start : cursor.pos])
    except ValueError:
        raise Mismatch from None


def _decoded(arguments: str) -> Any:
    """Arguments that were written as a string."""
    cursor = Cursor(arguments.strip() or "{}")
    value = read_json(cursor)
    return value if cursor.at_end() else None


def _starts_like_call(cursor: Cursor) -> bool:
    """Decides at the first key, so that a JSON answer is not held back."""
    start = cursor.pos
    cursor.accept("[")
    likely = cursor.accept('{ "') and bool(cursor.take_any(f'{key}"' for key in _KEYS))
    cursor.pos = start
    return likely


class Arguments(Part):
    """The arguments alone, after a name."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        calls[-1].arguments = read_json(cursor, "{")

    def write(self, calls: Sequence[Call]) -> str:
        return show(calls[0].arguments)


@dataclass(frozen=True)
class Object(Part):
    """An object with a name and arguments. A list of them reads as well, and so do the other usual keys."""

    keys: tuple[str, str] = ("name", "arguments")
    marked: bool = True
    """Whether a marker vouches for it. If not, it must have arguments and nothing that a call would not have."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if not self.marked and not _starts_like_call(cursor):
            raise Mismatch
        value = read_json(cursor)
        calls.extend(map(self._call, value if isinstance(value, list) else [value]))

    def _call(self, value: Any) -> Call:
        if not isinstance(value, dict):
            raise Mismatch
        if isinstance(value.get("function"), dict):
            value = {key: item for key, item in value.items() if key != "function"} | value["function"]
        name = next((value[key] for key in _NAME_KEYS if key in value), None)
        given = [value[key] for key in _ARGUMENT_KEYS if key in value]
        plain = all(key in _KEYS for key in value)
        if not isinstance(name, str) or not ((given or plain) if self.marked else (given and plain)):
            raise Mismatch
        arguments = given[0] if given and given[0] is not None else {}
        if isinstance(arguments, str):
            arguments = _decoded(arguments)
        if not isinstance(arguments, dict):
            raise Mismatch
        return Call(name, arguments)

    def spell(self, call: Call) -> Json:
        return dict(zip(self.keys, (call.name, call.arguments), strict=True))

    def write(self, calls: Sequence[Call]) -> str:
        return show(self.spell(calls[0]))


@dataclass(frozen=True)
class ObjectList(Object):
    plural = True
    id_key: str = ""

    def write(self, calls: Sequence[Call]) -> str:
        return show([({self.id_key: str(call.number)} if self.id_key else {}) | self.spell(call) for call in calls])


@dataclass(frozen=True)
class ObjectRun(Object):
    """Objects side by side."""

    plural = True
    separator: str = "\n"

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        super().read(cursor, calls, tools)
        while cursor.sees("{") or (cursor.sees(f"{self.separator} {{") and cursor.accept(self.separator)):
            super().read(cursor, calls, tools)

    def write(self, calls: Sequence[Call]) -> str:
        return self.separator.join(show(self.spell(call)) for call in calls)
