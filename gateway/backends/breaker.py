"""Keeps traffic from a backend that fails. Times are passed in."""

from dataclasses import dataclass

from normalizers.errors import GatewayError

_NO_SIGN_OF_ILLNESS = ("backend_overloaded", "gateway_overloaded", "tool_choice_ignored", "backend_stalled")
"""A full server, a full gateway, and one prompt's bad luck. A stall has a verdict of its own."""
_MOST_MODELS = 256


def is_servers_fault(error: GatewayError) -> bool:
    """Only what says something of the whole server counts: not a bad request, a missing model or a quirk."""
    if error.target_only or error.code in _NO_SIGN_OF_ILLNESS:
        return False
    if error.code in ("backend_timeout", "backend_unauthorized"):
        return True
    return error.status >= 500 and error.retryable and not error.cure


@dataclass(slots=True)
class Breaker:
    """Opens after `threshold` failures in a row. While open, it lets one request through in each `cooldown`."""

    threshold: int
    cooldown: float
    failures: int = 0
    _next_trial: float = 0

    @property
    def open(self) -> bool:
        return self.failures >= self.threshold

    def allows(self, now: float) -> bool:
        return not self.open or now >= self._next_trial

    def began(self, now: float) -> None:
        self._next_trial = now + self.cooldown

    def failed(self, now: float) -> None:
        self.failures += 1
        self._next_trial = now + self.cooldown

    def succeeded(self) -> None:
        self.failures = 0


class ModelBreakers:
    """A breaker for each model that a backend refuses while it serves others. Under a wildcard, clients name them."""

    def __init__(self, threshold: int, cooldown: float) -> None:
        self._threshold, self._cooldown = threshold, cooldown
        self._breakers: dict[str, Breaker] = {}

    def allows(self, model: str, now: float) -> bool:
        return model not in self._breakers or self._breakers[model].allows(now)

    def began(self, model: str, now: float) -> None:
        if model in self._breakers:
            self._breakers[model].began(now)

    def failed(self, model: str, now: float) -> None:
        self._breakers.setdefault(model, Breaker(self._threshold, self._cooldown)).failed(now)
        if len(self._breakers) > _MOST_MODELS:
            del self._breakers[next(iter(self._breakers))]

    def succeeded(self, model: str) -> None:
        self._breakers.pop(model, None)
