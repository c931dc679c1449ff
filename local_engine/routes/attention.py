"""Causal attention over a paged cache, in plain torch. The C and Triton kernels are checked against it.

Queries are [rows, heads, dim]. Keys are [blocks, BLOCK, kv_heads, dim], and values the same but for their last size.
The heads that share a KV head pose as its rows, because `enable_gqa` may copy the keys for every head.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.model.batch import BLOCK, Batch, Chunk, blocks_for

MAX_SCORES = 1 << 24  # Heads x queries x context in one call, since torch may hold them all in memory at once.


class Attention(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int = 0  # If set, a token sees only this many, itself included.
    softcap: float = 0  # If set, scores are squeezed by a tanh to stay below it.
    sinks: Tensor | None = None  # [heads]: a score that joins the softmax and has no value.


Attend = Callable[[Tensor, Tensor, Tensor, Batch, Attention], Tensor]


def torch_attention(queries: Tensor, keys: Tensor, values: Tensor, batch: Batch, attention: Attention) -> Tensor:
    """[rows, heads * the values' size]."""
    rows = queries.split_with_sizes([len(chunk.tokens) for chunk in batch.chunks])
    attended = []
    for chunk, own_queries, offset in zip(batch.chunks, rows, batch.table_offsets, strict=True):
        attended += _attend_chunk(own_queries, keys, values, chunk, batch.tables[offset:], attention)
    return torch.cat(attended)


def _attend_chunk(
    queries: Tensor, keys: Tensor, values: Tensor, chunk: Chunk, table: Tensor, attention: Attention
) -> list[Tensor]:
    oldest = max(chunk.start + 1 - attention.window, 0) if attention.window else 0
    blocks = table[oldest // BLOCK : blocks_for(chunk.end)]

    def in_order(pages: Tensor) -> Tensor:
        """[1, kv_heads, tokens from the oldest on, dim]."""
        return pages.index_select(0, blocks).flatten(0, 1)[None, oldest % BLOCK :].transpose(1, 2)

    keys, values = in_order(keys), in_order(values)
    rows = max(1, MAX_SCORES // (queries.shape[1] * (chunk.end - oldest)))
    attended = []
    for at in range(0, len(queries), rows):
        part = queries[at : at + rows]
        end = chunk.start + at + len(part) - oldest
        attended.append(_attend_slice(part, keys[:, :, :end], values[:, :, :end], attention))
    return attended


def _attend_slice(queries: Tensor, keys: Tensor, values: Tensor, attention: Attention) -> Tensor:
    """The queries belong to the last of the keys."""
    count, heads, dim = queries.shape
    _, kv_heads, length, _ = keys.shape
    visible = None
    if count > 1 or 0 < attention.window < length:
        visible = torch.ones(count, length, dtype=torch.bool, device=keys.device).tril(length - count)
        if attention.window:
            visible = visible.triu(length - count + 1 - attention.window)
        visible = visible.repeat(heads // kv_heads, 1)
    by_head = queries.transpose(0, 1).reshape(1, kv_heads, -1, dim)
    if attention.softcap or attention.sinks is not None:
        attended = _weights(by_head, keys, visible, attention).to(values.dtype) @ values
    else:
        attended = functional.scaled_dot_product_attention(by_head, keys, values, visible, scale=attention.scale)
    return attended.reshape(heads, count, -1).transpose(0, 1).flatten(1)


def _weights(by_head: Tensor, keys: Tensor, visible: Tensor | None, attention: Attention) -> Tensor:
    """The softmax written out, for what torch's own attention lacks."""
    scores = (by_head @ keys.transpose(2, 3)).float() * attention.scale
    if attention.softcap:
        scores = torch.tanh(scores / attention.softcap) * attention.softcap
    if visible is not None:
        scores = scores.masked_fill(~visible, -torch.inf)
    if attention.sinks is None:
        return scores.softmax(3)
    _, kv_heads, rows, _ = scores.shape
    sinks = attention.sinks.repeat_interleave(kv_heads * rows // len(attention.sinks)).view(1, kv_heads, rows, 1)
    return torch.cat([scores, sinks], dim=3).softmax(3)[..., :-1]
