"""What to do after a failed attempt, as a pure decision. It is only asked while the client has seen no content."""

from dataclasses import dataclass
from enum import Enum, auto

from gateway.config.schema import Retries
from normalizers.errors import GatewayError
from normalizers.needs import Needs


class Decision(Enum):
    """What follows a failed attempt."""

    CURE = auto()  # The same target, with the request changed as the error suggests.
    RETRY = auto()  # The same target and request, after a delay.
    LEAVE = auto()  # The next target, if there is one and `another_may_answer`.


@dataclass(slots=True)
class RetryState:
    """How things stand with the current target."""

    last_target: bool
    retries: int = 0
    cures: Needs = frozenset()
    previous: GatewayError | None = None
    budget_left: bool = True
    """The backend's retry budget. A first retry never needs it."""


@dataclass(slots=True)
class RetryBudget:
    """Keeps repeated retries to a share of the requests, so that they cannot multiply an overload."""

    _SAVINGS = 20.0
    _balance: float = _SAVINGS

    @property
    def left(self) -> bool:
        return self._balance >= 1

    def earn(self, share: float) -> None:
        self._balance = min(self._balance + share, self._SAVINGS)

    def spend(self) -> None:
        self._balance = max(self._balance - 1, 0)


def another_may_answer(error: GatewayError) -> bool:
    """A client's mistake would be one at every target, and so would weir's own lack of room."""
    if error.code == "gateway_overloaded":
        return False
    return error.beyond_backend or not error.clients_fault


def decide(error: GatewayError, state: RetryState, policy: Retries) -> Decision:
    if error.cure and error.cure not in state.cures:
        repeated = state.previous is not None and state.previous.cure == error.cure
        if repeated or not error.guessed:
            return Decision.CURE
        if state.previous is None:
            return Decision.RETRY
    if not state.last_target and another_may_answer(error):
        return Decision.LEAVE  # A retry here would only keep that one waiting.
    affordable = state.retries < policy.count and (state.budget_left or not state.retries)
    if error.retryable and affordable and (error.retry_after or 0) <= policy.longest_delay:
        return Decision.RETRY
    return Decision.LEAVE


def delay(error: GatewayError, state: RetryState, policy: Retries, chance: float) -> float:
    """Doubles each time. `chance`, from 0 to 1, spreads out the clients that failed together."""
    backoff = min(policy.delay * 2.0**state.retries, policy.longest_delay) * (0.5 + chance / 2)
    return max(backoff, error.retry_after or 0)
