"""Divides a GPU's memory among engines that start together.

All of them load their weights first. Then they take turns to size a cache, each counting those that still have none.
They meet in file locks, which the kernel releases when a process ends, however it ends.
"""

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

MAX_ENGINES = 64


class MemoryClaim:
    """One engine's notice to the others that it is loading a model, from entering the block until leaving it."""

    def __init__(self) -> None:
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
        name = f"weir-gpu-{os.getuid()}-{hashlib.sha256(card.encode()).hexdigest()[:8]}"
        self._folder = Path(tempfile.gettempdir()) / name
        self._files = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._loading = self._files.enter_context((self._folder / "loading").open("a"))
        fcntl.flock(self._loading, fcntl.LOCK_SH)
        self._seats = [self._files.enter_context((self._folder / str(at)).open("a")) for at in range(MAX_ENGINES)]
        self._own = next((seat for seat in self._seats if _try_lock(seat)), None)
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    @contextlib.contextmanager
    def turn(self) -> Iterator[int]:
        """Waits for the others' weights. Gives the number of engines that need a cache, this one among them."""
        fcntl.flock(self._loading, fcntl.LOCK_UN)
        fcntl.flock(self._loading, fcntl.LOCK_EX)
        try:
            yield 1 + sum(not _try_lock(seat) for seat in self._seats if seat is not self._own)
        finally:
            self._files.close()  # The seats first, and `loading` last.


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
