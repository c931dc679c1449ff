"""The kernel's operations one at a time, for a model whose other layers run in torch."""

import ctypes
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.model.batch import Batch
from local_engine.routes.attention import Attention
from local_engine.routes.cpu.library import Instruction, Step, instruction, step_of
from local_engine.routes.cpu.program import Int8Matrix, WeightMemory


class Int8Linear:
    """`functional.linear` with one weight and bias, which it keeps in int8."""

    def __init__(
        self, library: ctypes.CDLL, threads: int, memory: WeightMemory, weight: Tensor, bias: Tensor | None
    ) -> None:
        self._columns, self._depth = weight.shape
        self._matrix = matrix = Int8Matrix(library, memory, [weight], bias)
        self._instruction = instruction(
            library, "linear", in_width=matrix.depth, out_width=matrix.columns, weight=matrix.packed, bias=matrix.bias
        )
        self._scratch_per_row = library.weir_scratch_bytes(1, matrix.depth)
        self._library = library
        self._threads = threads

    def __call__(self, x: Tensor) -> Tensor:
        matrix = self._matrix
        if x.shape[-1] != self._depth:
            raise ValueError(f"Expected rows of {self._depth} values, not {x.shape[-1]}.")
        source = x.float().contiguous()
        if matrix.depth != self._depth:
            source = functional.pad(source, (0, matrix.depth - self._depth))
        rows = source.numel() // matrix.depth
        target = torch.empty(*x.shape[:-1], matrix.columns)
        scratch = torch.empty(rows * self._scratch_per_row, dtype=torch.uint8)
        self._instruction.source, self._instruction.target = source.data_ptr(), target.data_ptr()
        step = Step(scratch=scratch.data_ptr(), token_count=rows)
        self._library.weir_run(ctypes.byref(self._instruction), 1, ctypes.byref(step), self._threads)
        if matrix.columns != self._columns:
            target = target[..., : self._columns].contiguous()
        return target.to(x.dtype)


class KernelAttention:
    """Stores keys and values in an fp16 cache, and attends. They must be of one size, a multiple of `PANEL`."""

    def __init__(self, library: ctypes.CDLL, threads: int) -> None:
        self._library = library
        self._threads = threads

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, cache: Tensor, batch: Batch, attention: Attention
    ) -> Tensor:
        rows, heads, dim = queries.shape
        qkv = torch.cat([queries, keys, values], dim=1).float().contiguous()
        copied, attended = torch.empty(rows, heads * dim), torch.empty(rows, heads * dim)
        shared: dict[str, Any] = {"out_width": heads * dim, "keys": cache, "values": cache[:, cache.shape[1] // 2 :]}
        store = instruction(
            self._library, "rotate_and_store", source=qkv, target=copied, in_width=qkv.shape[1] * dim, **shared
        )
        attend = instruction(
            self._library,
            "attend",
            source=copied,
            target=attended,
            in_width=heads * dim,
            **shared,
            **attention._asdict(),
        )
        step = step_of(batch, heads=heads, kv_heads=keys.shape[1], head_dim=dim, block_stride=cache.stride(0))
        self._library.weir_run((Instruction * 2)(store, attend), 2, ctypes.byref(step), self._threads)
        return attended.to(queries.dtype)
