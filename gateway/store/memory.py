"""State in this process. It is bounded: past its size, what was used longest ago goes first."""

import time
from collections import OrderedDict
from collections.abc import Sequence

_OVERHEAD = 256
"""Bytes that an entry takes besides its key and value."""


class MemoryStore:
    def __init__(self, size: int) -> None:
        self._room = size
        self._values: OrderedDict[str, tuple[bytes, float]] = OrderedDict()

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(map(self._get, keys))

    async def put(self, key: str, value: bytes, ttl: float) -> None:
        self._remove(key)
        self._values[key] = value, time.monotonic() + ttl
        self._room -= len(key) + len(value) + _OVERHEAD
        while self._room < 0:
            self._remove(next(iter(self._values)))

    def _get(self, key: str) -> bytes | None:
        value, expires = self._values.get(key, (None, 0))
        if expires <= time.monotonic():
            self._remove(key)
            return None
        self._values.move_to_end(key)
        return value

    def _remove(self, key: str) -> None:
        if entry := self._values.pop(key, None):
            self._room += len(key) + len(entry[0]) + _OVERHEAD
