"""Records the model's operations once, as a program that the kernel runs in one call for each step.

This keeps one definition of the model, and keeps Python and its lock out of the step.
"""

import contextlib
import ctypes
import mmap
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from local_engine.model.batch import Batch, Chunk
from local_engine.model.checkpoint import Projection
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import HeadNorms, Transformer
from local_engine.routes.cpu.library import Instruction, instruction, step_of
from local_engine.routes.matrices import SLICE
from local_engine.routes.route import RouteSpec, RouteUnavailableError

GROUP, PANEL = 64, 32  # What a matrix's depth and columns must be multiples of, on the widest processor.
REGION = 256 << 20


def check_shape(config: ModelConfig) -> None:
    depths = (config.hidden, config.intermediate, config.heads * config.head_dim)
    if any(depth % GROUP for depth in depths) or config.head_dim % PANEL:
        raise RouteUnavailableError(f"it needs widths in multiples of {GROUP}, and a head size in multiples of {PANEL}")


class WeightMemory:
    """Room for weights in huge pages, where the system has them. Decoding reads those about a quarter faster."""

    def __init__(self) -> None:
        self._rest = torch.empty(0, dtype=torch.uint8)

    def take(self, size: int) -> Tensor:
        if size > len(self._rest):
            region = mmap.mmap(-1, max(size, REGION), mmap.MAP_PRIVATE)  # What is never written takes no memory.
            with contextlib.suppress(AttributeError, OSError):
                region.madvise(mmap.MADV_HUGEPAGE)
            self._rest = torch.frombuffer(region, dtype=torch.uint8)
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken


class Int8Matrix:
    """Weights in the kernel's order. `columns` and `depth` include the zeros that pad them to whole tiles."""

    def __init__(self, library: ctypes.CDLL, memory: WeightMemory, weights: list[Tensor], bias: Tensor | None) -> None:
        """Of several weights, only the last may need more columns."""
        columns, depth = sum(map(len, weights)), weights[0].shape[1]
        self.columns = columns + -columns % PANEL
        self.depth = depth + -depth % GROUP
        self.bias = None if bias is None else functional.pad(bias.float(), (0, self.columns - columns))
        self.packed = memory.take(library.weir_matrix_bytes(self.columns, self.depth))
        address = self.packed.data_ptr()
        for weight in weights:
            for part in torch.split(weight, SLICE):
                wide = torch.zeros(len(part) + -len(part) % PANEL, self.depth)
                wide[: len(part), :depth] = part
                library.weir_pack(address, wide.data_ptr(), len(wide), self.depth)
                address += library.weir_matrix_bytes(len(wide), self.depth)

    @classmethod
    def of(cls, library: ctypes.CDLL, memory: WeightMemory, projection: Projection) -> Self:
        return cls(library, memory, projection.weights(), projection.bias())


class Recorder:
    """`Ops` that write instructions down. The tensors that it returns are buffers, which the program fills later."""

    def __init__(self, library: ctypes.CDLL, config: ModelConfig, rows: int) -> None:
        self.instructions: list[Instruction] = []
        self._library = library
        self._config = config
        self._rows = rows
        self._buffers: dict[tuple[str, int], Tensor] = {}
        self._outputs_only = False

    def embed(self, table: Int8Matrix, batch: Batch) -> Tensor:
        return self._record("embed", batch.tokens, table.depth, weight=table.packed)

    def norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return self._record("norm", x, len(weight), weight=weight)

    def linear(self, x: Tensor, matrix: Int8Matrix, add_to: Tensor | None = None) -> Tensor:
        return self._record("linear", x, matrix.columns, add_to, weight=matrix.packed, bias=matrix.bias)

    def rotate_and_store(self, qkv: Tensor, norms: HeadNorms, cache: Tensor, batch: Batch) -> Tensor:
        query_norm, key_norm = norms or (None, None)
        width = self._config.heads * self._config.head_dim
        return self._record(
            "rotate_and_store", qkv, width, query_norm=query_norm, key_norm=key_norm, keys=cache[0], values=cache[1]
        )

    def attend(self, queries: Tensor, cache: Tensor, batch: Batch, window: int = 0) -> Tensor:
        scale = self._config.head_dim**-0.5
        return self._record(
            "attend", queries, queries.shape[1], keys=cache[0], values=cache[1], scale=scale, window=window
        )

    def gate(self, gate_up: Tensor) -> Tensor:
        return self._record("gate", gate_up, gate_up.shape[1] // 2)

    def select(self, x: Tensor, batch: Batch) -> Tensor:
        self._outputs_only = True
        return self._record("select", x, x.shape[1])

    def _record(
        self, name: str, x: Tensor, width: int, add_to: Tensor | None = None, **operands: Tensor | float | None
    ) -> Tensor:
        # Each result is used up before its operation runs again, so the layers share their buffers.
        if add_to is None and (name, width) not in self._buffers:
            self._buffers[name, width] = torch.empty(self._rows, width)
        target = self._buffers[name, width] if add_to is None else add_to
        recorded = instruction(
            self._library,
            name,
            source=x,
            target=target,
            in_width=x.shape[-1],
            out_width=width,
            outputs_only=self._outputs_only,
            accumulate=add_to is not None,
            **operands,
        )
        self.instructions.append(recorded)
        return target


class Program:
    """The recorded model. Calling it runs one step."""

    def __init__(
        self, library: ctypes.CDLL, spec: RouteSpec, model: Transformer[Int8Matrix], cache: Tensor, rows: int
    ) -> None:
        config = spec.config
        recorder = Recorder(library, config, rows)
        self._logits = model.forward(recorder, cache, Batch.of([]))[:, : config.vocabulary]
        self._instructions = (Instruction * len(recorder.instructions))(*recorder.instructions)
        deepest = max(recorded.in_width for recorded in recorder.instructions)
        scratch = torch.empty(library.weir_scratch_bytes(rows, deepest), dtype=torch.uint8)
        rotation = spec.rotation()
        self._constants = {
            "heads": config.heads,
            "kv_heads": config.kv_heads,
            "head_dim": config.head_dim,
            "block_stride": cache.shape[-1],
            "epsilon": config.epsilon,
            "rotation": rotation.data_ptr(),
            "scratch": scratch.data_ptr(),
        }
        self._keep_alive = (recorder, model, cache, rotation, scratch)  # The kernel holds bare pointers into these.
        self._library = library
        self._threads = spec.threads

    def __call__(self, chunks: Sequence[Chunk]) -> Tensor:
        batch = Batch.of(chunks)
        if len(batch.tokens) > len(self._logits):
            raise ValueError(f"A step takes at most {len(self._logits)} tokens, not {len(batch.tokens)}.")
        step = step_of(batch, **self._constants)
        self._library.weir_run(self._instructions, len(self._instructions), ctypes.byref(step), self._threads)
        return self._logits[: len(batch.outputs)]
