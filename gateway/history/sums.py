"""Counts that can be added up, over time and over workers."""

from collections import defaultdict
from dataclasses import dataclass, fields
from math import log2
from typing import Any, Self

_BINS_PER_DOUBLING = 8
_SHORTEST = 1e-4

Counts = defaultdict[Any, int]
"""Quicker to count in than a `Counter`."""


def counts() -> Counts:
    return defaultdict(int)


def add_counts(own: Counts, other: Counts) -> None:
    for key, count in other.items():
        own[key] += count


@dataclass(slots=True)
class Sums:
    """A dataclass in which every field is a number or `Counts`."""

    def add(self, other: Self) -> None:
        for field in fields(self):
            own, more = getattr(self, field.name), getattr(other, field.name)
            if isinstance(own, defaultdict):
                add_counts(own, more)
            else:
                setattr(self, field.name, own + more)


def bin_of(seconds: float) -> int:
    """Its place in a histogram, in which each bin is 9% wider than the one before."""
    if seconds <= _SHORTEST:
        return 0
    return int(log2(seconds / _SHORTEST) * _BINS_PER_DOUBLING)


def quantile(histogram: Counts, share: float) -> float | None:
    """In seconds, as if each bin's values were spread evenly over it."""
    rank = sum(histogram.values()) * share
    for index, count in sorted(histogram.items()):
        if rank <= count:
            place = index + rank / count
            return round(float(_SHORTEST * 2 ** (place / _BINS_PER_DOUBLING)), 5)
        rank -= count
    return None
