"""Replays decode steps from CUDA graphs, one for each of a few batch sizes. Other steps run eagerly.

All graphs read their batch from one buffer. A batch is padded up to the next size with rows that use the spare block.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from local_engine.model.batch import Batch, Chunk, blocks_for
from local_engine.routes.route import FEWEST_BLOCKS, SPARE_BLOCK

PADDING = Chunk([0], 0, [SPARE_BLOCK])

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
    def __init__(
        self,
        forward: Callable[[Batch], Tensor],
        capture: Callable[[Step], Step],
        *,
        max_batch: int,
        max_context: int,
        vocabulary: int,
        device: torch.device,
    ) -> None:
        self._forward = forward
        self._sizes = [*(size for size in (1, 2, 4, *range(8, max_batch, 8)) if size < max_batch), max_batch]
        longest_table = [SPARE_BLOCK] * max(blocks_for(max_context), FEWEST_BLOCKS)
        fullest = Batch.of([PADDING._replace(blocks=longest_table)] * max_batch)
        self._inputs = fullest.packed.to(device)
        self._logits = torch.empty(max_batch, vocabulary, device=device)
        # The largest goes first, so that the others fit in the memory that it leaves.
        self._replays = {size: capture(self._step(size)) for size in reversed(self._sizes)}

    def _step(self, size: int) -> Step:
        batch = Batch.of([PADDING] * size, into=self._inputs)
        return lambda: self._logits[:size].copy_(self._forward(batch))

    def __call__(self, chunks: Sequence[Chunk]) -> Tensor:
        count = len(chunks)
        if count > self._sizes[-1] or any(len(chunk.tokens) != 1 or chunk.outputs != 1 for chunk in chunks):
            return self._forward(Batch.of(chunks, self._inputs.device)).float()
        size = self._sizes[bisect_left(self._sizes, count)]
        Batch.of([*chunks, *[PADDING] * (size - count)], into=self._inputs)
        self._replays[size]()
        return self._logits[:count]
