"""One reply as it is generated: how it is sampled, what it has said, and when it ends."""

import copy
import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from local_engine.core.blocks import Sequence
from local_engine.text.detokenizer import Detokenizer
from local_engine.text.grammar import Grammar
from local_engine.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class SamplingParams:
    """How a request wants its tokens chosen, and where its replies end."""

    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0  # 0 keeps every token.
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None
    logprobs: int | None = None  # How many alternatives to report with each token's own.
    grammar: Grammar | None = None
    stop: tuple[str, ...] = ()
    stop_token_ids: frozenset[int] = frozenset()
    include_stop: bool = False
    ignore_eos: bool = False
    skip_special_tokens: bool = False


class SampledToken(NamedTuple):
    """A sampled token. The rest is filled in only if logprobs are wanted."""

    token: int
    logprob: float = 0.0
    top_logprobs: tuple[tuple[int, float], ...] = ()


class Delta(NamedTuple):
    """What one token adds to a reply."""

    sampled: SampledToken
    text: str
    finish_reason: Literal["stop", "length"] | None = None
    stop_reason: str | int | None = None


class Choice(Sequence):
    """A sequence that is a reply, or a beam of one."""

    def __init__(self, prompt: list[int], sampling: SamplingParams, tokenizer: Tokenizer, index: int = 0) -> None:
        super().__init__(list(prompt))
        self.index = index
        self.sampling = sampling
        self.deltas: list[Delta] = []
        self.counts: Counter[int] = Counter()  # Of generated tokens.
        self.logprob = 0.0
        self.grammar = sampling.grammar.copy() if sampling.grammar else None
        # One number is drawn for each token, so a seeded reply does not depend on what else is running.
        self.random = random.Random(None if sampling.seed is None else f"{sampling.seed}/{index}")
        self._tokenizer = tokenizer
        self._text = Detokenizer(sampling.stop, include_stop=sampling.include_stop)

    def append(self, draw: SampledToken) -> Delta:
        if self.grammar:
            self.grammar.advance(draw.token)
        self.tokens.append(draw.token)
        self.counts[draw.token] += 1
        self.logprob += draw.logprob
        self.deltas.append(self._read(draw))
        return self.deltas[-1]

    def fork(self) -> Self:
        """An independent copy that holds no blocks."""
        twin = copy.copy(self)
        twin.tokens, twin.deltas, twin.counts = self.tokens.copy(), self.deltas.copy(), self.counts.copy()
        twin.blocks, twin.digests, twin.computed = [], [], 0
        twin.grammar = self.grammar.copy() if self.grammar else None
        twin._text = copy.copy(self._text)
        return twin

    def _read(self, draw: SampledToken) -> Delta:
        sampling, token = self.sampling, draw.token
        # A finished grammar allows nothing but the end, so then the end cannot be ignored.
        if token in self._tokenizer.end_tokens and (self.grammar or not sampling.ignore_eos):
            return Delta(draw, self._text.flush(), "stop")
        if token in sampling.stop_token_ids:
            return Delta(draw, self._text.flush(), "stop", token)
        hidden = sampling.skip_special_tokens and token in self._tokenizer.control_tokens
        text = "" if hidden else self._text.feed(self._tokenizer.bytes_of(token))
        if self._text.matched is not None:
            return Delta(draw, text, "stop", self._text.matched)
        if len(self.deltas) + 1 >= sampling.max_tokens:
            return Delta(draw, text + self._text.flush(), "length")
        return Delta(draw, text)
