"""The input of one step: runs of tokens from several sequences, end to end.

Token `i` of a sequence keeps its key and value in block `blocks[i // BLOCK]`, at offset `i % BLOCK`.
Everything is packed into one int32 tensor, so it reaches a GPU in one copy, and the layout depends only on the
numbers of tokens, outputs and sequences, so a CUDA graph can be replayed on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

BLOCK = 16


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK)


class Chunk(NamedTuple):
    """Tokens that continue one sequence."""

    tokens: Sequence[int]
    start: int  # How many of the sequence's tokens are cached already.
    blocks: Sequence[int]
    outputs: int = 1  # How many of the last tokens need logits.

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


@dataclass(frozen=True)
class Batch:
    chunks: Sequence[Chunk]
    packed: Tensor
    tokens: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    slots: Tensor  # [tokens]: block * BLOCK + offset
    outputs: Tensor  # [outputs]: the rows that need logits
    starts: Tensor  # [sequences + 1]: each sequence's first row
    table_starts: Tensor  # [sequences]: where its blocks begin in `tables`
    tables: Tensor

    @classmethod
    def of(cls, chunks: Sequence[Chunk], device: torch.device | str = "cpu", into: Tensor | None = None) -> Self:
        starts = [0, *accumulate(len(chunk.tokens) for chunk in chunks)]
        sections = [
            [token for chunk in chunks for token in chunk.tokens],
            [at for chunk in chunks for at in range(chunk.start, chunk.end)],
            [
                chunk.blocks[at // BLOCK] * BLOCK + at % BLOCK
                for chunk in chunks
                for at in range(chunk.start, chunk.end)
            ],
            [row for chunk, end in zip(chunks, starts[1:], strict=True) for row in range(end - chunk.outputs, end)],
            starts,
            [0, *accumulate(len(chunk.blocks) for chunk in chunks[:-1])],
            [block for chunk in chunks for block in chunk.blocks],
        ]
        # Triton compiles a kernel anew for a pointer that is not a multiple of 16 bytes.
        paddings = [-len(section) % 4 for section in sections]
        padded = chain.from_iterable(section + [0] * extra for section, extra in zip(sections, paddings, strict=True))
        host = torch.from_numpy(np.fromiter(padded, np.int32))
        packed = host.to(device, non_blocking=True) if into is None else into[: len(host)].copy_(host, True)
        sizes = [size for section, extra in zip(sections, paddings, strict=True) for size in (len(section), extra)]
        return cls(chunks, packed, *packed.split_with_sizes(sizes)[::2])
