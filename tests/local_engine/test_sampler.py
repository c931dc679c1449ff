import math
from collections import Counter

import pytest
import torch

from local_engine.core import sampler
from local_engine.core.choice import Choice, SampledToken, SamplingParams
from local_engine.core.sampler import sample

PROBABILITIES = [0.1, 0.4, 0.05, 0.3, 0.15]
DRAWS = 3000


def choice(tiny, index=0, prompt=(0,), generated=(), **settings):
    made = Choice(list(prompt), SamplingParams(100, seed=0, ignore_eos=True, **settings), tiny.tokenizer, index)
    for token in generated:
        made.append(SampledToken(token))
    return made


def logits(rows):
    return torch.tensor([PROBABILITIES] * rows).log()


CASES = [
    ({}, PROBABILITIES),
    ({"temperature": 0}, [0, 1, 0, 0, 0]),
    ({"temperature": 1e-30}, [0, 1, 0, 0, 0]),
    ({"temperature": 0.5}, [p**2 for p in PROBABILITIES]),
    ({"top_k": 3}, [0, 0.4, 0, 0.3, 0.15]),
    ({"top_k": 10**30}, PROBABILITIES),
    ({"top_p": 0.6}, [0, 0.4, 0, 0.3, 0]),
    ({"top_p": 0}, [0, 1, 0, 0, 0]),
    ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0, 0]),  # Half of what top-k leaves.
    ({"min_p": 0.2}, [0.1, 0.4, 0, 0.3, 0.15]),
    ({"logit_bias": {1: -100, 2: math.log(4)}}, [0.1, 0, 0.2, 0.3, 0.15]),
]


@pytest.mark.slow
def test_each_row_of_a_batch_follows_its_own_settings(tiny):
    choices = [choice(tiny, index, **settings) for index in range(DRAWS) for settings, _ in CASES]
    draws = sample(logits(len(choices)), choices)
    for offset, (settings, weights) in enumerate(CASES):
        counts = Counter(draw.token for draw in draws[offset :: len(CASES)])
        assert set(counts) == {token for token, weight in enumerate(weights) if weight}, settings
        shares = [counts[token] / DRAWS for token in range(5)]
        assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.03), settings


@pytest.mark.parametrize("candidates", [1, 2, 3, 4])
def test_ranking_few_candidates_first_changes_no_draw(tiny, monkeypatch, candidates):
    def draws():
        choices = [choice(tiny, index, logprobs=1, **settings) for index in range(30) for settings, _ in CASES]
        return sample(logits(len(choices)), choices)

    from_a_full_sort = draws()
    monkeypatch.setattr(sampler, "CANDIDATES", candidates)
    assert draws() == from_a_full_sort


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"presence_penalty": 1}, [2, 1, -3, 2, 2]),
        ({"frequency_penalty": 1}, [2, 0, -3, 2, 2]),
        ({"repetition_penalty": 2}, [1, 1, -4, 2, 2]),  # Only this one counts the prompt.
    ],
)
def test_penalties(tiny, settings, expected):
    penalized = choice(tiny, prompt=[0], generated=[1, 1, 2], logprobs=5, **settings)
    (draw,) = sample(torch.tensor([[2.0, 2, -2, 2, 2]]), [penalized])
    logprobs = [logprob for _, logprob in sorted(draw.top_logprobs)]
    assert logprobs == pytest.approx(torch.tensor(expected).float().log_softmax(0).tolist(), abs=1e-6)


def test_logprobs_are_taken_before_temperature(tiny):
    choices = [
        choice(tiny, logprobs=2, temperature=0.01),
        choice(tiny, temperature=0),
        choice(tiny, logprobs=0, top_k=1),
    ]
    two, none, zero = sample(logits(3), choices)
    assert [(token, round(math.exp(logprob), 4)) for token, logprob in two.top_logprobs] == [(1, 0.4), (3, 0.3)]
    assert none == SampledToken(1)
    assert zero == SampledToken(1, pytest.approx(math.log(0.4)))
