"""Guesses from samples how a template writes the body of a call: the part that holds its arguments.

The text between two arguments gives their tags, and comparing strings with numbers gives quotes and type hints.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from normalizers.codec import Json
from normalizers.dialects import markup
from normalizers.dialects.cursor import Cursor, Mismatch
from normalizers.dialects.elements import Elements
from normalizers.dialects.grammar import Part
from normalizers.dialects.objects import Arguments, Object
from normalizers.dialects.probes import FIRST, FIRST_KEY, IDS, NUMBERS, PROBES, STRINGS
from normalizers.dialects.tags import KEY, TYPE, Tags
from normalizers.dialects.values import PYTHON, Syntax

_MOST_BRACES = 8
_VARYING = re.compile(rf"{FIRST}|{IDS[0]}|\b\d\b")
"""What differs from one call to the next: its name, its id and its number."""


class Body(NamedTuple):
    """A part that may read the arguments, and a pattern for its text in the samples with strings."""

    part: Part
    pattern: re.Pattern[str]


class _Gaps(NamedTuple):
    """The markup in a call with two arguments."""

    before_first_key: str
    after_key: str
    between_arguments: str
    after_last_value: str


def guess_bodies(samples: Mapping[str, str]) -> Iterator[Body]:
    """The likeliest first."""
    strings = samples.get("strings", "")
    if FIRST not in strings or FIRST_KEY not in strings:
        return
    yield from _json_bodies(strings)
    string_gaps = _gaps(strings, STRINGS)
    number_gaps = _gaps(samples.get("numbers", ""), NUMBERS)
    if string_gaps is None or number_gaps is None:
        return
    if quotes := _quotes(string_gaps, number_gaps):
        yield _literals_body(number_gaps, quotes)
    else:
        yield from _text_bodies(string_gaps, number_gaps)


def _json_bodies(text: str) -> Iterator[Body]:
    """The outermost first: an object that holds the name, and then the arguments alone."""
    braces = list(re.finditer(r'"?\{', text.partition(FIRST_KEY)[0]))
    for brace in braces[-_MOST_BRACES:]:
        cursor = Cursor(text, brace.start())
        try:
            value = PYTHON.value(cursor)
        except Mismatch:
            continue
        before, written = text[: brace.start()], text[brace.start() : cursor.pos]
        pattern = re.compile(_VARYING.sub(r"\\w+", re.escape(written)))
        if FIRST not in written:
            yield Body(Arguments(quoted=isinstance(value, str), python="'" in written), pattern)
        elif isinstance(value, dict) and FIRST not in before:
            yield Body(Object(_object_keys(value), marked=bool(markup.markers(before))), pattern)


def _object_keys(call: Json) -> tuple[str, str] | None:
    if FIRST in call:
        return None
    name_key, arguments_key = "name", "arguments"
    for key, value in call.items():
        if value == FIRST:
            name_key = key
        elif FIRST_KEY in str(value) and key != "function":
            arguments_key = key
    return name_key, arguments_key


def _gaps(text: str, arguments: Json) -> _Gaps | None:
    """None if a key or a value is missing. A key that is written again, as in a closing tag, becomes `KEY`."""
    gaps = []
    for key, value in arguments.items():
        for word in (key, str(value)):
            gap, found, text = text.partition(word)
            if not found:
                return None
            gaps.append(gap)
    first, after_key, between, _, last = (re.sub("|".join(arguments), KEY, gap) for gap in (*gaps, text))
    return _Gaps(first, after_key, between, last)


def _quotes(strings: _Gaps, numbers: _Gaps) -> tuple[str, str] | None:
    """What stands round a string and not round a number."""
    if not strings.after_key.startswith(numbers.after_key):
        return None
    if not strings.between_arguments.endswith(numbers.between_arguments):
        return None
    opener = strings.after_key.removeprefix(numbers.after_key)
    closer = strings.between_arguments.removesuffix(numbers.between_arguments)
    return (opener, closer) if opener and closer else None


def _tags(gaps: _Gaps) -> Tags:
    """Between two arguments stand the closer of one, a separator, and what comes before any key."""
    between = gaps.between_arguments
    closer = markup.shared_start(between, gaps.after_last_value)
    if not closer.strip():  # Whitespace that could belong to either goes with the key.
        closer = closer[: len(between) - len(markup.shared_end(gaps.before_first_key, between))]
    rest = between.removeprefix(closer)
    before = markup.shared_end(gaps.before_first_key, rest)
    return Tags(before, gaps.after_key, closer, "", separator=rest.removesuffix(before))


def _pattern_of(tags: Tags) -> re.Pattern[str]:
    return re.compile(re.escape(tags.write(PROBES["strings"])))


def _literals_body(gaps: _Gaps, quotes: tuple[str, str]) -> Body:
    tags = replace(_tags(gaps), syntax=Syntax(quotes))
    if quotes[0] in ('"', "'"):
        return Body(replace(tags, syntax=PYTHON), _pattern_of(tags))
    return Body(tags, _pattern_of(tags))


def _text_bodies(strings: _Gaps, numbers: _Gaps) -> Iterator[Body]:
    gaps, types = _with_type_hints(strings, numbers)
    tags = replace(_tags(gaps), types=types)
    if TYPE not in gaps.after_key and numbers.after_key != strings.after_key:  # Only one of the two has a hint.
        tags = replace(tags, other_afters=(numbers.after_key,))
    for escapes in ("", "cdata", "entities"):
        yield Body(replace(tags, escapes=escapes), _pattern_of(tags))
    if closers := re.match(rf"(?P<prefix>.*)</{KEY}>\s*(?P=prefix)</(?P<parent>[^<>]+)>", gaps.after_last_value):
        elements = Elements(closers["prefix"], closers["parent"])
        words = elements.write(PROBES["strings"]).split(">")
        yield Body(elements, re.compile(r">\s*".join(map(re.escape, words)).removesuffix(r"\s*")))


def _with_type_hints(strings: _Gaps, numbers: _Gaps) -> tuple[_Gaps, tuple[str, str]]:
    """`strings`, with `TYPE` for each word in which `numbers` differs; and the two words."""
    gaps, types = [], ("", "")
    for string_gap, number_gap in zip(strings, numbers, strict=True):
        words, others = re.split(r"(\w+)", string_gap), re.split(r"(\w+)", number_gap)
        if len(words) == len(others):
            for at, other in enumerate(others):
                if words[at] != other:
                    types = (words[at], other)
                    words[at] = TYPE
        gaps.append("".join(words))
    return _Gaps(*gaps), types
