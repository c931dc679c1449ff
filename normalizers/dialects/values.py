"""Reads one value: JSON, a literal in Python's syntax or one like it, or bare text. Nothing is ever evaluated."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from normalizers.codec import Json, show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch, Undecided
from normalizers.dialects.schemas import ANY, Schema

_JSON_STRING = re.compile(r'(?:[^"\\\n]++|\\.|\\\Z)*+')
_STRING_BODIES = {
    '"""': re.compile(r'(?:[^"\\]++|\\.|\\\Z|"(?!""))*+', re.DOTALL),
    "'''": re.compile(r"(?:[^'\\]++|\\.|\\\Z|'(?!''))*+", re.DOTALL),
    '"': re.compile(r'(?:[^"\\]++|\\.|\\\Z)*+', re.DOTALL),
    "'": re.compile(r"(?:[^'\\]++|\\.|\\\Z)*+", re.DOTALL),
}
_BETWEEN_BRACKETS = {
    body: re.compile(rf'(?:[\s,:0-9.+\-Eaeflnrstu]++|"{body.pattern}")*+')
    for body in (_JSON_STRING, _STRING_BODIES['"'])
}
_PREFIXED_QUOTES = tuple(prefix + quote for prefix in ("r", "f", "") for quote in _STRING_BODIES)
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_ATOM = re.compile(r"[\w.+-]{0,400}", re.ASCII)
_UNQUOTED = re.compile(r"[^,{}\[\]<\n]{0,400}")
_KEY = re.compile(r"[\w.$@/-]{0,256}")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True)) | {"\n": ""}
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Mismatch  # It could not be written as JSON again.
    return number


_decode = json.JSONDecoder(parse_float=_finite, strict=False).decode


def read_json(cursor: Cursor, openers: str = "{[") -> Any:
    """Reads one object or list. It gives up at the first character that JSON cannot hold, not at the far end."""
    cursor.skip_space()
    start = cursor.pos
    depth = 0
    string_body = _STRING_BODIES['"'] if cursor.lenient else _JSON_STRING  # A raw line break is a slip.
    if not cursor.peek() or cursor.peek() not in openers:
        raise Mismatch
    while True:
        char = cursor.peek()
        if not char or char not in '{}[]"' or depth > MAX_DEPTH:
            raise Mismatch
        cursor.pos += 1
        if char == '"':  # A string that does not close, or not yet.
            cursor.span(string_body)
            raise Mismatch
        depth += 1 if char in "{[" else -1
        if not depth:
            break
        cursor.span(_BETWEEN_BRACKETS[string_body])
    try:
        return _decode(cursor.text[start : cursor.pos])
    except ValueError:
        raise Mismatch from None


def items(cursor: Cursor, closer: str) -> Iterator[None]:
    """Stops before each item of a comma-separated run, and steps over its closer."""
    while not cursor.accept(closer):
        cursor.skip_space()
        yield
        if not cursor.accept(",") and not cursor.sees(closer):
            raise Mismatch


def draft_string(arguments: Json, key: str, begun: str) -> None:
    """With no character of it read, a value is not yet known to be a string."""
    if begun:
        arguments[key] = begun


def _unescaped(body: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        return _ESCAPED.get(code, escape[0])

    # The round trip joins the halves of a pair of surrogate escapes.
    return _ESCAPE.sub(character, body).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _atom(word: str) -> Any:
    if word.lower() in _CONSTANTS:
        return _CONSTANTS[word.lower()]
    try:
        return int(word) if word.lstrip("+-").isdigit() else _finite(word)
    except ValueError:
        raise Mismatch from None


@dataclass(frozen=True)
class Syntax:
    """A way to write literals. A value takes the type that its schema declares."""

    quotes: tuple[str, str] | None = None
    """Tokens round a string, which then has no escapes; keys are bare. Python's quotes if there are none."""

    def value(self, cursor: Cursor, schema: Schema = ANY, depth: int = 0) -> Any:
        cursor.skip_space()
        if depth > MAX_DEPTH:
            raise Mismatch
        text = self._string(cursor)
        if text is not None:
            return text if schema.admits(text) else convert(text, schema)
        if cursor.take("["):
            return self._list(cursor, "]", schema, depth + 1)
        if cursor.take("("):
            return self._list(cursor, ")", schema, depth + 1)
        if cursor.take("{"):
            if "array" in schema.types and "object" not in schema.types:  # A set.
                return self._list(cursor, "}", schema, depth + 1)
            return self.pairs(cursor, ":", "}", schema, {}, depth + 1)
        return self._unquoted(cursor, schema)

    def pairs(self, cursor: Cursor, sign: str, closer: str, schema: Schema, pairs: Json, depth: int = 0) -> Json:
        """Fills in `pairs`."""
        for _ in items(cursor, closer):
            key = self._string(cursor)
            if key is None:
                key = cursor.span(_KEY)
                if not key:
                    raise Mismatch
            cursor.expect(sign)
            self.fill(cursor, pairs, key, schema.member(key), depth)
        return pairs

    def fill(self, cursor: Cursor, pairs: Json, key: str, schema: Schema, depth: int = 0) -> None:
        """Reads the value of `key`. A draft gets the sure part of a string that is still open."""
        start = cursor.pos
        try:
            pairs[key] = self.value(cursor, schema, depth)
        except (Mismatch, Undecided):
            if cursor.drafting:
                draft_string(pairs, key, self._begun(cursor.text[start : cursor.end].lstrip()))
            raise

    def _begun(self, text: str) -> str:
        if self.quotes:
            opener, closer = self.quotes
            return text[len(opener) : -len(closer)] if text.startswith(opener) else ""
        quote = next(filter(text.startswith, _STRING_BODIES), None)
        return _unescaped(text[len(quote) :])[:-_LONGEST_ESCAPE] if quote else ""

    def _list(self, cursor: Cursor, closer: str, schema: Schema, depth: int) -> list[Any]:
        return [self.value(cursor, schema.item, depth) for _ in items(cursor, closer)]

    def _unquoted(self, cursor: Cursor, schema: Schema) -> Any:
        """To Python a bare word is a variable, so only another syntax can mean a string by it."""
        if self.quotes and schema.types - {"null"} == {"string"}:
            word = cursor.span(_UNQUOTED).strip()
            if not word:
                raise Mismatch
            return None if word == "null" else word
        word = cursor.span(_ATOM)
        value = _atom(word)
        if value is None or schema.admits(value):
            return value
        converted = convert(word, schema)
        return converted if schema.admits(converted) else value

    def _string(self, cursor: Cursor) -> str | None:
        if self.quotes and cursor.take(self.quotes[0]):
            return cursor.until(self.quotes[1])
        opener = cursor.take_any(_PREFIXED_QUOTES) if cursor.peek() in "rf\"'" else ""
        if not opener:
            return None
        quote = opener.lstrip("rf")
        body = cursor.span(_STRING_BODIES[quote])
        if not cursor.take(quote) or (opener[0] == "f" and "{" in body):
            raise Mismatch
        return body if opener[0] == "r" else _unescaped(body)

    def spell(self, value: Any) -> str:
        comma = "," if self.quotes else ", "
        if isinstance(value, list):
            return "[" + comma.join(map(self.spell, value)) + "]"
        if isinstance(value, dict):
            return "{" + comma.join(self._spell_pair(key, item) for key, item in value.items()) + "}"
        if not self.quotes:
            return show(value) if isinstance(value, str) else repr(value)
        opener, closer = self.quotes
        return opener + value + closer if isinstance(value, str) else show(value)

    def _spell_pair(self, key: str, value: Any) -> str:
        if self.quotes:
            return f"{self.spell_key(key)}:{self.spell(value)}"
        return f"{self.spell(key)}: {self.spell(value)}"

    def spell_key(self, key: str) -> str:
        return key if key and _KEY.fullmatch(key) else self.spell(key)


PYTHON = Syntax()


def parse_value(text: str) -> Any:
    """The JSON value or Python literal that `text` spells; failing that, the text."""
    for read in (read_json, PYTHON.value):
        cursor = Cursor(text)
        with suppress(Mismatch):
            value = read(cursor)
            if cursor.at_end():
                return value
    return text


def convert(text: str, schema: Schema) -> Any:
    """Gives bare text a declared type. What may be a string, or fits no declared type, stays as it is."""
    if schema.admits(text):
        return None if "null" in schema.types and text == "null" else text
    value = parse_value(text)
    if isinstance(value, float) and value.is_integer() and "number" not in schema.types:
        value = int(value)
    if not schema.admits(value) and text.strip() in ("0", "1"):
        value = bool(value)
    return value if schema.admits(value) else text


def with_containers(value: Any, schema: Schema, depth: int = 0) -> Any:
    """`value`, with each member that came as a string parsed, where the schema declares a list or an object."""
    if depth > MAX_DEPTH or not schema.types:
        return value
    if isinstance(value, list):
        return [with_containers(each, schema.item, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    mended = {}
    for key, each in value.items():
        member = schema.member(key)
        if isinstance(each, str) and member.wants_container:
            parsed = parse_value(each)
            mended[key] = parsed if isinstance(parsed, list | dict) and member.admits(parsed) else each
        else:
            mended[key] = with_containers(each, member, depth + 1)
    return mended
