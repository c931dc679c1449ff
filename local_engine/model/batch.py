"""The input of one step: runs of tokens from several sequences, end to end.

Token `i` of a sequence keeps its key and value in block `blocks[i // BLOCK]`, at offset `i % BLOCK`.
Everything is packed into one int32 tensor, so it reaches a GPU in one copy, and the layout depends only on the
numbers of tokens, outputs and sequences, so a CUDA graph can be replayed on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor

BLOCK = 16


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK)


def staged(values: ArrayLike, dtype: DTypeLike, device: torch.device | str) -> Tensor:
    """A tensor on the host. For a GPU it is pinned, so that copying it there does not wait."""
    host = torch.from_numpy(np.asarray(values, dtype))
    return host.pin_memory() if torch.device(device).type == "cuda" else host


def upload(values: ArrayLike, dtype: DTypeLike, device: torch.device | str) -> Tensor:
    return staged(values, dtype, device).to(device, non_blocking=True)


class Chunk(NamedTuple):
    """Tokens that continue one sequence."""

    tokens: Sequence[int]
    start: int  # How many of the sequence's tokens are cached already.
    blocks: Sequence[int]  # From step to step, the same object may grow but must not change otherwise.
    outputs: int = 1  # How many of the last tokens need logits.

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


@dataclass
class _TableRow:
    """Where one sequence's blocks are in `BlockTables`."""

    blocks: Sequence[int]  # Held so that its `id` is not reused.
    offset: int
    uploaded: int = 0


class BlockTables:
    """The running sequences' block tables, kept on the device so that a step uploads only the blocks that are new."""

    def __init__(self, sequences: int, width: int, device: torch.device | str) -> None:
        self.tensor = torch.zeros(sequences * width, dtype=torch.int32, device=device)
        self._free = list(range(0, sequences * width, width))
        self._rows: dict[int, _TableRow] = {}

    def place(self, chunks: Sequence[Chunk]) -> list[int]:
        """Where each chunk's table begins. The tables of sequences that are not in this step are forgotten."""
        for gone in self._rows.keys() - {id(chunk.blocks) for chunk in chunks}:
            self._free.append(self._rows.pop(gone).offset)
        offsets: list[int] = []
        places: list[int] = []
        blocks: list[int] = []
        for chunk in chunks:
            row = self._rows.get(id(chunk.blocks))
            if row is None:
                row = self._rows[id(chunk.blocks)] = _TableRow(chunk.blocks, self._free.pop())
            if row.uploaded < len(chunk.blocks):
                places += range(row.offset + row.uploaded, row.offset + len(chunk.blocks))
                blocks += chunk.blocks[row.uploaded :]
                row.uploaded = len(chunk.blocks)
            offsets.append(row.offset)
        if places:
            changes = upload([places, blocks], np.int32, self.tensor.device)
            self.tensor[changes[0]] = changes[1]
        return offsets


@dataclass(frozen=True)
class Batch:
    """A step's chunks as tensors."""

    chunks: Sequence[Chunk]
    table_offsets: list[int]  # `table_starts`, on the host.
    packed: Tensor
    tokens: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    slots: Tensor  # [tokens]: block * BLOCK + offset
    outputs: Tensor  # [outputs]: the rows that need logits
    starts: Tensor  # [sequences + 1]: each sequence's first row
    table_starts: Tensor  # [sequences]: where its blocks begin in `tables`
    tables: Tensor

    @classmethod
    def of(
        cls,
        chunks: Sequence[Chunk],
        device: torch.device | str = "cpu",
        into: Tensor | None = None,
        tables: BlockTables | None = None,
    ) -> Self:
        """Without `tables`, every block table is packed with the rest. `into` is a buffer to use on the device."""
        tokens: list[int] = []
        positions: list[int] = []
        slots: list[int] = []
        outputs: list[int] = []
        starts = [0]
        for chunk in chunks:
            span = range(chunk.start, chunk.end)
            tokens += chunk.tokens
            positions += span
            slots += [chunk.blocks[at // BLOCK] * BLOCK + at % BLOCK for at in span]
            outputs += range(len(tokens) - chunk.outputs, len(tokens))
            starts.append(len(tokens))
        if tables:
            offsets = tables.place(chunks)
            packed, parts = _pack([tokens, positions, slots, outputs, starts, offsets], device, into)
            parts.append(tables.tensor)
        else:
            offsets = [0, *accumulate(len(chunk.blocks) for chunk in chunks[:-1])]
            blocks = [block for chunk in chunks for block in chunk.blocks]
            packed, parts = _pack([tokens, positions, slots, outputs, starts, offsets, blocks], device, into)
        return cls(chunks, offsets, packed, *parts)


def _pack(sections: list[list[int]], device: torch.device | str, into: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    values: list[int] = []
    sizes: list[int] = []
    for section in sections:
        padding = -len(section) % 4  # Triton compiles a kernel anew for a pointer that is not a multiple of 16 bytes.
        values += section + [0] * padding
        sizes += [len(section), padding]
    if into is None:
        packed = upload(values, np.int32, device)
    else:
        packed = into[: len(values)].copy_(staged(values, np.int32, into.device), non_blocking=True)
    return packed, list(packed.split_with_sizes(sizes)[::2])
