"""Counts over the last minutes, hour and day. Its size depends on the config, and not on the traffic.

A request is counted once, in `Timeline.at`. Every few seconds those counts are added to each span's own steps.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import log2
from typing import Any, Generic, Protocol, Self, TypeVar

from normalizers.codec import Json

STEPS = 60
SPANS = {"5m": 5, "1h": 60, "24h": 1440}
"""The seconds in a step. Each is a multiple of the first."""
_TICK = SPANS["5m"]
_BINS_PER_DOUBLING = 8
_UNIT = 1e-4

Counts = defaultdict[Any, float]


def _counts() -> Counts:
    return defaultdict(int)


def bin_of(seconds: float) -> int:
    """Each bin is 9% wider than the one before."""
    return int(log2(seconds / _UNIT) * _BINS_PER_DOUBLING) if seconds > _UNIT else 0


def quantile(bins: Counts, share: float) -> float | None:
    """In seconds, as if each bin's values were spread evenly over it."""
    left = sum(bins.values()) * share
    for index in sorted(bins):
        left -= bins[index]
        if left <= 0:
            return round(float(_UNIT * 2 ** ((index + 1 + left / bins[index]) / _BINS_PER_DOUBLING)), 5)
    return None


@dataclass(slots=True)
class Tally:
    """Of the gateway's requests, or of one backend's attempts."""

    sums: Counts = field(default_factory=_counts)
    latency: Counts = field(default_factory=_counts)
    first_content: Counts = field(default_factory=_counts)
    faults: Counts = field(default_factory=_counts)
    """By the error's kind."""
    repairs: Counts = field(default_factory=_counts)
    """By repair, mode and model."""

    def add(self, other: "Tally") -> None:
        for part in ("sums", "latency", "first_content", "faults", "repairs"):
            own = getattr(self, part)
            for key, count in getattr(other, part).items():
                own[key] += count

    def describe(self) -> Json:
        return {
            **self.sums,
            "answered": sum(self.latency.values()),
            "p50": quantile(self.latency, 0.5),
            "p95": quantile(self.latency, 0.95),
            "first_p50": quantile(self.first_content, 0.5),
        }


class Step:
    """The tallies of one step of time, by backend. The gateway's own is under None."""

    def __init__(self) -> None:
        self.tallies: dict[str | None, Tally] = defaultdict(Tally)

    def __getitem__(self, backend: str | None) -> Tally:
        return self.tallies[backend]

    def add(self, other: "Step") -> None:
        for backend, tally in other.tallies.items():
            self.tallies[backend].add(tally)


def total(steps: Iterable[Step]) -> Step:
    result = Step()
    for step in steps:
        result.add(step)
    return result


def start_of(span: str, now: float) -> float:
    """When the oldest of a span's steps began."""
    return (now // SPANS[span] - STEPS + 1) * SPANS[span]


class _Summable(Protocol):
    def add(self, other: Self) -> None: ...


_Step = TypeVar("_Step", bound=_Summable)


class Timeline(Generic[_Step]):
    """The last steps of every span."""

    def __init__(self, new_step: Callable[[], _Step]) -> None:
        self._new_step = new_step
        self._spans: dict[int, dict[int, _Step]] = {seconds: {} for seconds in SPANS.values()}
        self._fresh = new_step()
        self._fresh_until = 0.0

    def at(self, now: float) -> _Step:
        """Where to count what has just ended."""
        if now >= self._fresh_until:
            self._file(now)
        return self._fresh

    def steps(self, span: str, now: float) -> list[_Step]:
        """Oldest first. The last is still filling."""
        self._file(now)
        steps, last = self._spans[SPANS[span]], int(now // SPANS[span])
        return [steps.get(index) or self._new_step() for index in range(last - STEPS + 1, last + 1)]

    def _file(self, now: float) -> None:
        for seconds, steps in self._spans.items():
            index = int((self._fresh_until - _TICK) // seconds)
            steps.setdefault(index, self._new_step()).add(self._fresh)
            for old in [each for each in steps if each <= index - STEPS]:
                del steps[old]
        self._fresh, self._fresh_until = self._new_step(), (now // _TICK + 1) * _TICK
