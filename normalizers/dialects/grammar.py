"""A dialect, and the parts that frame a call. Whitespace in a phrase is written as given and is optional to read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, Literal

from normalizers.codec import Json
from normalizers.dialects.cursor import Cursor, Mismatch
from normalizers.dialects.schemas import Schema
from normalizers.dialects.values import parse_value

Tools = Mapping[str, Json]
"""Each offered tool's name, with the schema of its arguments."""

Anchor = Literal["anywhere", "start", "whole"]

NAME = re.compile(r"[\w./-]{0,256}", re.ASCII)
_ID = re.compile(r"[\w-]{0,64}", re.ASCII)
_COUNT = re.compile(r"\w{0,64}", re.ASCII)
_JOINT = re.compile(r'(?<=[{\[,:])(?=["{])|(?<=")(?=[,:}])|(?<=[>\]])(?=[<\[{])')
_SPARE_BRACKETS = re.compile(r"[\s}\]]{0,8}")
_ENVELOPES = ("arguments", "input")


@dataclass
class Call:
    """A tool's name, and what it is given."""

    name: str
    arguments: Json = field(default_factory=dict)
    number: int = field(default=0, compare=False)
    """Its place among the conversation's calls, for dialects that write an id."""


def schema_for(call: Call, tools: Tools) -> Schema:
    return Schema.of(tools.get(call.name, {}))


def is_envelope(key: str, schema: Schema) -> bool:
    """Whether a model may have put all the arguments under `key`."""
    return key in _ENVELOPES and bool(schema.keys) and key not in schema.keys


def unwrap(call: Call, schema: Schema) -> None:
    """Takes the arguments out of an envelope, if that is all there is."""
    if len(call.arguments) != 1:
        return
    [(key, value)] = call.arguments.items()
    if is_envelope(key, schema):
        inner = parse_value(value) if isinstance(value, str) else value
        if isinstance(inner, dict):
            call.arguments = inner


class Part:
    """One step in a call's markup."""

    plural: ClassVar[bool] = False
    """Whether one such part holds all the calls of a turn."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        """Adds a call to `calls`, fills in the last one, or only moves on."""
        raise NotImplementedError

    def write(self, calls: Sequence[Call]) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Phrase(Part):
    """Fixed text."""

    text: str

    @cached_property
    def spaced(self) -> str:
        """With a space between two markers, and wherever JSON may have one."""
        return _JOINT.sub(" ", self.text)

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.expect(self.spaced)

    def write(self, calls: Sequence[Call]) -> str:
        return self.text


@dataclass(frozen=True)
class Maybe(Phrase):
    """Fixed text that may be missing."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.accept(self.spaced)


@dataclass(frozen=True)
class Filler(Phrase):
    """Any of `words`, in any number and order."""

    words: tuple[str, ...]

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        while cursor.accept_any(self.words):
            pass


@dataclass(frozen=True)
class Closer(Phrase):
    """Follows a body that is whole without it, so it may be missing where the turn or the call visibly ends."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if cursor.accept(self.spaced) or cursor.at_end() or cursor.sees_sequel():
            return
        cursor.skip_space()
        if cursor.cut_inside(self.text.strip()):
            cursor.pos = cursor.end
        elif cursor.lenient:
            cursor.span(_SPARE_BRACKETS)
            cursor.expect(self.spaced)
        else:
            raise Mismatch


@dataclass(frozen=True)
class Name(Part):
    """The tool's name."""

    quoted: bool = False
    again: bool = False
    """The call has named its tool already, and must name the same one."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.skip_space()
        quote = cursor.take_any("\"'") if self.quoted else ""
        name = cursor.span(NAME)
        stem = name.rstrip("./-")
        if name not in tools and stem in tools:  # The rest begins the next phrase.
            cursor.pos -= len(name) - len(stem)
            name = stem
        if not name or not cursor.take(quote):
            raise Mismatch
        if not self.again:
            calls.append(Call(name))
        elif name != calls[-1].name:
            raise Mismatch

    def write(self, calls: Sequence[Call]) -> str:
        return f'"{calls[0].name}"' if self.quoted else calls[0].name


class NameLine(Part):
    """An offered name, at once, and a line break: for markers so weak that they need the evidence."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        line = cursor.take_any(f"{name}\n" for name in tools)
        if not line:
            raise Mismatch
        calls.append(Call(line[:-1]))

    def write(self, calls: Sequence[Call]) -> str:
        return f"{calls[0].name}\n"


@dataclass(frozen=True)
class Id(Part):
    """An optional id between two phrases. What the model wrote there is not kept: it is rarely unique."""

    before: str = ""
    after: str = ""
    _: KW_ONLY
    first: int = 0
    digits: int = 1

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if cursor.accept(self.before):
            cursor.skip_space()
            cursor.span(_ID if self.digits > 1 else _COUNT)
            cursor.expect(self.after)

    def write(self, calls: Sequence[Call]) -> str:
        return f"{self.before}{calls[0].number + self.first:0{self.digits}}{self.after}"


def _parts(form: tuple[Part | str, ...]) -> tuple[Part, ...]:
    return tuple(Phrase(part) if isinstance(part, str) else part for part in form)


@dataclass(frozen=True, eq=False)
class Dialect:
    """One way to write calls."""

    name: str
    form: tuple[Part | str, ...]
    """One call, or one list of calls. Unless the dialect is anchored or enclosed, it begins with a phrase."""
    _: KW_ONLY
    bare_form: tuple[Part | str, ...] = ()
    """A call with no arguments, if that is written in another way."""
    wrapper: tuple[str, str] = ("", "")
    """Goes round all the calls of a turn. Each call is read on its own, so either half may be missing."""
    other_wrappers: tuple[tuple[str, str], ...] = ()
    """They are read as well."""
    enclosed: bool = False
    """Only the wrapper marks the calls, so it must be there, and they are read together."""
    between: str = ""
    anchor: Anchor = "anywhere"
    """Where it counts: after any text, only before all text, or only as the entire reply."""
    ambiguous: bool = False
    """Ordinary text may look like it, so it is read only from models that are known to write it."""
    samples: Mapping[str, str] | None = None
    """What a chat template wrote, if the dialect was derived from that."""

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return _parts(self.form)

    @cached_property
    def wrappers(self) -> tuple[tuple[str, str], ...]:
        return (self.wrapper, *self.other_wrappers)

    @cached_property
    def openers(self) -> tuple[str, ...]:
        """The markers at which a scanner should try this dialect."""
        if self.anchor != "anywhere":
            return ()
        phrases = [Phrase(opener) for opener, _ in self.wrappers]
        if not self.enclosed:
            phrases += self._first_phrases()
        return tuple(phrase.spaced.split()[0] for phrase in phrases if phrase.text.strip())

    def _first_phrases(self) -> Iterator[Phrase]:
        """Those with which a call may begin."""
        for part in self.parts:
            assert isinstance(part, Phrase)
            yield part
            if not isinstance(part, Maybe):
                return

    @property
    def marked(self) -> bool:
        """Whether its marker shows that a call was meant, even before the rest has parsed."""
        return not self.ambiguous and self.anchor != "whole"

    @cached_property
    def closer(self) -> str:
        """The phrase that ends a call, if one does."""
        last = self.parts[-1]
        return last.spaced if isinstance(last, Closer | Maybe) else ""

    @cached_property
    def spare_closer(self) -> str:
        """What a model may write once too often after a call, and cannot be the start of anything else."""
        if not self.marked or any(opener.startswith(self.closer.strip()) for opener in self.openers):
            return ""
        return self.closer

    @cached_property
    def _sequels(self) -> tuple[str, ...]:
        phrases = [*self.openers, *(closer for _, closer in self.wrappers), self.closer]
        if self.enclosed:
            phrases.append(self.between)
        return tuple(filter(str.strip, phrases))

    def read(self, cursor: Cursor, tools: Tools, drafts: list[Call] | None = None) -> list[Call]:
        """Where it raises, a drafting cursor leaves in `drafts` what has been read."""
        calls = [] if drafts is None else drafts
        cursor.sequels = self._sequels
        read_once = self._read_enclosed if self.enclosed else self._read_wrapped
        while True:
            known = len(calls)
            read_once(cursor, tools, calls)
            # Names are checked last, so that what stands in the arguments of an unknown tool is stepped over.
            if len(calls) == known or any(call.name not in tools for call in calls[known:]):
                raise Mismatch
            if self.anchor != "whole" or cursor.at_end():
                return calls

    def _read_wrapped(self, cursor: Cursor, tools: Tools, calls: list[Call]) -> None:
        cursor.accept_any(opener for opener, _ in self.wrappers)
        self._read_call(cursor, tools, calls)
        if not cursor.accept_any(closer for _, closer in self.wrappers if closer):
            cursor.accept(self.between)

    def _read_enclosed(self, cursor: Cursor, tools: Tools, calls: list[Call]) -> None:
        opener, closer = self.wrapper
        Phrase(opener).read(cursor, calls, tools)
        self._read_call(cursor, tools, calls)
        while not cursor.at_end():
            start, known = cursor.pos, len(calls)
            try:
                cursor.expect(self.between)
                self._read_call(cursor, tools, calls)
            except Mismatch:
                if any(call.name in tools for call in calls[known:]):
                    raise
                del calls[known:]
                cursor.pos = start
                break
        cursor.sequels = ()
        Closer(closer).read(cursor, calls, tools)

    def _read_call(self, cursor: Cursor, tools: Tools, calls: list[Call]) -> None:
        if self.bare_form and self._read_bare_call(cursor, tools, calls):
            return
        if cursor.lenient and self.openers:
            opener = self.openers[-1]
            if cursor.sees(f"{opener} {opener}"):
                cursor.expect(opener)
        self._read_parts(self.parts, cursor, tools, calls)

    def _read_bare_call(self, cursor: Cursor, tools: Tools, calls: list[Call]) -> bool:
        start, known = cursor.pos, len(calls)
        with suppress(Mismatch):
            self._read_parts(_parts(self.bare_form), cursor, tools, calls)
            if cursor.sees_sequel() or cursor.at_own_end():
                return True
        del calls[known:]
        cursor.pos = start
        return False

    def _read_parts(self, parts: tuple[Part, ...], cursor: Cursor, tools: Tools, calls: list[Call]) -> None:
        for part in parts:
            part.read(cursor, calls, tools)
            if self.ambiguous and calls and calls[-1].name not in tools:
                raise Mismatch  # Ordinary text must not be held for longer.

    def write(self, calls: Sequence[Call]) -> str:
        if any(part.plural for part in self.parts):
            text = self._write_group(calls)
        else:
            text = self.between.join(self._write_group([call]) for call in calls)
        opener, closer = self.wrapper
        return opener + text + closer

    def _write_group(self, calls: Sequence[Call]) -> str:
        parts = _parts(self.bare_form) if self.bare_form and not calls[0].arguments else self.parts
        return "".join(part.write(calls) for part in parts)
