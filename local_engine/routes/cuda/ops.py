"""The operations on Triton kernels and cuBLAS. None of them waits for the device, so a step can be captured."""

import torch
from torch import Tensor

from local_engine.model.batch import BLOCK, Batch
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import HeadNorms
from local_engine.routes.cuda import kernels
from local_engine.routes.matrices import DenseMatrix

GATE_TILE = 1024
DECODE_TILE, PREFILL_TILE = 16, 64


class TritonOps:
    def __init__(self, config: ModelConfig, rotation: Tensor) -> None:
        self._config = config
        self._rotation = rotation
        self._dim_pad = max(16, _power_of_two(config.head_dim))

    def embed(self, table: DenseMatrix, batch: Batch) -> Tensor:
        return table.rows(batch.tokens)

    def norm(self, x: Tensor, weight: Tensor) -> Tensor:
        out, width = torch.empty_like(x), len(weight)
        kernels.norm[(len(x),)](x, weight, out, self._config.epsilon, width, _power_of_two(width))
        return out

    def linear(self, x: Tensor, matrix: DenseMatrix, add_to: Tensor | None = None) -> Tensor:
        if add_to is None:
            return matrix.times(x)
        add_to.addmm_(x, matrix.weight.t())
        return add_to if matrix.bias is None else add_to.add_(matrix.bias)

    def rotate_and_store(self, qkv: Tensor, norms: HeadNorms, cache: Tensor, batch: Batch) -> Tensor:
        config = self._config
        queries = qkv.new_empty(len(qkv), config.heads * config.head_dim)
        kernels.rotate_and_store[len(qkv), config.heads + config.kv_heads](
            qkv,
            *(norms or (qkv, qkv)),  # Unread without `normed`.
            self._rotation,
            batch.positions,
            batch.slots,
            queries,
            *cache.unbind(),
            epsilon=config.epsilon,
            normed=norms is not None,
            heads=config.heads,
            kv_heads=config.kv_heads,
            dim=config.head_dim,
            dim_pad=self._dim_pad,
            num_warps=1,
        )
        return queries

    def attend(self, queries: Tensor, cache: Tensor, batch: Batch) -> Tensor:
        config, out = self._config, torch.empty_like(queries)
        group = config.heads // config.kv_heads
        pairs = max(len(chunk.tokens) for chunk in batch.chunks) * group
        tile = DECODE_TILE if pairs <= max(DECODE_TILE, group) else PREFILL_TILE
        kernels.attend[-(-pairs // tile), len(batch.chunks), config.kv_heads](
            queries,
            *cache.unbind(),
            batch.positions,
            batch.starts,
            batch.table_starts,
            batch.tables,
            out,
            scale=config.head_dim**-0.5,
            kv_heads=config.kv_heads,
            group=group,
            dim=config.head_dim,
            dim_pad=self._dim_pad,
            block=BLOCK,
            tile=tile,
            span=64,
            num_stages=2,
        )
        return out

    def gate(self, gate_up: Tensor) -> Tensor:
        rows, width = len(gate_up), gate_up.shape[1] // 2
        out = gate_up.new_empty(rows, width)
        kernels.gate[rows, -(-width // GATE_TILE)](gate_up, out, width, GATE_TILE)
        return out

    def select(self, x: Tensor, batch: Batch) -> Tensor:
        return x.index_select(0, batch.outputs)


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
