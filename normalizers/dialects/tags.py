"""Parts whose arguments look like XML. It is seldom XML: mostly nothing is escaped, and whitespace is data."""

import html
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

from normalizers.codec import Json, show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch, Undecided
from normalizers.dialects.grammar import Call, Part, Tools, schema_for, unwrap
from normalizers.dialects.schemas import Schema
from normalizers.dialects.values import Syntax, convert, parse_value

KEY, TYPE = "\x01", "\x02"
"""They stand in a phrase for the argument's key, and for a word that says whether its value is a string."""

_SLOT = re.compile(f"([{KEY}{TYPE}])")
_ELEMENT_NAME = re.compile(r"""[^<>"'\n]{0,256}""")
_TYPE_WORD = re.compile(r"\w{0,32}")
_TAG_JOINT = re.compile(r"(?<=\w)(?=[=>])")
_CDATA = ("<![CDATA[", "]]>")


def _spaced(phrase: str) -> str:
    """With a space wherever a model may put one in a tag."""
    return _TAG_JOINT.sub(" ", phrase)


def _pattern(phrase: str) -> str:
    pattern = r"\s*+".join(map(re.escape, _spaced(phrase).split()))
    return pattern.replace(KEY, r"""["']?(?P<key>[\w.$@-]{1,256})["']?""", 1).replace(TYPE, r"""["']?\w{1,32}["']?""")


def _following(phrase: str) -> str:
    """A pattern for what follows a value that has no closer. A line break at its start is then part of the evidence."""
    space = phrase.removesuffix(phrase.lstrip())
    if "\n" in space:
        return r"\n\s{0,16}" + _pattern(phrase)
    return _pattern(phrase) or re.escape(space)


def _read_word(cursor: Cursor, pattern: re.Pattern[str]) -> str:
    quote = cursor.take_any("\"'")
    word = cursor.span(_ELEMENT_NAME if quote else pattern).strip()
    if not word or not cursor.take(quote):
        raise Mismatch
    return word


@dataclass(frozen=True)
class Tags(Part):
    """For each argument `before` KEY `after` VALUE `closer`, and then `end`.

    Whitespace that ends `after` or begins `closer` is not data. A closer counts only where more structure follows it.
    """

    before: str
    after: str
    closer: str
    end: str
    """If it is empty, the arguments go on until the call visibly ends."""
    _: KW_ONLY
    separator: str = ""
    other_afters: tuple[str, ...] = ()
    """They are read as well."""
    quoted: bool = False
    """The key is written in quotes."""
    types: tuple[str, str] = ("", "")
    """The `TYPE` of a string, and one for any other value."""
    syntax: Syntax | None = None
    """Values are literals. Without one they are bare text."""
    escapes: Literal["", "cdata", "entities"] = ""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        call = calls[-1]
        schema = schema_for(call, tools)
        while not self._take_end(cursor, call.arguments, schema):
            key, kind = self._read_head(cursor)
            if self.syntax:
                self.syntax.fill(cursor, call.arguments, key, schema.member(key))
                cursor.expect(self.closer.replace(KEY, key))
            else:
                self._read_text(cursor, call.arguments, key, kind, schema)
        for key in list(call.arguments):
            self._split_swallowed(call.arguments, key, schema)
        unwrap(call, schema)

    def _take_end(self, cursor: Cursor, arguments: Json, schema: Schema) -> bool:
        if not self.end.strip():
            return cursor.sees_sequel() or cursor.at_own_end()
        if cursor.accept(_spaced(self.end)):
            return True
        if not (cursor.lenient and arguments):
            return False
        return cursor.sees_sequel() or (cursor.at_own_end() and schema.required <= arguments.keys())

    # The key.

    @cached_property
    def _key_pattern(self) -> re.Pattern[str]:
        stop = re.escape(self.after.strip()[:1]) or r"\s"
        return re.compile(rf"""[^<>"'\n{stop}]{{0,256}}""" if not stop.isalnum() else r"[\w.$@-]{0,256}")

    def _read_head(self, cursor: Cursor) -> tuple[str, str]:
        """The key, and the word for the value's type."""
        cursor.accept(self.separator)
        kind = self._read_phrase(cursor, self.before, "")
        cursor.skip_space()
        key = _read_word(cursor, self._key_pattern)
        start = cursor.pos
        for after in (self.after, *self.other_afters):
            cursor.pos = start
            try:
                return key, self._read_phrase(cursor, after, key) or kind
            except Mismatch:
                continue
        raise Mismatch

    def _read_phrase(self, cursor: Cursor, phrase: str, key: str) -> str:
        kind = ""
        for piece in _SLOT.split(phrase):
            if piece == TYPE:
                cursor.skip_space()
                kind = _read_word(cursor, _TYPE_WORD)
            else:
                cursor.expect(key if piece == KEY else _spaced(piece))
        return kind

    # A value of bare text.

    def _read_text(self, cursor: Cursor, arguments: Json, key: str, kind: str, schema: Schema) -> None:
        start, is_string = cursor.pos, kind == self.types[0].strip('"')
        arguments[key] = ""
        try:
            text = self._find_text(cursor, arguments, key, schema)
        except (Mismatch, Undecided):
            del arguments[key]
            if cursor.drafting and (is_string or not kind) and (begun := self._begun(cursor.text[start : cursor.end])):
                arguments[key] = begun
            raise
        if not kind:
            arguments[key] = convert(text, schema.member(key))
        else:
            arguments[key] = text if is_string else parse_value(text)

    @cached_property
    def _padding(self) -> tuple[str, str]:
        return self.after.removeprefix(self.after.rstrip()), self.closer.removesuffix(self.closer.lstrip())

    @cached_property
    def _endings(self) -> re.Pattern[str]:
        """Where a value may end: at its closer, or, if that is missing, at the end of the arguments."""
        end = _pattern(self.end) or r"\Z"
        if self.closer.strip():
            return re.compile(f"(?P<closer>{_pattern(self.closer)})|(?={end})")
        opening = _following(self.closer + self.separator + self.before)
        end = _following(self.closer + self.end) if self.end.strip() else rf"\n|{end}"
        return re.compile(f"(?P<closer>(?={opening}|{end}))")

    def _find_text(self, cursor: Cursor, arguments: Json, key: str, schema: Schema) -> str:
        if self.escapes == "cdata" and cursor.accept(_CDATA[0]):
            text = cursor.until(_CDATA[1])
            cursor.expect(self.closer.replace(KEY, key))
            return text
        start = cursor.pos
        for ending in self._endings.finditer(cursor.text, start, cursor.end):
            cursor.pos, cursor.reads = ending.end(), cursor.reads + 1
            if ending["closer"] is None:
                ends = self._ends_unclosed(cursor)
            else:
                ends = ending.groupdict().get("key") in (None, key) and self._goes_on(cursor, arguments, schema)
            cursor.pos = ending.end()
            if ends:
                text = self._unpadded(cursor.text[start : ending.start()])
                return html.unescape(text) if self.escapes == "entities" else text
        cursor.pos = start
        raise cursor.exhausted()

    def _unpadded(self, text: str) -> str:
        text = text.removeprefix(self._padding[0])
        return text.removesuffix(self._padding[1]) if self.closer.strip() else text.rstrip()

    def _goes_on(self, cursor: Cursor, arguments: Json, schema: Schema) -> bool:
        """Whether structure follows. Mere punctuation before a key needs the evidence of a declared key."""
        if self._take_end(cursor, arguments, schema):
            return True
        if any(map(str.isalpha, self.before)):
            cursor.accept(self.separator)
            return cursor.sees(_spaced(_SLOT.split(self.before)[0]))
        try:
            key, _ = self._read_head(cursor)
        except Mismatch:
            return False
        return key in schema.keys or KEY in self.closer

    def _ends_unclosed(self, cursor: Cursor) -> bool:
        """A value on lines of its own visibly ends without its closer. For any other, that is a slip."""
        on_its_line = self._padding[1] == "\n" == cursor.text[cursor.pos - 1]
        if not (on_its_line or cursor.lenient) or not self.end.strip():
            return False
        return cursor.accept(_spaced(self.end)) and (cursor.sees_sequel() or cursor.at_own_end())

    @cached_property
    def _head(self) -> re.Pattern[str]:
        return re.compile(_pattern(f"{self.before} {KEY} {self.after.replace(KEY, TYPE)}"))

    def _split_swallowed(self, arguments: Json, key: str, schema: Schema) -> None:
        """A value that lacks its closer has swallowed the next argument, if that is declared and is nowhere else."""
        if self.syntax or self.escapes or len(arguments) > MAX_DEPTH or not any(map(str.isalpha, self.before)):
            return
        text = arguments[key]
        heads = self._head.finditer(text) if isinstance(text, str) else ()
        head = next((head for head in heads if head["key"] in schema.keys and head["key"] not in arguments), None)
        if not head:
            return
        other = head["key"]
        split = arguments | {other: text[head.end() :].removeprefix(self._padding[0])}
        self._split_swallowed(split, other, schema)
        if isinstance(split[other], str):
            split[other] = convert(split[other], schema.member(other))
        if schema.member(other).admits(split[other]):
            split[key] = convert(text[: head.start()].removesuffix(self._padding[1]), schema.member(key))
            arguments.update(split)

    def _begun(self, text: str) -> str:
        """The part of an unfinished value that is sure to be data."""
        if self.escapes:
            return ""
        words = [_SLOT.split(_spaced(phrase))[0].split()[:1] for phrase in (self.before, self.closer, self.end)]
        signs = [word for some in words for word in some]
        if len(signs) < len(words):
            return ""
        end = min((at for sign in signs if (at := text.find(sign)) >= 0), default=len(text) - max(map(len, signs)))
        return text[: max(end, 0)].removeprefix(self._padding[0]).rstrip()

    def write(self, calls: Sequence[Call]) -> str:
        return self.separator.join(self._spell(key, value) for key, value in calls[0].arguments.items()) + self.end

    def _spell(self, key: str, value: Any) -> str:
        text = value if isinstance(value, str) else show(value)
        if self.syntax:
            text = self.syntax.spell(value)
        elif self.escapes == "entities":
            text = html.escape(text)
        elif self.escapes == "cdata" and not set(text).isdisjoint("<&\n"):
            text = text.join(_CDATA)
        slots = str.maketrans({KEY: key, TYPE: self.types[not isinstance(value, str)]})
        head = self.before + (f'"{KEY}"' if self.quoted else KEY) + self.after
        return head.translate(slots) + text + self.closer.translate(slots)


@dataclass(frozen=True)
class Elements(Part):
    """Nested elements named after the arguments, with `item` for a list's members. `prefix` precedes every tag."""

    prefix: str
    parent: str

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        schema = schema_for(calls[-1], tools)
        calls[-1].arguments = self._read_children(cursor, self.parent, schema, 0)
        unwrap(calls[-1], schema)

    def _read_children(self, cursor: Cursor, parent: str, schema: Schema, depth: int) -> Any:
        types, children = schema.types, []
        listed = depth > 0 and ("array" in types or ("object" not in types and cursor.sees(f"{self.prefix}<item>")))
        while not cursor.accept(f"{self.prefix}</{parent}>"):
            cursor.expect(f"{self.prefix}<")
            key = _read_word(cursor, _ELEMENT_NAME)
            if key.startswith("/") or not cursor.take(">") or depth > MAX_DEPTH:
                raise Mismatch
            member = schema.item() if listed else schema.member(key)
            children.append((key, self._read_element(cursor, key, member, depth)))
        return [value for _, value in children] if listed else dict(children)

    def _read_element(self, cursor: Cursor, key: str, schema: Schema, depth: int) -> Any:
        closer = f"{self.prefix}</{key}>"
        if self.prefix:
            nested = cursor.sees(self.prefix) and (not cursor.sees(closer) or schema.types & {"array", "object"})
        else:
            nested = schema.wants_container and cursor.sees("<")
        if nested:
            return self._read_children(cursor, key, schema, depth + 1)
        return convert(cursor.until(closer), schema)

    def write(self, calls: Sequence[Call]) -> str:
        return f"{self._spell(calls[0].arguments)}{self.prefix}</{self.parent}>"

    def _spell(self, value: Any) -> str:
        if not isinstance(value, dict | list):
            return value if isinstance(value, str) else show(value)
        children = value.items() if isinstance(value, dict) else [("item", item) for item in value]
        return "".join(f"{self.prefix}<{key}>{self._spell(item)}{self.prefix}</{key}>" for key, item in children)
