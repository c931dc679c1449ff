"""Replays small steps from CUDA graphs, one for each of a few batch sizes. Other steps run eagerly.

All graphs read their batch from one buffer. A batch is padded up to the next size with rows that use the spare block.
A few prompt tokens fit in too, each as a row of its own, because a layer stores all its keys before it attends.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from local_engine.model.batch import Batch, Chunk, upload
from local_engine.routes.route import SPARE_BLOCK, Limits

PADDING = Chunk([0], 0, [SPARE_BLOCK])
MAX_PROMPT_ROWS = 64
MAX_PROMPT_READS = 1 << 16  # Each such row reads its whole context, which one prefill tile would read for many.

Step = Callable[[], object]


def cuda_capturer() -> Callable[[Step], Step]:
    """Turns a step into its replay. The graphs share their memory, since only one runs at a time."""
    pool = torch.cuda.graph_pool_handle()

    def capture(step: Step) -> Step:
        step()  # Compilation and cuBLAS's set-up cannot be captured.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool):
            step()
        return graph.replay

    return capture


class DecodeGraphs:
    """Runs a step: from a graph if one fits it, and otherwise eagerly."""

    def __init__(
        self,
        forward: Callable[[Batch], Tensor],
        capture: Callable[[Step], Step],
        limits: Limits,
        vocabulary: int,
        device: torch.device,
    ) -> None:
        largest = limits.max_batch
        self._forward = forward
        smaller = (1, 2, 4, *range(8, 64, 8), *range(64, largest, 32))
        self._sizes = [size for size in smaller if size < largest] + [largest]
        self._tables = limits.block_tables(device)
        self._inputs = Batch.of([PADDING] * largest, device, tables=self._tables).packed
        self._logits = torch.empty(largest, vocabulary, device=device)
        # The largest goes first, so that the others fit in the memory that it leaves.
        self._replays = {size: capture(self._step(size)) for size in reversed(self._sizes)}

    def _step(self, size: int) -> Step:
        batch = Batch.of([PADDING] * size, into=self._inputs, tables=self._tables)
        return lambda: self._logits[:size].copy_(self._forward(batch))

    def __call__(self, chunks: Sequence[Chunk]) -> Tensor:
        prompts = [chunk for chunk in chunks if len(chunk.tokens) != 1 or chunk.outputs != 1]
        if not prompts and len(chunks) <= self._sizes[-1]:
            return self._replay(chunks)
        if sum(len(chunk.tokens) for chunk in chunks) <= self._sizes[-1] and _are_short(prompts):
            return self._replay_token_by_token(chunks)
        return self._forward(Batch.of(chunks, self._inputs.device, tables=self._tables)).float()

    def _replay_token_by_token(self, chunks: Sequence[Chunk]) -> Tensor:
        rows: list[Chunk] = []
        wanted: list[int] = []
        for chunk in chunks:
            rows += [Chunk([token], at, chunk.blocks) for at, token in enumerate(chunk.tokens, chunk.start)]
            wanted += range(len(rows) - chunk.outputs, len(rows))
        return self._replay(rows).index_select(0, upload(wanted, np.int64, self._inputs.device))

    def _replay(self, rows: Sequence[Chunk]) -> Tensor:
        size = self._sizes[bisect_left(self._sizes, len(rows))]
        Batch.of([*rows, *[PADDING] * (size - len(rows))], into=self._inputs, tables=self._tables)
        self._replays[size]()
        return self._logits[: len(rows)]


def _are_short(prompts: Sequence[Chunk]) -> bool:
    rows = sum(len(chunk.tokens) for chunk in prompts)
    reads = sum(len(chunk.tokens) * chunk.end for chunk in prompts)
    return rows <= MAX_PROMPT_ROWS and reads <= MAX_PROMPT_READS
