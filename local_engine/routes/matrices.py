"""The kinds of matrix that plain torch can multiply by."""

import warnings
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.model.checkpoint import Projection

SLICE = 8192  # Rows of a weight to widen at a time.


class TorchMatrix(Protocol):
    """A weight that can be looked up by row, as an embedding is, or multiplied by."""

    def rows(self, indices: Tensor) -> Tensor: ...

    def times(self, x: Tensor) -> Tensor: ...


class DenseMatrix:
    """An ordinary tensor."""

    def __init__(self, projection: Projection, dtype: torch.dtype, device: torch.device | str = "cpu") -> None:
        bias = projection.bias()
        self.weight = projection.weight().to(device, dtype)
        self.bias = None if bias is None else bias.to(device, dtype)

    def rows(self, indices: Tensor) -> Tensor:
        return self.weight.index_select(0, indices)

    def times(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class PackedHalfMatrix:
    """fp16 weights with fp32 arithmetic. It is among torch's legacy operators and needs x86, so it may be missing."""

    def __init__(self, projection: Projection) -> None:
        bias = projection.bias()
        self._projection = projection
        with warnings.catch_warnings(action="ignore"):
            self._packed = torch.ops.quantized.linear_prepack_fp16(
                projection.weight().float(), None if bias is None else bias.float()
            )

    @cached_property
    def _table(self) -> Tensor:
        return self._projection.weight()

    def rows(self, indices: Tensor) -> Tensor:
        return self._table.index_select(0, indices).float()

    def times(self, x: Tensor) -> Tensor:
        product: Tensor = torch.ops.quantized.linear_dynamic_fp16(x, self._packed)
        return product


class StreamedMatrix:
    """fp32 that is read from disk for each use: a slow reference that takes no memory."""

    def __init__(self, projection: Projection) -> None:
        self._projection = projection

    def rows(self, indices: Tensor) -> Tensor:
        (table,) = self._projection.weights()
        return table.index_select(0, indices).float()

    def times(self, x: Tensor) -> Tensor:
        slices = (part for weight in self._projection.weights() for part in torch.split(weight, SLICE))
        product = torch.cat([functional.linear(x, part.float()) for part in slices], dim=1)
        bias = self._projection.bias()
        return product if bias is None else product + bias
