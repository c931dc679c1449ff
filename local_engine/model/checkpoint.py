"""A model's safetensors files. Tensors are read one at a time, so that loading needs little extra memory."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from local_engine.errors import SetupError
from local_engine.model.files import unreadable, weight_files


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, Path] = {}
        for file in weight_files(folder):
            try:
                with safe_open(folder / file, "pt") as shard:
                    self._files |= dict.fromkeys(shard.keys(), folder / file)
            except (OSError, SafetensorError) as error:
                raise unreadable(folder / file, error) from error

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def read(self, name: str, *shape: int) -> Tensor:
        """A view of the file, which stays mapped for as long as the tensor lives."""
        if name not in self._files:
            raise SetupError(f"The weights in {self._folder} have no {name}: download a whole causal language model.")
        with safe_open(self._files[name], "pt") as shard:
            tensor: Tensor = shard.get_tensor(name)
        if tensor.shape != shape or not tensor.is_floating_point():
            raise SetupError(
                f"{name} in {self._folder} is {tensor.dtype} {list(tensor.shape)} where config.json implies "
                f"floats of {list(shape)}: download the model's original weights again."
            )
        return tensor


@dataclass(frozen=True)
class Projection:
    """Linear layers that share an input, read as one. Each route turns this into a matrix of its own kind."""

    checkpoint: Checkpoint
    depth: int
    parts: dict[str, int]  # Each layer's name and number of columns.

    @property
    def columns(self) -> int:
        return sum(self.parts.values())

    def weights(self) -> list[Tensor]:
        return [self.checkpoint.read(f"{name}.weight", columns, self.depth) for name, columns in self.parts.items()]

    def weight(self) -> Tensor:
        return torch.cat(self.weights())

    def bias(self) -> Tensor | None:
        if not any(f"{name}.bias" in self.checkpoint for name in self.parts):
            return None
        return torch.cat([self.checkpoint.read(f"{name}.bias", columns) for name, columns in self.parts.items()])
