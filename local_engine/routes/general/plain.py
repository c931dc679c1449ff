"""Runs a transformers model as its own `generate` would: one sequence to a call, each with a cache object of its own.

It serves hybrids and whatever else the paged route cannot. Sequences take turns, so batching gains nothing.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from local_engine.model.batch import Chunk
from local_engine.routes.general.paged import length_where_rope_changes


class Feeding(Enum):
    """How a sequence is continued, fastest first. Not every architecture gets each of them right."""

    CHUNKS = "plain"
    TOKENS = "plain, token by token"
    WHOLE = "plain, with no cache"


@dataclass
class _State:
    """One sequence's tokens so far, and the cache that transformers made of them."""

    tokens: list[int] = field(default_factory=list)
    cache: Any = None


class PlainModel:
    """Calling it runs one step. A sequence is known by its first block, which it shares with no other."""

    def __init__(self, model: Any, feeding: Feeding) -> None:
        self._model = model
        self._feeding = feeding
        self._parameters = inspect.signature(model.forward).parameters
        self._rope_changes_at = length_where_rope_changes(model.config.get_text_config())
        self._states: dict[int, _State] = {}

    def __call__(self, chunks: Sequence[Chunk]) -> Tensor:
        return torch.cat([self._continue(chunk) for chunk in chunks]).float()

    def release(self, first_block: int) -> None:
        self._states.pop(first_block, None)

    def cache_bytes(self, tokens: int) -> int:
        """The size of a sequence's cache after so many tokens."""
        state = _State([0] * tokens)
        self._forward(state, 0, tokens, 1)
        return sum(tensor.nbytes for tensor in _tensors_in(state.cache, set()))

    def _continue(self, chunk: Chunk) -> Tensor:
        if not chunk.start:
            self._states[chunk.blocks[0]] = _State()
        state = self._states[chunk.blocks[0]]
        state.tokens += chunk.tokens
        outgrows_rope = self._rope_changes_at is not None and chunk.start <= self._rope_changes_at < chunk.end
        if not chunk.start or outgrows_rope or self._feeding is Feeding.WHOLE:
            state.cache = None
            return self._forward(state, 0, chunk.end, chunk.outputs)
        if self._feeding is Feeding.CHUNKS:
            return self._forward(state, chunk.start, chunk.end, chunk.outputs)
        logits = torch.cat([self._forward(state, at, at + 1, 1) for at in range(chunk.start, chunk.end)])
        return logits[len(logits) - chunk.outputs :]

    @torch.no_grad()
    def _forward(self, state: _State, start: int, end: int, outputs: int) -> Tensor:
        device = self._model.device
        cached = self._feeding is not Feeding.WHOLE
        optional = {
            "position_ids": torch.arange(start, end, device=device)[None],
            "logits_to_keep": max(outputs, 1),
            "use_cache": cached,
            "cache": state.cache,
        }
        inputs = {name: value for name, value in optional.items() if name in self._parameters}
        result = self._model(input_ids=torch.tensor([state.tokens[start:end]], device=device), **inputs)
        if cached:
            state.cache = result.cache
        logits: Tensor = result.logits[0]
        return logits[len(logits) - outputs :]


def _tensors_in(value: Any, seen: set[int]) -> Iterator[Tensor]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Tensor):
        yield value
        return
    if isinstance(value, list | tuple):
        children = list(value)
    elif isinstance(value, dict):
        children = list(value.values())
    else:
        children = list(getattr(value, "__dict__", {}).values())
    for child in children:
        yield from _tensors_in(child, seen)
