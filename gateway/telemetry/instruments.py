"""Metrics as plain numbers, by the values of their labels. Exporters read them; a request only adds to them.

A measurement through OpenTelemetry's SDK costs thirty times as much, so it is made only where OTLP is exported.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

Labels = tuple[str, ...]
Points = Iterable[tuple[Labels, float]]


@dataclass
class Instrument:
    """A metric's name and description, and the names of its labels."""

    name: str
    unit: str
    description: str
    labels: Labels


@dataclass
class Counter(Instrument):
    """A number that only grows."""

    values: dict[Labels, float] = field(default_factory=lambda: defaultdict(int))

    def read(self) -> Points:
        return self.values.copy().items()  # An exporter has a thread of its own.


@dataclass
class Observable(Instrument):
    """A number that is kept elsewhere."""

    read: Callable[[], Points]
    only_grows: bool = False
    across: Callable[[Iterable[float]], float] = sum
    """Makes one value of several workers'."""


@dataclass
class Histogram(Instrument):
    """How many values fell between each two bounds."""

    bounds: Sequence[float]
    rows: dict[Labels, list[float]] = field(default_factory=dict)
    """A count for each bound, one for all above, and the sum."""
    mirror: Callable[[Labels, float], None] | None = None

    def record(self, labels: Labels, value: float) -> None:
        row = self.rows.get(labels) or self.rows.setdefault(labels, [0] * (len(self.bounds) + 2))
        row[bisect_left(self.bounds, value)] += 1
        row[-1] += value
        if self.mirror:
            self.mirror(labels, value)


AnyInstrument = Counter | Observable | Histogram
