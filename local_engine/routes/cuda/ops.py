"""The operations on Triton kernels and cuBLAS. None of them waits for the device, so a step can be captured."""

import math

import torch
from torch import Tensor

from local_engine.model.batch import BLOCK, Batch
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import HeadNorms
from local_engine.routes.attention import Attention, torch_attention
from local_engine.routes.cuda import kernels
from local_engine.routes.cuda.device import Card
from local_engine.routes.matrices import DenseMatrix
from local_engine.routes.torch_ops import attend_with

GATE_TILE = 1024
DECODE_TILE = 16
MAX_SPLITS = 32
PROGRAMS_PER_PROCESSOR = 2


class TritonAttention:
    """`torch_attention`, as a kernel that is launched to suit the card."""

    def __init__(self, card: Card) -> None:
        self._card = card

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, batch: Batch, attention: Attention) -> Tensor:
        longest = max(len(chunk.tokens) for chunk in batch.chunks)
        decoding = longest == 1
        if not decoding and not self._card.triton_has_tensor_cores:
            return torch_attention(queries, keys, values, batch, attention)
        rows, heads, dim = queries.shape
        _, _, kv_heads, value_dim = values.shape
        dim_pad, value_pad = _padded(dim), _padded(value_dim)
        # Wider heads get smaller tiles, to fit in 99 KiB of shared memory, or in 64 KiB on a card that only decodes.
        span = max(16, min(64, 8192 // max(dim_pad, value_pad)))
        tile = DECODE_TILE if decoding else span
        tiles = math.ceil(longest * (heads // kv_heads) / tile)
        splits = self._splits(tiles * len(batch.chunks) * kv_heads) if decoding else 1
        out = parts = log_totals = queries.new_empty(rows, heads * value_dim)
        if splits > 1:
            parts = queries.new_empty(rows * heads * splits, value_dim, dtype=torch.float32)
            log_totals = queries.new_empty(rows * heads * splits, dtype=torch.float32)
        kernels.attend[tiles * splits, len(batch.chunks), kv_heads](
            queries.contiguous(),
            keys,
            values,
            queries if attention.sinks is None else attention.sinks,  # Unread without `has_sinks`.
            batch.positions,
            batch.starts,
            batch.table_starts,
            batch.tables,
            parts,
            log_totals,
            scale=attention.scale,
            window=attention.window,
            softcap=attention.softcap,
            has_sinks=attention.sinks is not None,
            kv_heads=kv_heads,
            group=heads // kv_heads,
            dim=dim,
            dim_pad=dim_pad,
            value_dim=value_dim,
            value_pad=value_pad,
            block=BLOCK,
            block_stride=keys.stride(0),
            tile=tile,
            span=span,
            splits=splits,
            num_stages=2,
        )
        if splits > 1:
            kernels.merge[(rows * heads,)](parts, log_totals, out, splits, value_dim, value_pad)
        return out

    def _splits(self, programs: int) -> int:
        """Into how many parts to cut each context, so that a small batch keeps the whole card busy."""
        wanted = PROGRAMS_PER_PROCESSOR * self._card.processors // programs
        return min(MAX_SPLITS, _power_of_two(max(wanted, 1)))


class TritonOps:
    """`Ops` for a GPU."""

    def __init__(self, config: ModelConfig, rotation: Tensor, card: Card) -> None:
        self._config = config
        self._rotation = rotation
        self._attention = TritonAttention(card)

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
            dim_pad=_padded(config.head_dim),
            num_warps=1,
        )
        return queries

    def attend(self, queries: Tensor, cache: Tensor, batch: Batch, window: int = 0) -> Tensor:
        return attend_with(self._attention, self._config, queries, cache, batch, window)

    def gate(self, gate_up: Tensor) -> Tensor:
        rows, width = len(gate_up), gate_up.shape[1] // 2
        out = gate_up.new_empty(rows, width)
        kernels.gate[rows, math.ceil(width / GATE_TILE)](gate_up, out, width, GATE_TILE)
        return out

    def select(self, x: Tensor, batch: Batch) -> Tensor:
        return x.index_select(0, batch.outputs)


def _padded(dim: int) -> int:
    return max(16, _power_of_two(dim))


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
