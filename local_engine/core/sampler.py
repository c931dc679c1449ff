"""Draws a token for each row of logits, each by its own settings.

The order is: penalties, bias and grammar; then logprobs; then temperature, top-k, top-p and min-p. Nothing here waits
for the device until the single copy at the end.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor

from local_engine.core.choice import Choice, SampledToken, SamplingParams

GREEDY_BELOW = 1e-5


def sample(logits: Tensor, choices: Sequence[Choice]) -> list[SampledToken]:
    """Changes `logits`."""
    rows = draw_on_device(logits, choices).tolist()
    return [_read(row, choice.sampling.logprobs) for row, choice in zip(rows, choices, strict=True)]


def draw_on_device(logits: Tensor, choices: Sequence[Choice]) -> Tensor:
    """For each row: the token, and if any row wants them its logprob, the likeliest tokens, and their logprobs."""
    for index, choice in enumerate(choices):
        _adjust(logits, index, choice)
    tokens = _likeliest(logits)
    if warm := [index for index, choice in enumerate(choices) if choice.sampling.temperature >= GREEDY_BELOW]:
        rows = _send(warm, np.int64, logits)
        tokens.index_copy_(0, rows, _draw(logits.index_select(0, rows), [choices[index] for index in warm]))
    wanted = [choice.sampling.logprobs for choice in choices if choice.sampling.logprobs is not None]
    if not wanted:
        return tokens[:, None]
    logprobs = logits.log_softmax(1)
    top = logprobs.topk(min(max(wanted), logits.shape[1]))
    return torch.cat([tokens[:, None], logprobs.gather(1, tokens[:, None]).double(), top.indices, top.values], dim=1)


def _read(row: list[float], alternatives: int | None) -> SampledToken:
    if alternatives is None:
        return SampledToken(int(row[0]))
    count = len(row) // 2 - 1
    pairs = zip(row[2 : 2 + count], row[2 + count :], strict=True)
    possible = tuple((int(token), logprob) for token, logprob in pairs if logprob > -math.inf)
    return SampledToken(int(row[0]), row[1], possible[:alternatives])


def _adjust(logits: Tensor, row: int, choice: Choice) -> None:
    sampling = choice.sampling
    if (penalty := sampling.repetition_penalty) != 1:
        seen = _send(list(set(choice.tokens)), np.int64, logits)
        scores = logits[row].index_select(0, seen)
        logits[row].index_copy_(0, seen, torch.where(scores > 0, scores / penalty, scores * penalty))
    shifts = dict(sampling.logit_bias)
    if sampling.presence_penalty or sampling.frequency_penalty:
        for token, count in choice.counts.items():
            shifts[token] = shifts.get(token, 0) - sampling.presence_penalty - sampling.frequency_penalty * count
    if shifts:
        logits[row].index_add_(
            0, _send(list(shifts), np.int64, logits), _send(list(shifts.values()), np.float32, logits)
        )
    if choice.grammar:
        logits[row].masked_fill_(_send(choice.grammar.forbidden(), np.bool_, logits), -math.inf)


def _draw(logits: Tensor, choices: list[Choice]) -> Tensor:
    settings = [choice.sampling for choice in choices]
    probabilities = logits.div_(_column([each.temperature for each in settings], logits)).softmax(1)
    if any(each.top_k or each.top_p < 1 or each.min_p for each in settings):
        probabilities.mul_(probabilities >= _cutoffs(probabilities, settings))
    # In fp64 a number below 1 times the total stays below the total, so it lands on a token that is possible.
    cumulative = probabilities.cumsum(1, dtype=torch.float64)
    targets = _send([[choice.random.random()] for choice in choices], np.float64, logits) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets, right=True)[:, 0].clamp_(max=logits.shape[1] - 1)


def _cutoffs(probabilities: Tensor, settings: list[SamplingParams]) -> Tensor:
    """The least probability that each row keeps. A row with no filter keeps everything, whatever its neighbours do."""
    vocabulary = probabilities.shape[1]
    ranked = _descending(probabilities)
    cumulative = ranked.cumsum(1, dtype=torch.float64)
    last = _send([[min(each.top_k or vocabulary, vocabulary) - 1] for each in settings], np.int64, ranked)
    mass = cumulative.gather(1, last) * _column([each.top_p if each.top_p < 1 else 2 for each in settings], ranked)
    last = torch.minimum(last, torch.searchsorted(cumulative, mass))
    return torch.maximum(ranked.gather(1, last), ranked[:, :1] * _column([each.min_p for each in settings], ranked))


# On a CPU, numpy's vectorized sort and argmax are many times faster than torch's.


def _descending(values: Tensor) -> Tensor:
    return -torch.from_numpy(np.sort(-values.numpy())) if values.is_cpu else values.sort(descending=True).values


def _likeliest(logits: Tensor) -> Tensor:
    return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)


def _column(values: list[float], beside: Tensor) -> Tensor:
    return _send(values, np.float32, beside)[:, None]


def _send(values: ArrayLike, dtype: DTypeLike, beside: Tensor) -> Tensor:
    return torch.from_numpy(np.asarray(values, dtype)).to(beside.device, non_blocking=True)
