"""The instruments of several processes, read as those of one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from gateway.telemetry.instruments import AnyInstrument, Counter, Histogram, Labels, Observable


def copies(instruments: Iterable[AnyInstrument]) -> list[AnyInstrument]:
    """As they stand now, fit to be sent to another process."""
    return [_merge([instrument]) for instrument in instruments]


def merged(processes: Iterable[Sequence[AnyInstrument]]) -> list[AnyInstrument]:
    by_name: dict[str, list[AnyInstrument]] = defaultdict(list)
    for instruments in processes:
        for instrument in instruments:
            by_name[instrument.name].append(instrument)
    return list(map(_merge, by_name.values()))


def totals(instruments: Iterable[AnyInstrument]) -> list[AnyInstrument]:
    """Those that still count when their process has ended."""
    return [
        each for each in instruments if not isinstance(each, Observable) or (each.only_grows and each.across is sum)
    ]


def _merge(instruments: Sequence[AnyInstrument]) -> AnyInstrument:
    """They are one instrument, each from another process."""
    first = instruments[0]
    if isinstance(first, Histogram):
        return replace(first, rows=_add_rows(cast(Sequence[Histogram], instruments)), mirror=None)
    alike = cast(Sequence[Counter | Observable], instruments)
    if isinstance(first, Counter):
        return replace(first, values=_combine(alike, sum))
    return replace(first, read=partial(list, list(_combine(alike, first.across).items())))


def _add_rows(histograms: Iterable[Histogram]) -> dict[Labels, list[float]]:
    rows: dict[Labels, list[list[float]]] = defaultdict(list)
    for histogram in histograms:
        for labels, row in histogram.rows.items():
            rows[labels].append(row)
    return {labels: list(map(sum, zip(*found, strict=True))) for labels, found in rows.items()}


def _combine(
    instruments: Iterable[Counter | Observable], across: Callable[[Iterable[float]], float]
) -> dict[Labels, float]:
    values: dict[Labels, list[float]] = defaultdict(list)
    for instrument in instruments:
        for labels, value in instrument.read():
            values[labels].append(value)
    return {labels: across(found) for labels, found in values.items()}
