"""A model's safetensors files. Tensors are read one at a time, so that loading needs little extra memory."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from local_engine.errors import SetupError
from local_engine.model.files import unreadable, weight_files

UNQUANTIZED = ("F16", "BF16", "F32", "F64")


class Checkpoint:
    """The tensors in a folder, and a record of which have been read."""

    def __init__(self, folder: Path) -> None:
        self.parameters = 0
        self._folder = folder
        self._files: dict[str, Path] = {}
        self._read: set[str] = set()
        for file in weight_files(folder):
            try:
                self._add(folder / file)
            except (OSError, SafetensorError) as error:
                raise unreadable(folder / file, error) from error

    def _add(self, path: Path) -> None:
        with safe_open(path, "pt") as shard:
            for name in shard.keys():  # noqa: SIM118 - a shard is not iterable.
                tensor = shard.get_slice(name)
                dtype = tensor.get_dtype()
                if dtype not in UNQUANTIZED and (dtype.startswith("F") or name.endswith("weight")):
                    raise SetupError(
                        f"{name} in {self._folder} is quantized to {dtype}, which the bundled engine does not read: "
                        "choose the model's original weights."
                    )
                self._files[name] = path
                values_per_item = 2 if name.endswith("_blocks") else 1  # MXFP4 has two in a byte.
                self.parameters += values_per_item * math.prod(tensor.get_shape())

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def read(self, name: str, *shape: int) -> Tensor:
        """A view of the file, which stays mapped for as long as the tensor lives."""
        if name not in self._files:
            raise missing_tensors([name], self._folder)
        with safe_open(self._files[name], "pt") as shard:
            tensor: Tensor = shard.get_tensor(name)
        if tensor.shape != shape:
            raise wrong_shape(name, self._folder, tensor.shape, shape)
        self._read.add(name)
        return tensor

    def require_all_read(self) -> None:
        # Old checkpoints store RoPE's frequencies, which follow from the config.
        if unread := [name for name in self._files.keys() - self._read if not name.endswith(".inv_freq")]:
            raise unused_tensors(unread, self._folder)


def missing_tensors(names: Collection[str], folder: Path) -> SetupError:
    return SetupError(f"The weights in {folder} have no {_some(names)}: download the whole model again.")


def unused_tensors(names: Collection[str], folder: Path) -> SetupError:
    return SetupError(
        f"The weights in {folder} have {_some(names)}, which the model in config.json does not use: "
        "choose the model's original files, or serve it from another backend."
    )


def wrong_shape(name: str, folder: Path, found: Collection[int], implied: Collection[int]) -> SetupError:
    return SetupError(
        f"{name} in {folder} is {list(found)} where config.json implies {list(implied)}: "
        "download the model's original weights again."
    )


def _some(names: Collection[str]) -> str:
    if len(names) == 1:
        return min(names)
    return f"{min(names)} and {len(names) - 1} more"


@dataclass(frozen=True)
class Projection:
    """Linear layers that share an input, read as one. Each route turns this into a matrix of its own kind."""

    checkpoint: Checkpoint
    depth: int
    parts: dict[str, int]  # Each layer's name and number of columns.
    has_bias: bool = False

    def weights(self) -> list[Tensor]:
        return [self.checkpoint.read(f"{name}.weight", columns, self.depth) for name, columns in self.parts.items()]

    def weight(self) -> Tensor:
        return torch.cat(self.weights())

    def bias(self) -> Tensor | None:
        if not self.has_bias:
            return None
        return torch.cat([self.checkpoint.read(f"{name}.bias", columns) for name, columns in self.parts.items()])
