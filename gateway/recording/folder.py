"""The folder that recordings go to, kept within its size. Everything here blocks.

Only files with a name of weir's making count towards the size, and only they are ever deleted.
"""

import errno
import heapq
import os
import re
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

_OWN = re.compile(r"weir-\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{8}\.json")
_UNFINISHED = re.compile(rf"\.{_OWN.pattern}\.part")
_ABANDONED_AFTER = 600
_MOST_LISTED = 10_000
_COUNTS_PER_FILLING = 16


class Folder:
    """Takes new recordings, and deletes the oldest to make room."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path, self._limit = path, limit
        self._size = 0
        self._oldest: deque[tuple[str, int]] = deque()
        self._until_count = 0
        """Bytes to write before the files are counted again: another process may be adding or deleting some."""

    def open(self) -> None:
        """Brings it within its size."""
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._make_room(0)

    def put(self, began: datetime, data: bytes) -> None:
        if len(data) > self._limit:
            raise OSError(errno.EFBIG, "the recording is larger than `recording.max_bytes`")
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._make_room(len(data))
        name = f"weir-{began:%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(4)}.json"
        unfinished = self._path / f".{name}.part"
        try:
            with open(unfinished, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(data)
            unfinished.replace(self._path / name)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()
            raise
        self._size += len(data)
        self._until_count -= len(data)

    def _make_room(self, needed: int) -> None:
        if self._until_count <= 0:
            self._count()
        while self._size + needed > self._limit:
            if self._oldest:
                name, size = self._oldest.popleft()
                (self._path / name).unlink(missing_ok=True)
                self._size -= size
            else:
                self._count()

    def _count(self) -> None:
        self._size, self._until_count = 0, 0
        self._oldest = deque(heapq.nsmallest(_MOST_LISTED, self._tally()))
        self._until_count = self._limit // _COUNTS_PER_FILLING

    def _tally(self) -> Iterator[tuple[str, int]]:
        with os.scandir(self._path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if _OWN.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                        self._size += (size := entry.stat().st_size)
                        yield entry.name, size
                    elif _UNFINISHED.fullmatch(entry.name) and entry.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                        Path(entry).unlink()
