"""Builds a dialect from the samples that a chat template wrote of the calls in `probes`.

`bodies` guesses how the arguments are written. What stands round them is the call's layout, and comparing two calls
with one tells a call's own markup from the wrapper round all. A dialect is kept only if it reads the samples back.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from normalizers.dialects import markup
from normalizers.dialects.bodies import Body, guess_bodies
from normalizers.dialects.grammar import Anchor, Closer, Dialect, Id, Name, Part, Phrase
from normalizers.dialects.objects import Object
from normalizers.dialects.probes import FIRST, IDS, MAX_SAMPLE, OVERRUN, PROBES, SECOND, read_sample, reads_back
from normalizers.dialects.tags import Tags

DERIVED = "template"
"""The name of every derived dialect."""

# Slots: control characters that stand in markup for a name, an id, and a call's number. `tags` has two more.
_NAME, _ID, _FROM_0, _FROM_1 = "\x03", "\x04", "\x05", "\x06"
_SLOT = re.compile(f"([{_NAME}-{_FROM_1}])")
_RESERVED = re.compile("[\x01-\x06]")
_ID_PARTS = {_ID: Id(digits=9), _FROM_0: Id(), _FROM_1: Id(first=1)}
_FIRST_NUMBER = re.compile(r"(?P<context>.{0,3}\D)(?P<digit>[01])(?!\d)", re.DOTALL)
_FAINT_CALL = re.compile(rf"[!-~]{{0,2}}{FIRST}[!-~]{{0,2}}")
"""A name with so little round it, such as `(now)`, occurs in ordinary sentences."""
_START_OF_JSON = re.compile(r"""(?:[\s\[{"`]|json)*""")


@dataclass(frozen=True)
class _Layout:
    """The markup round a call's body, with slots."""

    before: str
    after: str
    wrapper: tuple[str, str] = ("", "")
    between: str = ""
    overrun: str = ""
    """What follows in the sample, and is no part of the turn."""


def derive(samples: Mapping[str, str]) -> tuple[Dialect, ...]:
    """Empty if no dialect reads the samples back. Some templates need a second one, for calls after text."""
    if any(len(text) > MAX_SAMPLE or _RESERVED.search(text) for text in samples.values()):
        return ()
    second_best: tuple[Dialect, ...] = ()
    for body in guess_bodies(samples):
        dialects = _dialects_with(body, samples)
        if not dialects:
            continue
        awkward = read_sample(dialects[0], samples, "awkward")
        if awkward == PROBES["awkward"]:
            return dialects
        if not awkward and not second_best:  # At least it misreads nothing. Some templates escape nothing.
            second_best = dialects
    return second_best


def _dialects_with(body: Body, samples: Mapping[str, str]) -> tuple[Dialect, ...]:
    layout = _layout(body, samples)
    if layout is None:
        return ()
    if isinstance(body.part, Object) == (_NAME in layout.before):
        return ()  # The tool must be named either in the body or before it.
    dialect = _with_bare_form(_dialect(body.part, layout, samples), layout, samples)
    if not reads_back(dialect, samples, "strings", "numbers", "two"):
        return ()
    if _FAINT_CALL.fullmatch(markup.without_space(dialect.write(PROBES["none"]))):
        dialect = replace(dialect, anchor="whole")
    if dialect.anchor == "whole" and not dialect.enclosed and layout.between.strip(",; \n"):
        # The prompt ends with the first call's marker, so the samples show that only between two calls.
        return dialect, replace(dialect, form=(layout.between, *dialect.form), between="", anchor="anywhere")
    return (dialect,)


def _layout(body: Body, samples: Mapping[str, str]) -> _Layout | None:
    probe = "two" if "two" in samples else "strings"
    gaps = body.pattern.split(samples[probe])
    if len(gaps) != len(PROBES[probe]) + 1:
        return None
    if probe == "two":
        first, middle, last = _with_slots(gaps)
        return _layout_of_two(first, middle, last, overruns=OVERRUN in samples)
    first, last = _with_slots(gaps)
    after = _first_piece(last) if OVERRUN in samples else last
    return _Layout(first, after, overrun=last.lstrip().removeprefix(after.lstrip()))


def _layout_of_two(first: str, middle: str, last: str, overruns: bool) -> _Layout | None:
    """From the markup before, between and after two bodies. What both calls have is a call's own."""
    before = markup.shared_end(first, middle)
    middle = middle.removesuffix(before)
    after = markup.shared_start(middle, last)
    opener, closer = first.removesuffix(before), last.removeprefix(after)
    overrun = ""
    if overruns:
        rest = closer.lstrip()
        closer = _first_piece(closer) if opener.strip() else ""
        overrun = rest.removeprefix(closer)
    if _SLOT.search(opener + closer):
        return None
    return _Layout(before, after, (opener, closer), middle.removeprefix(after), overrun)


def _first_piece(text: str) -> str:
    return next(iter(markup.pieces(text)), "")


def _with_slots(gaps: Sequence[str]) -> list[str]:
    """`gaps` stand round the bodies of one call or of two."""
    gaps = [re.sub(f"{FIRST}|{SECOND}", _NAME, gap) for gap in gaps]
    gaps = [re.sub("|".join(IDS), _ID, gap) for gap in gaps]
    for number in _FIRST_NUMBER.finditer(gaps[0]):
        context, digit = number["context"], int(number["digit"])
        if len(gaps) == 3:
            counts_calls = f"{context}{digit + 1}" in gaps[1]
        else:
            counts_calls = digit == 0 and not context[-1].isalnum()
        if counts_calls:
            slot = _FROM_1 if digit else _FROM_0
            gaps = [re.sub(rf"(?<={re.escape(context)})\d+", slot, gap) for gap in gaps]
    return gaps


def _parts(text: str, named: bool) -> list[Part]:
    """`named` says that the call has named its tool already."""
    parts: list[Part] = []
    for piece in _SLOT.split(text):
        if piece == _NAME:
            parts.append(Name(again=named))
            named = True
        elif piece in _ID_PARTS:
            parts.append(_ID_PARTS[piece])
        elif piece:
            parts.append(Phrase(piece))
    return parts


def _dialect(body: Part, layout: _Layout, samples: Mapping[str, str]) -> Dialect:
    after = layout.after
    if isinstance(body, Tags):  # Its arguments end at the first word after them.
        body = replace(body, end=re.split(rf"(?<=\S)\s|{_SLOT.pattern}", after)[0])
        after = after.removeprefix(body.end)
    form = [*_parts(layout.before, named=False), body, *_parts(after, named=True)]
    if type(form[-1]) is Phrase:
        form[-1] = Closer(form[-1].text)
    enclosed = bool(layout.wrapper[0].strip()) and not markup.MARKER.match(layout.before.lstrip())
    opening = layout.wrapper[0] + layout.before
    marked = any(marker[1:-1] != _NAME for marker in markup.markers(opening))  # `<NAME>` is no marker.
    return Dialect(
        DERIVED,
        tuple(form),
        wrapper=layout.wrapper,
        enclosed=enclosed,
        between=layout.between,
        anchor=_anchor(opening if enclosed else layout.before, marked),
        ambiguous=not marked,
        samples=samples,
    )


def _anchor(opening: str, marked: bool) -> Anchor:
    """A form with no marker, which begins with no word of its own either, must be the whole reply."""
    opener = _SLOT.split(opening)[0]
    if not opener.strip():
        return "start" if marked else "whole"
    is_json = _START_OF_JSON.fullmatch(opener) or opener.lstrip().startswith(("{", '[{"'))
    return "whole" if is_json and not marked else "anywhere"


def _with_bare_form(dialect: Dialect, layout: _Layout, samples: Mapping[str, str]) -> Dialect:
    """For a template that leaves out more than the arguments when there are none."""
    if reads_back(dialect, samples, "none"):
        return dialect
    bare = _with_slots([samples["none"]])[0].strip()
    for ending in (layout.overrun, layout.wrapper[1]):
        bare = bare.removesuffix(ending.strip()).rstrip()
    bare = bare.removeprefix(layout.wrapper[0].strip())
    if _NAME not in bare:
        return dialect
    return replace(dialect, bare_form=tuple(_parts(bare, named=False)))
