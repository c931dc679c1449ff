"""The operations in plain torch. They run on any device, and the other routes are checked against them.

A layer's cache is [2, slots, kv_heads, head_dim].
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.model.batch import BLOCK, Batch, Chunk, blocks_for
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import HeadNorms, Matrix, Ops, Transformer
from local_engine.routes.matrices import TorchMatrix

MAX_SCORES = 1 << 24  # Heads x queries x context in one call, since torch may hold them all in memory at once.


def eagerly(model: Transformer[Matrix], ops: Ops[Matrix], cache: Tensor) -> Callable[[Sequence[Chunk]], Tensor]:
    return lambda chunks: model.forward(ops, cache, Batch.of(chunks, cache.device)).float()


class TorchOps:
    def __init__(self, config: ModelConfig, rotation: Tensor) -> None:
        self.config = config
        self.rotation = rotation

    def embed(self, table: TorchMatrix, batch: Batch) -> Tensor:
        return table.rows(batch.tokens)

    def norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, self.config.epsilon)

    def linear(self, x: Tensor, matrix: TorchMatrix, add_to: Tensor | None = None) -> Tensor:
        return matrix.times(x) if add_to is None else add_to.add_(matrix.times(x))

    def rotate_and_store(self, qkv: Tensor, norms: HeadNorms, cache: Tensor, batch: Batch) -> Tensor:
        heads, kv_heads, dim = self.config.heads, self.config.kv_heads, self.config.head_dim
        both, values = qkv.view(len(qkv), -1, dim).split_with_sizes([heads + kv_heads, kv_heads], dim=1)
        if norms:
            both = torch.cat([self.norm(both[:, :heads], norms[0]), self.norm(both[:, heads:], norms[1])], dim=1)
        cosines, sines = self.rotation.index_select(0, batch.positions)[:, None].chunk(2, dim=2)
        low, high = both.chunk(2, dim=2)
        both = torch.cat([low * cosines - high * sines, high * cosines + low * sines], dim=2).to(qkv.dtype)
        cache.view(2, -1, kv_heads, dim)[:, batch.slots] = torch.stack([both[:, heads:], values])
        return both[:, :heads].flatten(1)

    def attend(self, queries: Tensor, cache: Tensor, batch: Batch) -> Tensor:
        rows = queries.split_with_sizes([len(chunk.tokens) for chunk in batch.chunks])
        tables = batch.tables.split_with_sizes([len(chunk.blocks) for chunk in batch.chunks])
        return torch.cat([self._attend_one(cache, *each) for each in zip(batch.chunks, rows, tables, strict=True)])

    def _attend_one(self, cache: Tensor, chunk: Chunk, queries: Tensor, table: Tensor) -> Tensor:
        kv_heads, dim, blocks = self.config.kv_heads, self.config.head_dim, blocks_for(chunk.end)
        pages = cache.index_select(1, table[:blocks]).view(2, 1, blocks * BLOCK, kv_heads, dim)
        keys, values = pages[:, :, : chunk.end].transpose(2, 3)
        if len(queries) == 1:
            # A lone token sees everything, so the heads that share a KV head can pose as its rows.
            return functional.scaled_dot_product_attention(queries.view(1, kv_heads, -1, dim), keys, values).flatten(1)
        rows = max(1, MAX_SCORES // (self.config.heads * chunk.end))
        slices = [(queries[at : at + rows], chunk.start + at) for at in range(0, len(queries), rows)]
        return torch.cat([self._attend_slice(part, start, keys, values) for part, start in slices])

    def _attend_slice(self, queries: Tensor, start: int, keys: Tensor, values: Tensor) -> Tensor:
        """Heads that share a KV head pose as its rows here too: `enable_gqa` may copy the keys for every head."""
        kv_heads, dim, count = self.config.kv_heads, self.config.head_dim, len(queries)
        group, end = self.config.heads // kv_heads, start + count
        visible = torch.ones(count, end, dtype=torch.bool, device=keys.device).tril(start).repeat(group, 1)
        by_head = queries.view(count, -1, dim).transpose(0, 1).reshape(1, kv_heads, group * count, dim)
        attended = functional.scaled_dot_product_attention(by_head, keys[:, :, :end], values[:, :, :end], visible)
        return attended.reshape(-1, count, dim).transpose(0, 1).flatten(1)

    def gate(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=1)
        return functional.silu(gate) * up

    def select(self, x: Tensor, batch: Batch) -> Tensor:
        return x.index_select(0, batch.outputs)
