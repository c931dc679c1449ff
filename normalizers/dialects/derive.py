"""Builds a dialect from calls that a chat template wrote.

The calls of `PROBES` are made of unmistakable words, so all else in a sample is markup. Comparing two arguments gives
their tags, comparing strings with numbers gives quotes and type hints, and comparing two calls gives the wrapper.
A dialect is kept only if it reads the samples back.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from normalizers.codec import Json
from normalizers.dialects import markup
from normalizers.dialects.cursor import Cursor, Mismatch
from normalizers.dialects.grammar import Call, Closer, Dialect, Id, Name, Part, Phrase
from normalizers.dialects.objects import Arguments, Object
from normalizers.dialects.tags import KEY, TYPE, Elements, Tags
from normalizers.dialects.values import PYTHON, Syntax

DERIVED = "template"
"""The name of every derived dialect."""
FIRST, SECOND = "zqfirst", "zqsecond"
IDS = ("zqidaaaaa", "zqidbbbbb")
"""Some templates take only ids of nine characters."""
MAX_SAMPLE = 4000

_KEYS = ("zqa", "zqz")  # In alphabetical order, since some templates sort them.
_STRINGS = dict(zip(_KEYS, ("zqvalue", "zqworth"), strict=True))
_NUMBERS = dict(zip(("zqb", "zqy"), (73519, 86427), strict=True))
_AWKWARD = {"zqa": 'a < b & "c"\nd', "zqb": 7, "zqc": True, "zqd": {"list": ["x", "y"]}, "zqz": "zqworth"}
_TYPES = {"zqa": "string", "zqb": "integer", "zqc": "boolean", "zqy": "integer", "zqz": "string"}
_LIST = {"type": "array", "items": {"type": "string"}, "description": "A list."}
_OBJECT = {"type": "object", "properties": {"list": _LIST}, "additionalProperties": True, "description": "An object."}
"""Some templates fail on a schema that leaves out a description or `additionalProperties`."""
SCHEMA: Json = {
    "type": "object",
    "properties": {key: {"type": kind, "description": "A value."} for key, kind in _TYPES.items()} | {"zqd": _OBJECT},
    "required": [],
}
PROBES = {
    "strings": [Call(FIRST, _STRINGS)],
    "numbers": [Call(FIRST, _NUMBERS)],
    "awkward": [Call(FIRST, _AWKWARD)],
    "none": [Call(FIRST)],
    "two": [Call(FIRST, _STRINGS), Call(SECOND, _STRINGS, 1)],
}
"""A sample has the name of its probe. It begins with the markup, and ends with the turn unless `OVERRUN` is set."""
OVERRUN = "overrun"

_TOOLS = {FIRST: SCHEMA, SECOND: SCHEMA}
_NAME, _ID, _FROM_0, _FROM_1 = "\x03", "\x04", "\x05", "\x06"
_SLOT = re.compile(f"([{_NAME}-{_FROM_1}])")
_IDS = {_ID: Id(digits=9), _FROM_0: Id(), _FROM_1: Id(first=1)}
_PLAIN_JSON = re.compile(r"""(?:[\s\[{"`]|json)*""")


@dataclass(frozen=True)
class _Body:
    """The part that holds a call's arguments, and its text in the `strings` sample."""

    part: Part
    text: re.Pattern[str]


@dataclass(frozen=True)
class _Layout:
    """The markup round a call's body, with slots for its name and id."""

    before: str
    after: str
    wrapper: tuple[str, str] = ("", "")
    between: str = ""
    overrun: str = ""


def derive(samples: Mapping[str, str]) -> tuple[Dialect, ...]:
    """Empty if no dialect reads the samples back."""
    if any(len(text) > MAX_SAMPLE or re.search("[\x01-\x06]", text) for text in samples.values()):
        return ()
    silent = None  # It cannot read the awkward sample, but does not misread it: some templates escape nothing.
    for body in _bodies(samples):
        layout = _layout(samples, body)
        dialect = layout and _dialect(samples, layout, body.part)
        if not layout or not dialect or not reads_back(dialect, samples, "strings", "numbers", "two"):
            continue
        awkward = _read(dialect, samples.get("awkward", ""), 1)
        if awkward == PROBES["awkward"]:
            return (dialect, *_after_text(dialect, layout))
        if not awkward:
            silent = silent or (dialect, *_after_text(dialect, layout))
    return silent or ()


def reads_back(dialect: Dialect, samples: Mapping[str, str], *names: str) -> bool:
    return all(_read(dialect, samples[name], len(PROBES[name])) == PROBES[name] for name in names if name in samples)


def _read(dialect: Dialect, text: str, count: int) -> list[Call]:
    cursor, dialect = Cursor(text), replace(dialect, anchor="start") if dialect.anchor == "whole" else dialect
    calls: list[Call] = []
    try:
        while len(calls) < count:
            calls += dialect.read(cursor, _TOOLS)
    except Mismatch:
        return []
    return calls


# The body.


def _bodies(samples: Mapping[str, str]) -> Iterator[_Body]:
    text = samples.get("strings", "")
    if FIRST in text and _KEYS[0] in text:
        yield from _json_bodies(text)
        with suppress(ValueError):  # A word is missing.
            yield from _tag_bodies(text, samples.get("numbers", ""))


def _json_bodies(text: str) -> Iterator[_Body]:
    """The outermost first: an object that holds the name, and then the arguments alone."""
    for start in [brace.start() for brace in re.finditer(r'"?\{', text[: text.index(_KEYS[0])])][-8:]:
        cursor = Cursor(text, start)
        try:
            value = PYTHON.value(cursor)
        except Mismatch:
            continue
        found = text[start : cursor.pos]
        pattern = re.compile(re.sub(rf"{FIRST}|{IDS[0]}|\b\d\b", r"\\w+", re.escape(found)))
        if FIRST not in found:
            yield _Body(Arguments(quoted=isinstance(value, str), python="'" in found), pattern)
        elif isinstance(value, dict) and FIRST not in text[:start]:
            yield _Body(Object(_object_keys(value), marked=bool(markup.markers(text[:start]))), pattern)


def _object_keys(value: Json) -> tuple[str, str] | None:
    if FIRST in value:
        return None
    name = next((key for key, item in value.items() if item == FIRST), "name")
    arguments = next((key for key, item in value.items() if _KEYS[0] in str(item) and key != "function"), "arguments")
    return name, arguments


def _gaps(text: str, arguments: Mapping[str, Any]) -> list[str]:
    """The text before the first key, and after each key and value but the second key."""
    gaps = []
    for word in (word for pair in arguments.items() for word in map(str, pair)):
        at = text.index(word)
        gaps.append(text[:at])
        text = text[at + len(word) :]
    head, after, between, _, tail = (re.sub("|".join(arguments), KEY, gap) for gap in (*gaps, text))
    return [head, after, between, tail]


def _typed(strings: str, numbers: str, types: list[str]) -> str:
    """`strings`, with a slot for each word in which `numbers` differs. The two words go to `types`."""
    ours, theirs = re.split(r"(\w+)", strings), re.split(r"(\w+)", numbers)
    if len(ours) != len(theirs):
        return strings
    for at, (word, other) in enumerate(zip(ours, theirs, strict=True)):
        if word != other:
            ours[at], types[:] = TYPE, (word, other)
    return "".join(ours)


def _tag_bodies(strings: str, numbers: str) -> Iterator[_Body]:
    of_strings, of_numbers = _gaps(strings, _STRINGS), _gaps(numbers, _NUMBERS)
    quotes = (of_strings[1].removeprefix(of_numbers[1]), of_strings[2].removesuffix(of_numbers[2]))
    quoted = of_strings[1].startswith(of_numbers[1]) and of_strings[2].endswith(of_numbers[2]) and all(quotes)
    types = ["", ""]
    gaps = of_numbers if quoted else [_typed(*pair, types) for pair in zip(of_strings, of_numbers, strict=True)]
    head, after, between, tail = gaps
    closer = markup.shared_start(between, tail)
    if len(markup.shared_end(head, between)) > len(between) - len(closer) and not closer.strip():
        closer = between.removesuffix(markup.shared_end(head, between))
    before = markup.shared_end(head, between.removeprefix(closer))
    separator = between.removeprefix(closer).removesuffix(before)
    tags = Tags(before, after, closer, "", separator=separator, types=(types[0], types[1]))

    def body(part: Part, written: str) -> _Body:
        return _Body(part, re.compile(re.escape(written)))

    if quoted:
        written = replace(tags, syntax=Syntax(quotes)).write(PROBES["strings"])
        yield body(replace(tags, syntax=PYTHON if quotes[0] in "\"'" else Syntax(quotes)), written)
        return
    for escapes in ("", "cdata", "entities"):
        yield body(replace(tags, escapes=escapes), tags.write(PROBES["strings"]))
    if element := re.match(f"(.*)</{KEY}>\\s*\\1</([^<>]+)>", tail):
        elements = Elements(element[1], element[2])
        words = elements.write(PROBES["strings"]).split(">")
        yield _Body(elements, re.compile(r">\s*".join(map(re.escape, words)).removesuffix(r"\s*")))


# What stands round the body.


def _slotted(texts: Sequence[str]) -> list[str]:
    """With slots for names, ids and the digits that count the calls."""
    texts = [re.sub("|".join(IDS), _ID, re.sub(f"{FIRST}|{SECOND}", _NAME, text)) for text in texts]
    for digit in re.finditer(r"(.{0,3}\D)([01])(?!\d)", texts[0], re.DOTALL):
        context, first = digit[1], int(digit[2])
        counts = f"{context}{first + 1}" in texts[1] if len(texts) == 3 else not (first or context[-1].isalnum())
        if counts:
            texts = [re.sub(f"(?<={re.escape(context)})\\d+", (_FROM_0, _FROM_1)[first], text) for text in texts]
    return texts


def _layout(samples: Mapping[str, str], body: _Body) -> _Layout | None:
    gaps = body.text.split(samples.get("two") or samples["strings"])
    if len(gaps) != (3 if "two" in samples else 2):
        return None
    lead, *middle, tail = _slotted(gaps)
    if not middle:
        after = "".join(markup.pieces(tail)[:1]) if OVERRUN in samples else tail
        return _Layout(lead, after, overrun=tail.lstrip().removeprefix(after.lstrip()))
    before = markup.shared_end(lead, middle[0])
    after = markup.shared_start(middle[0].removesuffix(before), tail)
    opener, closer, overrun = lead.removesuffix(before), tail.removeprefix(after), ""
    if OVERRUN in samples:
        pairing = "".join(markup.pieces(closer)[:1]) if opener.strip() else ""
        closer, overrun = pairing, closer.lstrip().removeprefix(pairing)
    if _SLOT.search(opener + closer):
        return None
    return _Layout(before, after, (opener, closer), middle[0].removesuffix(before).removeprefix(after), overrun)


def _parts(text: str, named: bool) -> list[Part]:
    """`named` says that the call has named its tool already."""
    parts: list[Part] = []
    for piece in filter(None, _SLOT.split(text)):
        parts.append(Name(again=named) if piece == _NAME else _IDS.get(piece) or Phrase(piece))
        named = named or piece == _NAME
    return parts


def _dialect(samples: Mapping[str, str], layout: _Layout, body: Part) -> Dialect | None:
    if isinstance(body, Object) == (_NAME in layout.before):
        return None
    after = layout.after
    if isinstance(body, Tags):
        body = replace(body, end=re.split(rf"(?<=\S)\s|{_SLOT.pattern}", after)[0])
        after = after.removeprefix(body.end)
    form = [*_parts(layout.before, named=False), body, *_parts(after, named=True)]
    if type(form[-1]) is Phrase:
        form[-1] = Closer(form[-1].text)
    enclosed = bool(layout.wrapper[0].strip()) and not markup.MARKER.match(layout.before.lstrip())
    lead = layout.wrapper[0] + layout.before
    marked = any(marker[1:-1] != _NAME for marker in markup.markers(lead))
    anchor = _anchor(lead if enclosed else layout.before, marked)
    dialect = Dialect(
        DERIVED,
        tuple(form),
        wrapper=layout.wrapper,
        enclosed=enclosed,
        between=layout.between,
        anchor=anchor,
        ambiguous=not marked,
        samples=samples,
    )
    if reads_back(dialect, samples, "none"):
        return dialect
    bare = _slotted([samples["none"], ""])[0].strip()
    for ending in (layout.overrun, layout.wrapper[1]):
        bare = bare.removesuffix(ending.strip()).rstrip()
    bare = bare.removeprefix(layout.wrapper[0].strip())
    return replace(dialect, bare_form=tuple(_parts(bare, named=False))) if _NAME in bare else dialect


def _anchor(lead: str, marked: bool) -> Literal["anywhere", "start", "whole"]:
    """A form with no marker, which begins with no word of its own either, must be the whole reply."""
    opener = _SLOT.split(lead)[0]
    if not opener.strip():
        return "start" if marked else "whole"
    is_json = _PLAIN_JSON.fullmatch(opener) or opener.lstrip().startswith(("{", '[{"'))
    return "whole" if is_json and not marked else "anywhere"


def _after_text(dialect: Dialect, layout: _Layout) -> tuple[Dialect, ...]:
    """If the prompt ends with the first call's marker, the samples show that only between two calls."""
    if dialect.anchor != "whole" or dialect.enclosed or not layout.between.strip(",; \n"):
        return ()
    return (replace(dialect, form=(layout.between, *dialect.form), between="", anchor="anywhere"),)
