"""What each key has used this month, day by day.

Each process writes its own running totals to the store, under its own name, and a reader adds them all up. So a request
waits for no write, and a write that is sent twice counts once.
"""

import asyncio
import secrets
from collections import Counter, defaultdict
from datetime import UTC, datetime
from urllib.parse import quote

from gateway.record import Record
from gateway.store.base import PERIOD_TTL, Store
from normalizers.codec import dumps, loads

Days = dict[str, Counter[str]]
"""By date: `requests`, `prompt_tokens`, `completion_tokens` and `cost`, which is in billionths."""
BILLIONTHS = 10**9
_DELAY = 0.25
"""Seconds for which totals gather before they are written."""


def _table(key: str, now: datetime) -> str:
    return f"usage:{quote(key, safe='', errors='replace')}:{now:%Y-%m}"


class Ledger:
    """This process's share of every key's totals."""

    def __init__(self, store: Store) -> None:
        self._store, self._name = store, secrets.token_hex(8)
        self._tables: dict[str, Days] = defaultdict(lambda: defaultdict(Counter))
        self._unwritten: set[str] = set()
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()  # Or older totals could overtake newer ones.

    def add(self, record: Record) -> None:
        """Counts a request for a model, if it had a key and was within that key's limits."""
        if not (record.key and record.operation) or record.limited:
            return
        now = datetime.now(UTC)
        table = _table(record.key, now)
        day = self._tables[table][f"{now:%Y-%m-%d}"]
        day["requests"] += 1
        if record.usage:
            day["prompt_tokens"] += record.usage.prompt
            day["completion_tokens"] += record.usage.completion
            day["cost"] += round((record.cost or 0) * BILLIONTHS)
        self._unwritten.add(table)
        self._changed.set()

    async def month(self, key: str, now: datetime) -> Days:
        """Of all processes. It lacks some if the store is down."""
        table = _table(key, now)
        await self._write(table)
        days: Days = defaultdict(Counter)
        for share in await self._store.get_fields(table):
            for date, totals in loads(share).items():
                days[date].update(totals)
        return days

    async def run(self) -> None:
        """Until it is cancelled. Then it writes what is left."""
        try:
            while True:
                await self._changed.wait()
                await asyncio.sleep(_DELAY)
                self._changed.clear()
                await self.flush()
        finally:
            await self.flush()

    async def flush(self) -> None:
        """Writes what has gathered, so that other processes can read it."""
        for table in list(self._unwritten):
            await self._write(table)

    async def _write(self, table: str) -> None:
        async with self._writing:
            if table not in self._unwritten:
                return
            self._unwritten.remove(table)
            written = False
            try:
                await self._store.put_field(table, self._name, dumps(self._tables[table]), PERIOD_TTL)
                written = self._store.up
            finally:
                if not written:
                    self._unwritten.add(table)
                    self._changed.set()
