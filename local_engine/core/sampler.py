"""Draws a token for each row of logits, each by its own settings.

The order is: penalties, bias and grammar; then logprobs; then temperature, top-k, top-p and min-p. Nothing here waits
for the device until the single copy at the end. Only the likeliest tokens are ranked, and the rare row whose top-k or
top-p reaches past them is drawn again from a full sort, with the same random number.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor

from local_engine.core.choice import Choice, SampledToken, SamplingParams
from local_engine.model.batch import upload

GREEDY_BELOW = 1e-5
CANDIDATES = 1024
UNDECIDED = -1


def sample(logits: Tensor, choices: Sequence[Choice]) -> list[SampledToken]:
    """Changes `logits`."""
    adjust(logits, choices)
    settings = [choice.sampling for choice in choices]
    randoms = [choice.random.random() for choice in choices]
    rows = draw_on_device(logits, settings, randoms, CANDIDATES).tolist()
    if again := [index for index, row in enumerate(rows) if row[0] == UNDECIDED]:
        own_settings, own_randoms = [settings[index] for index in again], [randoms[index] for index in again]
        redrawn = draw_on_device(logits[again], own_settings, own_randoms, logits.shape[1]).tolist()
        for index, row in zip(again, redrawn, strict=True):
            rows[index] = row
    return [_read(row, each.logprobs) for row, each in zip(rows, settings, strict=True)]


def adjust(logits: Tensor, choices: Sequence[Choice]) -> None:
    """Applies penalties, biases and grammars."""
    for row, choice in enumerate(choices):
        _penalize(logits, row, choice)
    masks = {row: choice.grammar.allowed() for row, choice in enumerate(choices) if choice.grammar}
    if masks:
        rows = _send(list(masks), np.int64, logits)
        allowed = _unpacked(_send(list(masks.values()), np.uint8, logits))[:, : logits.shape[1]]
        logits.index_copy_(0, rows, torch.where(allowed, logits.index_select(0, rows), -math.inf))


def draw_on_device(logits: Tensor, settings: list[SamplingParams], randoms: list[float], candidates: int) -> Tensor:
    """For each row: the token, and if any row wants them its logprob, the likeliest tokens, and their logprobs."""
    tokens = _likeliest(logits)
    if warm := [index for index, each in enumerate(settings) if each.temperature >= GREEDY_BELOW]:
        rows = _send(warm, np.int64, logits)
        own_settings, own_randoms = [settings[index] for index in warm], [randoms[index] for index in warm]
        tokens.index_copy_(0, rows, _draw(logits.index_select(0, rows), own_settings, own_randoms, candidates))
    wanted = [each.logprobs for each in settings if each.logprobs is not None]
    if not wanted:
        return tokens[:, None]
    logprobs = logits.log_softmax(1)
    top = logprobs.topk(min(max(wanted), logits.shape[1]))
    own = logprobs.gather(1, tokens.clamp(min=0)[:, None])
    return torch.cat([tokens[:, None], own.double(), top.indices, top.values], dim=1)


def _read(row: list[float], alternatives: int | None) -> SampledToken:
    if alternatives is None:
        return SampledToken(int(row[0]))
    count = len(row) // 2 - 1
    pairs = zip(row[2 : 2 + count], row[2 + count :], strict=True)
    possible = tuple((int(token), logprob) for token, logprob in pairs if logprob > -math.inf)
    return SampledToken(int(row[0]), row[1], possible[:alternatives])


def _penalize(logits: Tensor, row: int, choice: Choice) -> None:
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


def _draw(logits: Tensor, settings: list[SamplingParams], randoms: list[float], candidates: int) -> Tensor:
    probabilities = logits.div_(_column([each.temperature for each in settings], logits)).softmax(1)
    undecided = None
    if any(each.top_k or each.top_p < 1 or each.min_p for each in settings):
        cutoffs, undecided = _cutoffs(probabilities, settings, min(candidates, logits.shape[1]))
        probabilities.mul_(probabilities >= cutoffs)
    # In fp64 a number below 1 times the total stays below the total, so it lands on a token that is possible.
    cumulative = probabilities.cumsum(1, dtype=torch.float64)
    targets = _send(randoms, np.float64, logits)[:, None] * cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, targets, right=True).clamp_(max=logits.shape[1] - 1)
    if undecided is not None:
        tokens.masked_fill_(undecided, UNDECIDED)
    return tokens[:, 0]


def _cutoffs(probabilities: Tensor, settings: list[SamplingParams], candidates: int) -> tuple[Tensor, Tensor]:
    """The least probability that each row keeps, and whether that lies beyond its candidates."""
    vocabulary = probabilities.shape[1]
    ranked = _largest(probabilities, candidates)
    cumulative = ranked.cumsum(1, dtype=torch.float64)
    # Ranks count from 0. A row with no top-k, or no top-p, gets the last rank of the vocabulary for it.
    top_k = _send([[min(each.top_k or vocabulary, vocabulary) - 1] for each in settings], np.int64, ranked)
    top_p = _column([each.top_p for each in settings], ranked)
    has_top_k, has_top_p = top_k < vocabulary - 1, top_p < 1
    mass = torch.where(has_top_k, cumulative.gather(1, top_k.clamp(max=candidates - 1)), 1) * top_p
    last = torch.where(has_top_p, torch.minimum(top_k, torch.searchsorted(cumulative, mass)), top_k)
    cutoffs = torch.where(has_top_k | has_top_p, ranked.gather(1, last.clamp(max=candidates - 1)), 0)
    undecided = torch.where(has_top_k, top_k >= candidates, has_top_p & (last >= candidates))
    floors = ranked[:, :1] * _column([each.min_p for each in settings], ranked)
    return torch.maximum(cutoffs, floors), undecided & (candidates < vocabulary)


# On a CPU, numpy's vectorized functions are many times faster than torch's.


def _largest(values: Tensor, count: int) -> Tensor:
    """In descending order."""
    if not values.is_cpu:
        return values.topk(count).values
    negated = np.partition(-values.numpy(), count - 1)[:, :count]
    return -torch.from_numpy(np.sort(negated))


def _unpacked(masks: Tensor) -> Tensor:
    """Each byte's bits, the lowest first."""
    if masks.is_cpu:
        return torch.from_numpy(np.unpackbits(masks.numpy(), axis=1, bitorder="little").view(np.bool_))
    shifts = torch.arange(8, dtype=torch.uint8, device=masks.device)
    return (masks[:, :, None] >> shifts & 1).flatten(1).bool()


def _likeliest(logits: Tensor) -> Tensor:
    return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)


def _column(values: list[float], beside: Tensor) -> Tensor:
    return _send(values, np.float32, beside)[:, None]


def _send(values: ArrayLike, dtype: DTypeLike, beside: Tensor) -> Tensor:
    return upload(values, dtype, beside.device)
