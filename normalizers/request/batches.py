"""Splits a request for embeddings into calls that a backend takes."""

from typing import NamedTuple

from normalizers.needs import Quirk, values_of
from normalizers.request.kinds import EmbeddingRequest, Request

_BYTES_PER_TOKEN = 3  # Fewer than in prose, so that code and tables fit too.
_MOST_TOKENS = "batch_tokens"


class BatchLimits(NamedTuple):
    """The most that one call may hold."""

    inputs: int | None = None
    tokens: int | None = None


def split(request: EmbeddingRequest, limits: BatchLimits) -> list[EmbeddingRequest]:
    """An input that is too long by itself is sent alone, for the backend to judge."""
    token_limits = [int(value) for value in values_of(_MOST_TOKENS, request.needs)]
    if limits.tokens:
        token_limits.append(limits.tokens)
    if len(request.inputs) == 1 or not (limits.inputs or token_limits):
        return [request]
    most_tokens = min(token_limits, default=float("inf"))
    batches: list[list[str | list[int]]] = [[]]
    tokens = 0
    for item in request.inputs:
        size = _tokens(item)
        if batches[-1] and (len(batches[-1]) == limits.inputs or tokens + size > most_tokens):
            batches.append([])
            tokens = 0
        batches[-1].append(item)
        tokens += size
    if len(batches) == 1:
        return [request]
    return [request.changed(input=batch) for batch in batches]


def halved(batch: Request) -> Quirk | None:
    """The cure for a batch that was refused for its size."""
    if not isinstance(batch, EmbeddingRequest) or len(batch.inputs) == 1:
        return None
    total = sum(map(_tokens, batch.inputs))
    return Quirk(_MOST_TOKENS, str((total + 1) // 2), once=True)


def _tokens(item: str | list[int]) -> int:
    size = len(item.encode(errors="replace")) // _BYTES_PER_TOKEN if isinstance(item, str) else len(item)
    return max(size, 1)
