"""What every route is given, and what it offers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from local_engine.errors import DeviceError, SetupError
from local_engine.machine import MIB
from local_engine.model.batch import BLOCK, Chunk
from local_engine.model.checkpoint import Checkpoint
from local_engine.model.config import ModelConfig
from local_engine.model.transformer import cache_shape

SPARE_BLOCK = 0  # Never given to a sequence: rows that only pad a batch write here.
FEWEST_BLOCKS = 16  # Enough for the check at load.


class RouteUnavailableError(Exception):
    """This route cannot serve this model on this machine, but another may."""


@dataclass(frozen=True)
class Route:
    name: str
    run: Callable[[Sequence[Chunk]], Tensor]  # Logits in fp32, which the caller may change until the next run.
    cache: Tensor  # [layers, 2, blocks, values in a block]
    step_tokens: int  # The most that one run takes.


@dataclass(frozen=True)
class RouteSpec:
    config: ModelConfig
    checkpoint: Checkpoint
    max_context: int
    max_batch: int
    threads: int
    cache_mib: int | None

    def rotation(self, device: torch.device | str = "cpu") -> Tensor:
        return self.config.rope.table(max(self.max_context, FEWEST_BLOCKS * BLOCK)).to(device)

    def new_cache(self, dtype: torch.dtype, device: torch.device | str, *, free: int, default: int) -> Tensor:
        """The configured size, or else up to `default` bytes: no more than a full batch of full contexts can use."""
        block_bytes = math.prod(cache_shape(self.config, 1)) * dtype.itemsize
        useful = (self.max_batch * (self.max_context // BLOCK + 1) + FEWEST_BLOCKS) * block_bytes
        size = self.cache_mib * MIB if self.cache_mib else min(default, useful)
        least = FEWEST_BLOCKS * block_bytes
        if self.cache_mib and size < least:
            raise SetupError(f"The KV cache is too small for this model: give it at least {-(-least // MIB)} MiB.")
        if not least <= size <= free:
            raise DeviceError(
                f"The KV cache needs {max(size, least) // MIB} MiB and {max(free, 0) // MIB} MiB is free beside the "
                "weights: free some memory, or choose a smaller cache or model."
            )
        return torch.empty(cache_shape(self.config, size // block_bytes), dtype=dtype, device=device)


def require_memory(needed: int, free: int, where: str) -> None:
    if needed > free:
        raise DeviceError(
            f"The model needs {needed // MIB} MiB of {where} and {free // MIB} MiB is free: "
            "free some, or choose a smaller model."
        )
