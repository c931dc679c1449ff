"""What every route is given, and what it offers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from local_engine.errors import DeviceError, SetupError
from local_engine.machine import MIB
from local_engine.model.batch import BLOCK, BlockTables, Chunk, blocks_for
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import cache_shape

SPARE_BLOCK = 0  # Never given to a sequence: rows that only pad a batch write here.
FEWEST_BLOCKS = 16  # Enough for the check at load.
FEWEST_SEQUENCES = 3  # The same.

Run = Callable[[Sequence[Chunk]], Tensor]


class RouteUnavailableError(Exception):
    """This route cannot serve this model on this machine, but another may."""


@dataclass(frozen=True)
class Route:
    """One way to run a model, loaded and ready."""

    name: str
    run: Run  # Gives logits in fp32, which the caller may change until the next run.
    cache: Tensor  # [layers, 2, blocks, values in a block], or [1, 1, blocks, values] with all layers side by side
    step_tokens: int  # The most that one run takes.
    release: Callable[[int], None] | None = None
    """Set by a route that keeps each sequence's state to itself, so that blocks only count memory and cannot be
    shared. It is called with the first block of each sequence that ends or is preempted."""


class CacheRoom(NamedTuple):
    """The bytes that a KV cache could take, and those that it takes unless the user says otherwise."""

    free: int
    default: int


@dataclass(frozen=True)
class Limits:
    """The user's options, with the engine's choice for each that was left open."""

    max_context: int
    max_batch: int
    threads: int
    cache_mib: int | None

    @property
    def useful_blocks(self) -> int:
        """The most that a full batch of full contexts can use."""
        return self.max_batch * (self.max_context // BLOCK + 1) + FEWEST_BLOCKS

    def cache_blocks(self, block_bytes: int, room: CacheRoom) -> int:
        least = FEWEST_BLOCKS * block_bytes
        if self.cache_mib is None:
            size = min(room.default, self.useful_blocks * block_bytes)
        else:
            size = self.cache_mib * MIB
            if size < least:
                needed = math.ceil(least / MIB)
                raise SetupError(f"The KV cache is too small for this model: give it at least {needed} MiB.")
        if not least <= size <= room.free:
            raise DeviceError(
                f"The KV cache needs {max(size, least) // MIB} MiB and {max(room.free, 0) // MIB} MiB is free beside "
                "the weights: free some memory, or choose a smaller cache or model."
            )
        return size // block_bytes

    def block_tables(self, device: torch.device | str) -> BlockTables:
        sequences = max(self.max_batch, FEWEST_SEQUENCES) + 1  # One more for the rows that pad a batch.
        return BlockTables(sequences, max(blocks_for(self.max_context), FEWEST_BLOCKS), device)


@dataclass(frozen=True)
class RouteSpec(Limits):
    """All that a native route is built from."""

    config: ModelConfig
    checkpoint: Checkpoint

    def rotation(self, device: torch.device | str = "cpu") -> Tensor:
        return self.config.rope.table(max(self.max_context, FEWEST_BLOCKS * BLOCK)).to(device)

    def new_cache(self, dtype: torch.dtype, device: torch.device | str, room: CacheRoom) -> Tensor:
        blocks = self.cache_blocks(math.prod(cache_shape(self.config, 1)) * dtype.itemsize, room)
        return torch.empty(cache_shape(self.config, blocks), dtype=dtype, device=device)


def require_memory(needed: int, free: int, where: str) -> None:
    if needed > free:
        raise DeviceError(
            f"The model needs {needed // MIB} MiB of {where} and {free // MIB} MiB is free: "
            "free some, or choose a smaller model."
        )
