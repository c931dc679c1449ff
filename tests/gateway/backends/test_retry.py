import pytest

from gateway.backends.retry import Decision, RetryState, decide, delay
from gateway.config.schema import Retries
from normalizers.errors import GatewayError
from normalizers.needs import Need

POLICY = Retries(count=2, delay=1, longest_delay=4)
BUSY = GatewayError(503, "", retryable=True)
BAD_KEY = GatewayError(502, "")
MISTAKE = GatewayError(400, "")
CURABLE = GatewayError(400, "", cure=Need.SYSTEM_FIRST)
CRASH = GatewayError(502, "", retryable=True, cure=Need.TOOLS_IN_PROMPT, guessed=True)


@pytest.mark.parametrize(
    ("error", "state", "decision"),
    [
        (BUSY, RetryState(last_target=True), Decision.RETRY),
        (BUSY, RetryState(last_target=True, retries=2), Decision.LEAVE),
        (BUSY, RetryState(last_target=True, budget_left=False), Decision.RETRY),
        (BUSY, RetryState(last_target=True, retries=1, budget_left=False), Decision.LEAVE),
        (BUSY, RetryState(last_target=False), Decision.LEAVE),
        (BAD_KEY, RetryState(last_target=True), Decision.LEAVE),
        (BAD_KEY, RetryState(last_target=False), Decision.LEAVE),
        (MISTAKE, RetryState(last_target=False), Decision.LEAVE),
        (GatewayError(429, "", retryable=True, retry_after=4), RetryState(last_target=True), Decision.RETRY),
        (GatewayError(429, "", retryable=True, retry_after=5), RetryState(last_target=True), Decision.LEAVE),
        (GatewayError(429, "", retryable=True, retry_after=5), RetryState(last_target=False), Decision.LEAVE),
        (CURABLE, RetryState(last_target=False), Decision.CURE),
        (CURABLE, RetryState(last_target=True, cures=frozenset({Need.SYSTEM_FIRST})), Decision.LEAVE),
        (CRASH, RetryState(last_target=False), Decision.RETRY),
        (CRASH, RetryState(last_target=True, retries=1, previous=CRASH), Decision.CURE),
        (CRASH, RetryState(last_target=True, retries=1, previous=BUSY), Decision.RETRY),
    ],
)
def test_the_decision(error, state, decision):
    assert decide(error, state, POLICY) is decision


def test_delays_double_up_to_the_limit_and_are_spread():
    assert [delay(BUSY, RetryState(True, retries), POLICY, 1) for retries in range(4)] == [1, 2, 4, 4]
    assert delay(BUSY, RetryState(True), POLICY, 0) == 0.5


@pytest.mark.parametrize(("asked", "waited"), [(0, 1), (3, 3)])
def test_the_backend_can_lengthen_a_delay_but_not_remove_it(asked, waited):
    assert delay(GatewayError(429, "", retry_after=asked), RetryState(True), POLICY, 1) == waited
