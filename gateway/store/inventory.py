"""Who has stored what, so that room is made at the cost of whoever takes too much."""

import time
from collections import Counter, OrderedDict

OVERHEAD = 256
"""Bytes that an entry takes besides its key and value."""


class Inventory:
    """The size and the end of each entry, by owner. An owner's least recently used entry comes first."""

    def __init__(self) -> None:
        self.total = 0
        self.held: Counter[str] = Counter()
        """Bytes by owner."""
        self._owners: dict[str, str] = {}
        self._entries: dict[str, OrderedDict[str, tuple[int, float]]] = {}

    def __len__(self) -> int:
        return len(self._owners)

    def add(self, key: str, size: int, ttl: float, owner: str) -> None:
        self.remove(key)
        self._owners[key] = owner
        self._entries.setdefault(owner, OrderedDict())[key] = size, time.monotonic() + ttl
        self.held[owner] += size
        self.total += size

    def remove(self, key: str) -> None:
        owner = self._owners.pop(key, None)
        if owner is None:
            return
        size, _ = self._entries[owner].pop(key)
        self.held[owner] -= size
        self.total -= size
        if not self._entries[owner]:
            del self._entries[owner], self.held[owner]

    def use(self, key: str) -> None:
        self._entries[self._owners[key]].move_to_end(key)

    def oldest(self, owner: str) -> str:
        return next(iter(self._entries[owner]))

    def ended(self, owner: str) -> str | None:
        """The owner's oldest entry, if its time is over."""
        if owner not in self._entries:
            return None
        key = self.oldest(owner)
        return key if self._entries[owner][key][1] <= time.monotonic() else None

    def next_to_go(self) -> str:
        """An entry that has ended, or else the oldest of the owner who holds most."""
        for owner in self._entries:
            if key := self.ended(owner):
                return key
        return self.oldest(max(self.held, key=self.held.__getitem__))
