"""Parts whose arguments look like XML. It is seldom XML: mostly nothing is escaped, and whitespace is data."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

from normalizers.codec import Json, show
from normalizers.dialects.cursor import MAX_DEPTH, Cursor, Mismatch, Undecided
from normalizers.dialects.grammar import Call, Part, Tools, schema_for, unwrap
from normalizers.dialects.schemas import Schema
from normalizers.dialects.values import Syntax, convert, draft_string, parse_value

KEY, TYPE = "\x01", "\x02"
"""They stand in a phrase for the argument's key, and for a word that says whether its value is a string."""

_SLOT = re.compile(f"([{KEY}{TYPE}])")
TAG_NAME = re.compile(r"""[^<>"'\n]{0,256}""")
_TYPE_WORD = re.compile(r"\w{0,32}")
_TAG_JOINT = re.compile(r"(?<=\w)(?=[=>])")
_CDATA_START, _CDATA_END = ("<![CDATA[", "]]>")


def _spaced(phrase: str) -> str:
    """With a space wherever a model may put one in a tag."""
    return _TAG_JOINT.sub(" ", phrase)


def _pattern(phrase: str) -> str:
    """It matches as a cursor would read the phrase, and has the key as a group."""
    pattern = r"\s*+".join(map(re.escape, _spaced(phrase).split()))
    pattern = pattern.replace(KEY, r"""["']?(?P<key>[\w.$@-]{1,256})["']?""", 1)
    return pattern.replace(TYPE, r"""["']?\w{1,32}["']?""")


def _up_to_slot(phrase: str) -> str:
    return _spaced(_SLOT.split(phrase)[0])


def _leading_space(text: str) -> str:
    return text.removesuffix(text.lstrip())


def _trailing_space(text: str) -> str:
    return text.removeprefix(text.rstrip())


def _following(phrase: str) -> str:
    """A pattern for what follows a value that has no closer. A line break at its start is then part of the evidence."""
    space = _leading_space(phrase)
    if "\n" in space:
        return r"\n\s{0,16}" + _pattern(phrase)
    return _pattern(phrase) or re.escape(space)


def read_word(cursor: Cursor, pattern: re.Pattern[str]) -> str:
    """A key or a type, with or without quotes."""
    quote = cursor.take_any("\"'")
    word = cursor.span(TAG_NAME if quote else pattern).strip()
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
        try:
            while not self._take_end(cursor, call.arguments, schema):
                self._read_argument(cursor, call.arguments, schema)
        except (Mismatch, Undecided):
            if cursor.drafting:
                call.arguments = self._up_to_swallowed(call.arguments, schema)
            raise
        for key in list(call.arguments):
            self._split_swallowed(call.arguments, key, schema)
        unwrap(call, schema)

    def _read_argument(self, cursor: Cursor, arguments: Json, schema: Schema) -> None:
        key, kind = self._read_head(cursor)
        if self.syntax:
            self.syntax.fill(cursor, arguments, key, schema.member(key))
            cursor.expect(self.closer.replace(KEY, key))
        else:
            self._read_text(cursor, arguments, key, kind, schema)

    def _take_end(self, cursor: Cursor, arguments: Json, schema: Schema) -> bool:
        if not self.end.strip():
            return cursor.sees_sequel() or cursor.at_own_end()
        if cursor.accept(_spaced(self.end)):
            return True
        if not cursor.lenient or not arguments:
            return False
        if cursor.sees_sequel():
            return True
        return cursor.at_own_end() and schema.required <= arguments.keys()

    # The key.

    @cached_property
    def _key_pattern(self) -> re.Pattern[str]:
        if any(after.strip()[:1].isalnum() for after in (self.after, *self.other_afters)):  # A word follows the key.
            return re.compile(r"[\w.$@-]{0,256}")
        stop = re.escape(self.after.strip()[:1]) or r"\s"
        return re.compile(rf"""[^<>"'\n{stop}]{{0,256}}""")

    @cached_property
    def _key_has_tag(self) -> bool:
        """Whether more than punctuation announces a key."""
        return any(map(str.isalpha, self.before))

    def _read_head(self, cursor: Cursor) -> tuple[str, str]:
        """The key, and the word for the value's type."""
        cursor.accept(self.separator)
        kind = self._read_phrase(cursor, self.before, "")
        cursor.skip_space()
        key = read_word(cursor, self._key_pattern)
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
                kind = read_word(cursor, _TYPE_WORD)
            else:
                cursor.expect(key if piece == KEY else _spaced(piece))
        return kind

    # A value of bare text.

    def _read_text(self, cursor: Cursor, arguments: Json, key: str, kind: str, schema: Schema) -> None:
        start = cursor.pos
        is_string = kind == self.types[0].strip('"')
        arguments[key] = ""  # It counts among the required ones while its end is looked for.
        try:
            text = self._find_text(cursor, arguments, key, schema)
        except (Mismatch, Undecided):
            del arguments[key]
            if cursor.drafting and (is_string or not kind):
                draft_string(arguments, key, self._begun(cursor.text[start : cursor.end]))
            raise
        if not kind:
            arguments[key] = convert(text, schema.member(key))
        else:
            arguments[key] = text if is_string else parse_value(text)

    @cached_property
    def _space_before_value(self) -> str:
        return _trailing_space(self.after)

    @cached_property
    def _space_after_value(self) -> str:
        return _leading_space(self.closer)

    @cached_property
    def _endings(self) -> re.Pattern[str]:
        """Where a value may end: at its closer, or, if that is missing, at the end of the arguments."""
        end = _pattern(self.end) or r"\Z"
        if self.closer.strip():
            return re.compile(f"(?P<closer>{_pattern(self.closer)})|(?={end})")
        opening = _following(self.closer + self.separator + self.before)
        end = _following(self.closer + self.end) if self.end.strip() else r"\n|\Z"
        return re.compile(f"(?P<closer>(?={opening}|{end}))")

    def _find_text(self, cursor: Cursor, arguments: Json, key: str, schema: Schema) -> str:
        if self.escapes == "cdata" and cursor.accept(_CDATA_START):
            text = cursor.until(_CDATA_END)
            cursor.expect(self.closer.replace(KEY, key))
            return text
        start = cursor.pos
        for ending in self._endings.finditer(cursor.text, start, cursor.end):
            cursor.pos = ending.end()
            cursor.reads += 1
            if ending["closer"] is None:
                ends = self._ends_unclosed(cursor)
            else:
                closes_this_key = ending.groupdict().get("key") in (None, key)
                ends = closes_this_key and self._goes_on(cursor, arguments, schema)
            cursor.pos = ending.end()
            if ends:
                text = self._unpadded(cursor.text[start : ending.start()])
                return html.unescape(text) if self.escapes == "entities" else text
        cursor.pos = start
        raise cursor.exhausted()

    def _unpadded(self, text: str) -> str:
        text = text.removeprefix(self._space_before_value)
        return text.removesuffix(self._space_after_value) if self.closer.strip() else text.rstrip()

    def _goes_on(self, cursor: Cursor, arguments: Json, schema: Schema) -> bool:
        """Whether structure follows. Mere punctuation before a key needs the evidence of a declared key."""
        if self._take_end(cursor, arguments, schema):
            return True
        if self._key_has_tag:
            cursor.accept(self.separator)
            return cursor.sees(_up_to_slot(self.before))
        try:
            key, _ = self._read_head(cursor)
        except Mismatch:
            return False
        return key in schema.keys or KEY in self.closer

    def _ends_unclosed(self, cursor: Cursor) -> bool:
        """A value on lines of its own visibly ends without its closer. For any other, that is a slip."""
        on_its_line = self._space_after_value == "\n" and cursor.text[cursor.pos - 1] == "\n"
        if not (on_its_line or cursor.lenient) or not self.end.strip():
            return False
        return cursor.accept(_spaced(self.end)) and (cursor.sees_sequel() or cursor.at_own_end())

    @cached_property
    def _head(self) -> re.Pattern[str]:
        return re.compile(_pattern(f"{self.before} {KEY} {self.after.replace(KEY, TYPE)}"))

    def _heads_in(self, value: Any, schema: Schema) -> Iterator[re.Match[str]]:
        """The places in a value at which a declared argument seems to begin."""
        if self.syntax or self.escapes or not self._key_has_tag or not isinstance(value, str):
            return iter(())
        return (head for head in self._head.finditer(value) if head["key"] in schema.keys)

    def _up_to_swallowed(self, draft: Json, schema: Schema) -> Json:
        """Only the call's end shows whether a value has swallowed an argument, so a draft stops where it may have."""
        sure: Json = {}
        for key, value in draft.items():
            if head := next(self._heads_in(value, schema), None):
                draft_string(sure, key, value[: head.start()].rstrip())
                break
            sure[key] = value
        return sure

    def _split_swallowed(self, arguments: Json, key: str, schema: Schema) -> None:
        """A value that lacks its closer has swallowed the next argument, if that is declared and is nowhere else."""
        if len(arguments) > MAX_DEPTH:
            return
        text = arguments[key]
        head = next((head for head in self._heads_in(text, schema) if head["key"] not in arguments), None)
        if not head:
            return
        other = head["key"]
        split = arguments | {other: text[head.end() :].removeprefix(self._space_before_value)}
        self._split_swallowed(split, other, schema)
        if isinstance(split[other], str):
            split[other] = convert(split[other], schema.member(other))
        if schema.member(other).admits(split[other]):
            split[key] = convert(text[: head.start()].removesuffix(self._space_after_value), schema.member(key))
            arguments.update(split)

    def _begun(self, text: str) -> str:
        """The part of an unfinished value that is sure to be data."""
        phrases = [_up_to_slot(phrase) for phrase in (self.before, self.closer, self.end)]
        if self.escapes or not all(map(str.strip, phrases)):
            return ""
        signs = [phrase.split()[0] for phrase in phrases]
        places = [text.index(sign) for sign in signs if sign in text]
        end = min(places) if places else max(len(text) - max(map(len, signs)), 0)
        return text[:end].removeprefix(self._space_before_value).rstrip()

    def write(self, calls: Sequence[Call]) -> str:
        return self.separator.join(self._spell(key, value) for key, value in calls[0].arguments.items()) + self.end

    def _spell(self, key: str, value: Any) -> str:
        text = value if isinstance(value, str) else show(value)
        if self.syntax:
            text = self.syntax.spell(value)
        elif self.escapes == "entities":
            text = html.escape(text)
        elif self.escapes == "cdata" and not set(text).isdisjoint("<&\n"):
            text = _CDATA_START + text + _CDATA_END
        string_type, other_type = self.types
        slots = str.maketrans({KEY: key, TYPE: string_type if isinstance(value, str) else other_type})
        head = self.before + (f'"{KEY}"' if self.quoted else KEY) + self.after
        return head.translate(slots) + text + self.closer.translate(slots)
