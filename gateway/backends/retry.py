"""What to do after a failed attempt, as a pure decision. It is only asked while the client has seen no content."""

from dataclasses import dataclass
from enum import Enum, auto

from gateway.config.schema import Retries
from normalizers.errors import GatewayError
from normalizers.needs import Needs


class Move(Enum):
    CURE = auto()  # The same target, with the request changed as the error suggests.
    RETRY = auto()  # The same target and request, after a delay.
    NEXT = auto()
    FAIL = auto()


@dataclass(slots=True)
class Standing:
    """How things stand with the current target."""

    last_target: bool
    retries: int = 0
    cures: Needs = frozenset()
    previous: GatewayError | None = None
    budget_left: bool = True
    """The backend's retry budget. A first retry never needs it."""


def decide(error: GatewayError, standing: Standing, policy: Retries) -> Move:
    if error.cure and error.cure not in standing.cures:
        repeated = standing.previous is not None and standing.previous.cure == error.cure
        if repeated or not error.guessed:
            return Move.CURE
        if standing.previous is None:
            return Move.RETRY
    if not standing.last_target and (error.beyond_backend or not error.clients_fault):
        return Move.NEXT
    affordable = standing.retries < policy.count and (standing.budget_left or not standing.retries)
    if error.retryable and affordable and (error.retry_after or 0) <= policy.longest_delay:
        return Move.RETRY
    return Move.FAIL


def delay(error: GatewayError, standing: Standing, policy: Retries, chance: float) -> float:
    """Doubles each time. `chance`, from 0 to 1, spreads out the clients that failed together."""
    backoff = min(policy.delay * 2.0**standing.retries, policy.longest_delay) * (0.5 + chance / 2)
    return max(backoff, error.retry_after or 0)
