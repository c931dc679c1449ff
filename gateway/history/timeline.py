"""Counts over the last minutes, hour and day. Their size depends on the config, and not on the traffic.

A request is counted once, in the step that `Timeline.at` gives. Every few seconds, that step is added to each span's
own steps.
"""

from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

STEPS = 60
SPANS = {"5m": 5, "1h": 60, "24h": 1440}
"""The seconds in one step of each span. Each is a multiple of the first."""
_TICK = SPANS["5m"]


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
        self._spans: dict[str, dict[int, _Step]] = {span: {} for span in SPANS}
        """Each span's steps, by their index in time."""
        self._current = new_step()
        self._current_until = 0.0

    def at(self, now: float) -> _Step:
        """Where to count what has just ended."""
        if now >= self._current_until:
            self._flush(now)
        return self._current

    def steps(self, span: str, now: float) -> list[_Step]:
        """Oldest first. The last is still filling."""
        self._flush(now)
        steps = self._spans[span]
        last = int(now // SPANS[span])
        return [steps.get(index) or self._new_step() for index in range(last - STEPS + 1, last + 1)]

    def _flush(self, now: float) -> None:
        """Adds the current step to every span, and begins another."""
        for span, steps in self._spans.items():
            index = int((self._current_until - _TICK) // SPANS[span])
            steps.setdefault(index, self._new_step()).add(self._current)
            for expired in [each for each in steps if each <= index - STEPS]:
                del steps[expired]
        self._current = self._new_step()
        self._current_until = (now // _TICK + 1) * _TICK
