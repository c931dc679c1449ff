import pytest

from gateway.backends.retry import Move, Standing, decide, delay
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
    ("error", "standing", "move"),
    [
        (BUSY, Standing(last_target=True), Move.RETRY),
        (BUSY, Standing(last_target=True, retries=2), Move.FAIL),
        (BUSY, Standing(last_target=True, budget_left=False), Move.RETRY),
        (BUSY, Standing(last_target=True, retries=1, budget_left=False), Move.FAIL),
        (BUSY, Standing(last_target=False), Move.NEXT),
        (BAD_KEY, Standing(last_target=True), Move.FAIL),
        (BAD_KEY, Standing(last_target=False), Move.NEXT),
        (MISTAKE, Standing(last_target=False), Move.FAIL),
        (GatewayError(429, "", retryable=True, retry_after=4), Standing(last_target=True), Move.RETRY),
        (GatewayError(429, "", retryable=True, retry_after=5), Standing(last_target=True), Move.FAIL),
        (GatewayError(429, "", retryable=True, retry_after=5), Standing(last_target=False), Move.NEXT),
        (CURABLE, Standing(last_target=False), Move.CURE),
        (CURABLE, Standing(last_target=True, cures=frozenset({Need.SYSTEM_FIRST})), Move.FAIL),
        (CRASH, Standing(last_target=False), Move.RETRY),
        (CRASH, Standing(last_target=True, retries=1, previous=CRASH), Move.CURE),
        (CRASH, Standing(last_target=True, retries=1, previous=BUSY), Move.RETRY),
    ],
)
def test_the_decision(error, standing, move):
    assert decide(error, standing, POLICY) is move


def test_delays_double_up_to_the_limit_and_are_spread():
    assert [delay(BUSY, Standing(True, retries), POLICY, 1) for retries in range(4)] == [1, 2, 4, 4]
    assert delay(BUSY, Standing(True), POLICY, 0) == 0.5


@pytest.mark.parametrize(("asked", "waited"), [(0, 1), (3, 3)])
def test_the_backend_can_lengthen_a_delay_but_not_remove_it(asked, waited):
    assert delay(GatewayError(429, "", retry_after=asked), Standing(True), POLICY, 1) == waited
