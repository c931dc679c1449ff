"""Parts whose arguments are JSON."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from normalizers.codec import Json, show
from normalizers.dialects.cursor import Cursor, Mismatch, Undecided
from normalizers.dialects.grammar import Call, Part, Tools
from normalizers.dialects.values import PYTHON, read_json

_NAME_KEYS = ("name", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters")
_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id", "tool_call_id", "function")


def _read(cursor: Cursor, openers: str, draft: Callable[[Any], None]) -> Any:
    """Reads an object or a list. If it is not whole, `draft` may be shown as much as there is."""
    start = cursor.pos
    if cursor.lenient and (cursor.sees("{ '") or cursor.sees("[ { '")):
        return PYTHON.value(cursor)
    try:
        return read_json(cursor, openers)
    except (Mismatch, Undecided) as stop:
        if cursor.drafting:
            end = cursor.end if isinstance(stop, Undecided) else cursor.pos
            with suppress(Mismatch):  # A draft decides nothing.
                draft(_begun(cursor.text[start:end]))
        raise


def _begun(text: str) -> Any:
    """The value that `text` begins to spell, up to its first mistake."""
    value = _parse_start(text)
    if value is not None:
        return value
    try:
        json.loads(text)
    except json.JSONDecodeError as mistake:
        return _parse_start(text[: mistake.pos])
    except ValueError:  # A number is too long.
        pass
    return None


def _parse_start(text: str) -> Any:
    from pydantic_core import from_json

    try:
        return from_json(text.encode(), allow_partial="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return None


def _as_arguments(value: Any) -> Json:
    """They may be null, or be encoded once more."""
    if isinstance(value, str):
        cursor = Cursor(value.strip() or "{}")
        value = read_json(cursor)
        if not cursor.at_end():
            raise Mismatch
    if not isinstance(value, dict | None):
        raise Mismatch
    return value or {}


def _entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _call_named_by_key(value: Json) -> Call:
    if len(value) != 1:
        raise Mismatch
    [(name, arguments)] = value.items()
    return Call(name, _as_arguments(arguments))


@dataclass(frozen=True)
class Arguments(Part):
    """The arguments alone, after a name."""

    quoted: bool = False
    """The object may stand inside a string."""
    python: bool = False
    """It may be a dict in Python's syntax."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        def draft(value: Any) -> None:
            calls[-1].arguments = value if isinstance(value, dict) else {}

        is_literal = (self.quoted and cursor.sees('"')) or (self.python and cursor.sees("{"))
        value = PYTHON.value(cursor) if is_literal else _read(cursor, "{", draft)
        calls[-1].arguments = _as_arguments(value)

    def write(self, calls: Sequence[Call]) -> str:
        text = show(calls[0].arguments)
        return show(text) if self.quoted else text


@dataclass(frozen=True)
class Object(Part):
    """An object with a name and arguments. A list of them reads as well, and so do the other usual keys."""

    keys: tuple[str, str] | None = ("name", "arguments")
    """Those of the name and of the arguments. With none, the name is the object's only key."""
    marked: bool = True
    """Whether a marker vouches for it. If not, it must have arguments and nothing that a call would not have."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if not self.marked and not self._starts_like_call(cursor, tools):
            raise Mismatch
        value = _read(cursor, "{[", lambda begun: self._draft(begun, calls))
        calls.extend(map(self._call, _entries(value)))

    def _draft(self, value: Any, calls: list[Call]) -> None:
        """A name is sure once an object of arguments has begun after it."""
        for entry in _entries(value):
            if not isinstance(entry, dict) or not any(isinstance(member, dict) for member in entry.values()):
                return
            if "function" in entry or next(reversed(entry)) in self._name_keys:
                return
            calls.append(self._call(entry))

    @property
    def _name_keys(self) -> tuple[str, ...]:
        return (self.keys[0], *_NAME_KEYS) if self.keys else ()

    def _starts_like_call(self, cursor: Cursor, tools: Tools) -> bool:
        """Decides at the first key, so that a JSON answer is not held back."""
        start = cursor.pos
        keys = (*self.keys, *_KEYS) if self.keys else tools
        cursor.accept("[")
        likely = cursor.accept('{ "') and bool(cursor.take_any(f'{key}"' for key in keys))
        cursor.pos = start
        return likely

    def _call(self, value: Any) -> Call:
        if not isinstance(value, dict):
            raise Mismatch
        if not self.keys:
            return _call_named_by_key(value)
        if isinstance(value.get("function"), dict):
            value = {key: item for key, item in value.items() if key != "function"} | value["function"]
        name = next((value[key] for key in self._name_keys if key in value), None)
        given = [value[key] for key in (self.keys[1], *_ARGUMENT_KEYS) if key in value]
        signs = (bool(given), all(key in _KEYS or key in self.keys for key in value))
        convincing = any(signs) if self.marked else all(signs)
        if not isinstance(name, str) or not convincing:
            raise Mismatch
        return Call(name, _as_arguments(given[0] if given else None))

    def spell(self, call: Call) -> Json:
        if not self.keys:
            return {call.name: call.arguments}
        return dict(zip(self.keys, (call.name, call.arguments), strict=True))

    def write(self, calls: Sequence[Call]) -> str:
        return show(self.spell(calls[0]))


@dataclass(frozen=True)
class ObjectList(Object):
    """All the calls of a turn, in one list."""

    plural = True
    id_key: str = ""

    def write(self, calls: Sequence[Call]) -> str:
        if self.id_key:
            return show([{self.id_key: str(call.number)} | self.spell(call) for call in calls])
        return show([self.spell(call) for call in calls])


@dataclass(frozen=True)
class ObjectRun(Object):
    """Objects side by side."""

    plural = True
    separator: str = "\n"

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        super().read(cursor, calls, tools)
        while cursor.sees("{") or cursor.sees(f"{self.separator} {{"):
            cursor.accept(self.separator)
            super().read(cursor, calls, tools)

    def write(self, calls: Sequence[Call]) -> str:
        return self.separator.join(show(self.spell(call)) for call in calls)
