"""Keeps traffic from a backend that fails. Times are passed in."""

from dataclasses import dataclass


@dataclass(slots=True)
class Breaker:
    """Opens after `threshold` failures in a row. While open, it lets one request through in each `cooldown`."""

    threshold: int
    cooldown: float
    _failures: int = 0
    _next_trial: float = 0

    @property
    def open(self) -> bool:
        return self._failures >= self.threshold

    def allows(self, now: float) -> bool:
        return not self.open or now >= self._next_trial

    def began(self, now: float) -> None:
        self._next_trial = now + self.cooldown

    def failed(self, now: float) -> None:
        self._failures += 1
        self._next_trial = now + self.cooldown

    def succeeded(self) -> None:
        self._failures = 0
