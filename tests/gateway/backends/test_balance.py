"""Which target gets a request. No sockets."""

from collections import Counter

import pytest

from gateway.backends.balance import RULES, Candidate, conversation_key, order
from gateway.backends.breaker import Breaker
from gateway.backends.retry import RetryBudget
from gateway.config.schema import Model
from normalizers.request.kinds import ChatRequest

KEYS = [b"%d" % number for number in range(2000)]
A, B, C = map(Candidate, "abc")


def names(candidates, key=b"", sticky=False):
    return "".join(candidates[at].name for at in order(candidates, key, sticky))


@pytest.mark.parametrize(
    ("candidates", "wanted"),
    [
        ([A._replace(priority=1), B._replace(priority=0, load=99), C._replace(priority=2)], "bac"),
        ([A._replace(load=3), B._replace(load=1), C._replace(load=2)], "bca"),
        ([A._replace(load=3, weight=4), B._replace(load=1)], "ab"),
        ([A._replace(load=1, full=True), B._replace(load=9)], "ba"),
        ([A._replace(available=False), B], "b"),
        ([A, B._replace(available=False)], "ab"),
        ([A._replace(available=False), B._replace(available=False)], "b"),
    ],
)
def test_the_order(candidates, wanted):
    assert {names(candidates, key) for key in KEYS[:20]} == {wanted}


@pytest.mark.parametrize("sticky", [False, True])
def test_idle_targets_share_by_weight(sticky):
    firsts = Counter(names([A._replace(weight=3), B], key, sticky)[0] for key in KEYS)
    assert firsts["a"] / len(KEYS) == pytest.approx(0.75, abs=0.03)


def test_only_a_lost_targets_conversations_move():
    for key in KEYS[:200]:
        assert names([A, B, C], key, True).replace("a", "") == names([A._replace(available=False), B, C], key, True)


def test_a_popular_prefix_spills_over_at_the_load_bound():
    candidates = [A, B, C]
    for _ in range(90):
        at = order(candidates, b"same", True)[0]
        candidates[at] = candidates[at]._replace(load=candidates[at].load + 1)
    assert 35 <= max(candidate.load for candidate in candidates) <= 40


def test_a_conversation_keeps_its_key_as_it_grows():
    def key(*contents):
        roles = ["system", "user", "assistant", "user"]
        return conversation_key(
            ChatRequest({"messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]})
        )

    assert key("s", "one") == key("s", "one", "a", "more") != key("s", "two")


def test_a_breaker_opens_lets_one_try_and_closes():
    breaker = Breaker(threshold=2, cooldown=5)
    breaker.failed(0)
    breaker.succeeded()
    breaker.failed(0)
    assert breaker.allows(0)
    breaker.failed(0)
    assert [breaker.allows(4), breaker.allows(5)] == [False, True]
    breaker.began(5)
    assert not breaker.allows(6)
    breaker.succeeded()
    assert breaker.allows(6)


def test_a_retry_budget_runs_out_and_is_earned_back():
    budget = RetryBudget()
    for _ in range(100):
        budget.spend()
    budget.earn(0.5)
    assert not budget.left
    budget.earn(0.5)
    assert budget.left


def test_the_config_offers_every_rule_and_no_other():
    with pytest.raises(ValueError, match=f"The choices are {', '.join(RULES)}[.]"):
        Model(targets=[{"backend": "b"}], balance="unheard_of")
