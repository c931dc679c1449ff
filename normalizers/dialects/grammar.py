"""A dialect, and the parts that frame a call. Whitespace in a phrase is written as given and is optional to read."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, Literal

from normalizers.codec import Json
from normalizers.dialects.cursor import Cursor, Mismatch

Tools = Mapping[str, Json]
"""Each offered tool's name, with the schema of its arguments."""

NAME = re.compile(r"[\w./-]{0,256}", re.ASCII)
_WORD = re.compile(r"\w{0,64}", re.ASCII)


@dataclass
class Call:
    name: str
    arguments: Json = field(default_factory=dict)
    number: int = field(default=0, compare=False)
    """Its place among the conversation's calls, for dialects that write an id."""


class Part:
    plural: ClassVar[bool] = False
    """Whether one such part holds all the calls of a turn."""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        """Adds a call to `calls`, fills in the last one, or only moves on."""
        raise NotImplementedError

    def write(self, calls: Sequence[Call]) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Phrase(Part):
    text: str

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.expect(self.text)

    def write(self, calls: Sequence[Call]) -> str:
        return self.text


@dataclass(frozen=True)
class Maybe(Phrase):
    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.accept(self.text)


@dataclass(frozen=True)
class Filler(Phrase):
    """Any of `words`, in any number and order."""

    words: tuple[str, ...]

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        while any(map(cursor.accept, self.words)):
            pass


@dataclass(frozen=True)
class Closer(Phrase):
    """Follows a body that is whole without it, so it may be missing where the turn ends or `unless` begins."""

    unless: str = ""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if cursor.accept(self.text) or cursor.at_end() or (self.unless and cursor.sees(self.unless)):
            return
        cursor.skip_space()
        if not cursor.cut_inside(self.text.strip()):
            raise Mismatch
        cursor.pos = cursor.end


@dataclass(frozen=True)
class Name(Part):
    quoted: bool = False

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        cursor.skip_space()
        quote = cursor.take_any("\"'") if self.quoted else ""
        calls.append(Call(cursor.span(NAME)))
        if not calls[-1].name or not cursor.take(quote):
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

    before: str
    spell: Callable[[int], str] = str
    after: str = ""

    def read(self, cursor: Cursor, calls: list[Call], tools: Tools) -> None:
        if cursor.accept(self.before):
            cursor.span(_WORD)
            cursor.expect(self.after)

    def write(self, calls: Sequence[Call]) -> str:
        return self.before + self.spell(calls[0].number) + self.after


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    form: tuple[Part | str, ...]
    """One call, or one list of calls. Unless the dialect is anchored, it begins with a phrase."""
    _: KW_ONLY
    wrapper: tuple[str, str] = ("", "")
    """Goes round all the calls of a turn. Each call is read on its own, so either half may be missing."""
    other_wrappers: tuple[tuple[str, str], ...] = ()
    """They are read as well."""
    between: str = ""
    anchor: Literal["anywhere", "start", "whole"] = "anywhere"
    """Where it counts: after any text, only before all text, or only as the entire reply."""
    ambiguous: bool = False
    """Ordinary text may look like it, so it is read only from models that are known to write it."""

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return tuple(Phrase(part) if isinstance(part, str) else part for part in self.form)

    @cached_property
    def wrappers(self) -> tuple[tuple[str, str], ...]:
        return (self.wrapper, *self.other_wrappers)

    @cached_property
    def openers(self) -> tuple[str, ...]:
        """The markers at which a scanner should try this dialect."""
        if self.anchor != "anywhere":
            return ()
        phrases = [opener for opener, _ in self.wrappers]
        for part in self.parts:
            assert isinstance(part, Phrase)
            phrases.append(part.text)
            if not isinstance(part, Maybe):
                break
        return tuple(phrase.split()[0] for phrase in phrases if phrase)

    def read(self, cursor: Cursor, tools: Tools) -> list[Call]:
        calls = self._read_once(cursor, tools)
        while self.anchor == "whole" and not cursor.at_end():
            calls += self._read_once(cursor, tools)
        return calls

    def _read_once(self, cursor: Cursor, tools: Tools) -> list[Call]:
        """Names are checked last, so that what stands in the arguments of an unknown tool is stepped over."""
        calls: list[Call] = []
        any(cursor.accept(opener) for opener, _ in self.wrappers)
        for part in self.parts:
            part.read(cursor, calls, tools)
        any(cursor.accept(closer) for _, closer in self.wrappers)
        if not calls or any(call.name not in tools for call in calls):
            raise Mismatch
        return calls

    def write(self, calls: Sequence[Call]) -> str:
        groups = [calls] if any(part.plural for part in self.parts) else [[call] for call in calls]
        body = self.between.join("".join(part.write(group) for part in self.parts) for group in groups)
        return self.wrapper[0] + body + self.wrapper[1]
