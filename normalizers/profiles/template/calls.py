"""Cuts the probe calls out of the renderings, and finds the dialect in which they are written."""

from collections.abc import Mapping

from normalizers.dialects import markup
from normalizers.dialects.catalog import BARE_JSON, DIALECTS
from normalizers.dialects.derive import derive
from normalizers.dialects.grammar import Dialect
from normalizers.dialects.probes import FIRST, LAST_VALUE, OVERRUN, PROBES, SECOND, reads_back
from normalizers.profiles.template.conversations import RESULT
from normalizers.profiles.template.frame import Frame
from normalizers.profiles.template.renderings import Renderings


def find_dialects(renderings: Renderings, frame: Frame) -> tuple[Dialect, ...]:
    """A built-in dialect that writes the same stands in for a derived one, since it knows its family's slips."""
    samples = _samples(renderings, frame)
    derived = derive(samples)
    if not derived:
        return ()
    if derived[0].anchor == "whole" and reads_back(BARE_JSON, samples, *PROBES):
        return ()  # Every profile reads that.
    built_in = _built_in_like(derived[0], samples)
    return (built_in,) if built_in else derived


def drops_second_call(renderings: Renderings) -> bool:
    calls = renderings.turn("two").partition(RESULT)[0]
    return FIRST in calls and SECOND not in calls and not _has_both_calls(calls)


def _has_both_calls(text: str) -> bool:
    return len(LAST_VALUE.findall(text)) >= 2


def _samples(renderings: Renderings, frame: Frame) -> dict[str, str]:
    samples = {}
    boundaries = frame.boundaries
    for name in PROBES:
        text = frame.strip_from(renderings.turn(name)).partition(RESULT)[0]
        if FIRST not in text or (name == "two" and not _has_both_calls(text)):
            continue
        end, boundary = _end_of_calls(text, boundaries)
        samples[name] = text[:end].rstrip()
        if name == "strings":  # It comes first, and shows at which of them a turn of calls ends.
            boundaries = [boundary] if boundary else []
    if not boundaries:
        samples[OVERRUN] = ""
    return samples


def _end_of_calls(text: str, boundaries: list[str]) -> tuple[int, str]:
    """The place of the first boundary after the last value, and that boundary. With none, the end of the text."""
    start = max((value.end() for value in LAST_VALUE.finditer(text)), default=text.index(FIRST))
    found = [(text.index(boundary, start), boundary) for boundary in boundaries if boundary in text[start:]]
    return min(found, default=(len(text), ""))


def _built_in_like(derived: Dialect, samples: Mapping[str, str]) -> Dialect | None:
    calls = PROBES["two" if "two" in samples else "strings"]
    written = markup.without_space(derived.write(calls))
    for dialect in DIALECTS.values():
        if markup.without_space(dialect.write(calls)) == written and reads_back(dialect, samples, *PROBES):
            return dialect
    return None
