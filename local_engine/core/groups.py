"""The ways to answer one prompt: independent samples, the best of several, or a beam search."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

from local_engine.core.choice import Choice, Delta, SampledToken, SamplingParams
from local_engine.text.tokenizer import Tokenizer


class Progress(NamedTuple):
    """What one sampled token changes in its group."""

    deltas: list[tuple[int, Delta]]  # By the index of the choice.
    ended: bool  # The choice that drew is to leave the scheduler.
    started: tuple[Choice, ...] = ()


class SequenceGroup(ABC):
    """The sequences that answer one prompt."""

    def __init__(self, choices: list[Choice], n: int, width: int) -> None:
        self.live = choices  # Those in the scheduler. The group is over when there are none.
        self.n = n  # Choices that it returns.
        self.width = width  # The most that can be live at once.
        self.prompt_tokens = len(choices[0].tokens)
        self.completion_tokens = 0
        self._first = choices[0]

    @property
    def cached_tokens(self) -> int:
        return self._first.reused or 0

    @abstractmethod
    def advance(self, choice: Choice, draw: SampledToken) -> Progress: ...

    def _report(self, best_first: list[Choice]) -> list[tuple[int, Delta]]:
        return [(index, delta) for index, choice in enumerate(best_first[: self.n]) for delta in choice.deltas]


class ParallelSamples(SequenceGroup):
    """`n` independent replies, each passed on as it grows."""

    def __init__(self, prompt: list[int], sampling: SamplingParams, tokenizer: Tokenizer, n: int = 1) -> None:
        super().__init__([Choice(prompt, sampling, tokenizer, index) for index in range(n)], n, n)

    def advance(self, choice: Choice, draw: SampledToken) -> Progress:
        delta = choice.append(draw)
        self.completion_tokens += 1
        if delta.finish_reason:
            self.live.remove(choice)
        return Progress([(choice.index, delta)], delta.finish_reason is not None)


class BestOf(ParallelSamples):
    """Returns the `n` samples with the highest logprob per token."""

    def __init__(self, prompt: list[int], sampling: SamplingParams, tokenizer: Tokenizer, n: int, width: int) -> None:
        super().__init__(prompt, replace(sampling, logprobs=sampling.logprobs or 0), tokenizer, width)
        self.n = n
        self._all = self.live.copy()

    def advance(self, choice: Choice, draw: SampledToken) -> Progress:
        ended = super().advance(choice, draw).ended
        if self.live:
            return Progress([], ended)
        return Progress(self._report(sorted(self._all, key=lambda each: -each.logprob / len(each.deltas))), ended)


class BeamSearch(SequenceGroup):
    """Scores and stops as transformers does by default.

    A beam lives for one token. Its children are new sequences, which find all that it computed in the prefix cache,
    so the scheduler and the block pool need know nothing about beams.
    """

    def __init__(
        self,
        prompt: list[int],
        sampling: SamplingParams,
        tokenizer: Tokenizer,
        n: int,
        width: int,
        length_penalty: float = 1,
    ) -> None:
        # Enough from each beam that `width` of them go on, even if every way to end is among them.
        candidates = width + len(tokenizer.end_tokens) + len(sampling.stop_token_ids) + len(sampling.stop)
        self._alternatives = sampling.logprobs or 0
        self._length_penalty = length_penalty
        self._drawn: list[tuple[Choice, SampledToken]] = []
        self._finished: list[Choice] = []
        sampling = replace(sampling, temperature=0, logprobs=max(candidates, self._alternatives))
        super().__init__([Choice(prompt, sampling, tokenizer)], n, width)

    def advance(self, choice: Choice, draw: SampledToken) -> Progress:
        self.live.remove(choice)
        self._drawn.append((choice, draw))
        if self.live:
            return Progress([], True)
        beams = self._branch()
        self._finished = sorted(self._finished, key=self._score, reverse=True)[: self.width]
        if beams and (len(self._finished) < self.width or self._score(beams[0]) > self._score(self._finished[-1])):
            self.live = beams
            return Progress([], True, tuple(beams))
        deltas = self._report(self._finished)
        self.completion_tokens = len(deltas)
        return Progress(deltas, True)

    def _branch(self) -> list[Choice]:
        candidates = [
            (parent, SampledToken(token, logprob, draw.top_logprobs[: self._alternatives]))
            for parent, draw in self._drawn
            for token, logprob in draw.top_logprobs
        ]
        candidates.sort(key=lambda candidate: -candidate[0].logprob - candidate[1].logprob)
        self._drawn = []
        beams: list[Choice] = []
        for rank, (parent, draw) in enumerate(candidates):
            child = parent.fork()
            if not child.append(draw).finish_reason:
                beams.append(child)
            elif rank < self.width:
                self._finished.append(child)
            if len(beams) == self.width or (rank >= self.width and child.deltas[-1].finish_reason == "length"):
                break
        return beams

    def _score(self, choice: Choice) -> float:
        return float(choice.logprob / len(choice.deltas) ** self._length_penalty)
