"""Parts whose arguments are literals, in Python's syntax or one like it. They are parsed, never evaluated."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from normalizers.codec import Json, show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch
from normalizers.dialects.grammar import NAME, Call, Part, Tools

_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_ATOM = re.compile(r"[\w.+-]{0,400}", re.ASCII)
_KEY = re.compile(r"[\w.$@/-]{0,256}")
_STRING_BODIES = {
    '"""': re.compile(r'(?:[^"\\]++|\\.|\\\Z|"(?!""))*+', re.DOTALL),
    "'''": re.compile(r"(?:[^'\\]++|\\.|\\\Z|'(?!''))*+", re.DOTALL),
    '"': re.compile(r'(?:[^"\\]++|\\.|\\\Z)*+', re.DOTALL),
    "'": re.compile(r"(?:[^'\\]++|\\.|\\\Z)*+", re.DOTALL),
}
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True)) | {"\n": ""}


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[0])


def _items(cursor: Cursor, closer: str) -> Iterator[None]:
    """Stops before each item of a comma-separated run, and steps over its closer."""
    while not cursor.accept(closer):
        cursor.skip_space()
        yield
        if not cursor.accept(",") and not cursor.sees(closer):
            raise Mismatch


def _atom(word: str) -> Any:
    if word.lower() in _CONSTANTS:
        return _CONSTANTS[word.lower()]
    try:
        number = int(word) if word.lstrip("+-").isdigit() else float(word)
    except ValueError:
        raise Mismatch from None
    if isinstance(number, float) and not math.isfinite(number):
        raise Mismatch
    return number


@dataclass(frozen=True)
class Syntax:
    quote: str = ""
    """A token that quotes strings, with no escapes, and with bare keys. Python's quotes if empty."""

    def value(self, cursor: Cursor, depth: int = 0) -> Any:
        cursor.skip_space()
        if depth > MAX_DEPTH:
            raise Mismatch
        if (text := self._string(cursor)) is not None:
            return text
        match cursor.take_any("[({"):
            case "[":
                return [self.value(cursor, depth + 1) for _ in _items(cursor, "]")]
            case "(":
                return [self.value(cursor, depth + 1) for _ in _items(cursor, ")")]
            case "{":
                return self.pairs(cursor, ":", "}", depth + 1)
        return _atom(cursor.span(_ATOM))

    def pairs(self, cursor: Cursor, sign: str, closer: str, depth: int = 0) -> Json:
        pairs = {}
        for _ in _items(cursor, closer):
            if (key := self._string(cursor)) is None and not (key := cursor.span(_KEY)):
                raise Mismatch
            cursor.expect(sign)
            pairs[key] = self.value(cursor, depth)
        return pairs

    def _string(self, cursor: Cursor) -> str | None:
        if self.quote and cursor.take(self.quote):
            return cursor.until(self.quote)
        if not (quote := cursor.take_any(_STRING_BODIES)):
            return None
        body = cursor.span(_STRING_BODIES[quote])
        if not cursor.take(quote):
            raise Mismatch
        # The round trip joins the halves of a pair of surrogate escapes.
        return _ESCAPE.sub(_unescape, body).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def spell(self, value: Any) -> str:
        comma, colon = (",", ":") if self.quote else (", ", ": ")
        if isinstance(value, list):
            return f"[{comma.join(map(self.spell, value))}]"
        if isinstance(value, dict):
            key = self.spell_key if self.quote else self.spell
            return f"{{{comma.join(key(name) + colon + self.spell(item) for name, item in value.items())}}}"
        if isinstance(value, str):
            return self.quote + value + self.quote if self.quote else show(value)
        return show(value) if self.quote else repr(value)

    def spell_key(self, key: str) -> str:
        return key if key and _KEY.fullmatch(key) else self.spell(key)


PYTHON = Syntax()


@dataclass(frozen=True)
class Braces(Part):
    """`{key:value}`, after a name."""

    syntax: Syntax

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.expect("{")
        calls[-1].arguments = self.syntax.pairs(cursor, ":", "}")

    def write(self, calls: Sequence[Call]) -> str:
        return self.syntax.spell(calls[0].arguments)


@dataclass(frozen=True)
class PythonCalls(Part):
    """`name(key=value)`, in a list or one to a line."""

    plural = True
    listed: bool = True
    suffix: str = ""
    """Follows the tool's name."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if cursor.accept("["):
            calls.extend(self._call(cursor) for _ in _items(cursor, "]"))
        elif self.listed:
            raise Mismatch
        else:
            calls.append(self._call(cursor))
            while any(cursor.sees(f"{name}{self.suffix}(") for name in tools):
                calls.append(self._call(cursor))

    def _call(self, cursor: Cursor) -> Call:
        cursor.skip_space()
        name = cursor.span(NAME)
        if not name.endswith(self.suffix) or not cursor.take("("):
            raise Mismatch
        return Call(name.removesuffix(self.suffix), PYTHON.pairs(cursor, "=", ")"))

    def write(self, calls: Sequence[Call]) -> str:
        spelled = [f"{call.name}{self.suffix}({self._spell(call.arguments)})" for call in calls]
        return f"[{', '.join(spelled)}]" if self.listed else "\n".join(spelled)

    def _spell(self, arguments: Json) -> str:
        return ", ".join(f"{PYTHON.spell_key(key)}={PYTHON.spell(value)}" for key, value in arguments.items())
