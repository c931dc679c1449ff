"""The operations in plain torch. They run on any device, and the other routes are checked against them.

A layer's cache is [2, slots, kv_heads, head_dim].
"""

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.model.batch import BLOCK, Batch, BlockTables
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import HeadNorms, Matrix, Ops, Transformer
from local_engine.routes.attention import Attend, Attention, torch_attention
from local_engine.routes.matrices import TorchMatrix
from local_engine.routes.route import Run


def eagerly(model: Transformer[Matrix], ops: Ops[Matrix], cache: Tensor, tables: BlockTables | None = None) -> Run:
    return lambda chunks: model.forward(ops, cache, Batch.of(chunks, cache.device, tables=tables)).float()


def attend_with(
    attend: Attend, config: ModelConfig, queries: Tensor, cache: Tensor, batch: Batch, window: int
) -> Tensor:
    keys, values = cache.view(2, -1, BLOCK, config.kv_heads, config.head_dim).unbind()
    by_head = torch.unflatten(queries, 1, (config.heads, config.head_dim))
    return attend(by_head, keys, values, batch, Attention(config.head_dim**-0.5, window))


class TorchOps:
    """`Ops` on torch's own operators."""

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

    def attend(self, queries: Tensor, cache: Tensor, batch: Batch, window: int = 0) -> Tensor:
        return attend_with(torch_attention, self.config, queries, cache, batch, window)

    def gate(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=1)
        return functional.silu(gate) * up

    def select(self, x: Tensor, batch: Batch) -> Tensor:
        return x.index_select(0, batch.outputs)
