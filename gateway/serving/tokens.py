"""Token counts for a backend that sent none. They are always marked as estimates."""

import asyncio
import base64
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import structlog

from gateway.record import Record
from normalizers.events import Usage
from normalizers.repairs import Repair
from normalizers.request.kinds import Request
from normalizers.usage import count_by_bytes, rough_usage

# Bounded, because merging is quadratic in the length of a piece.
_PIECES = r"[^\r\n\p{L}\p{N}]?\p{L}{1,64}|\p{N}{1,3}| ?[^\s\p{L}\p{N}]{1,64}\n{0,8}|\s{1,64}"
_SLICE = 1 << 18


def _edition(table: str | None) -> tuple[str | None, int, int]:
    """It changes when the file does."""
    if table:
        with suppress(OSError):
            status = Path(table).stat()
            return table, status.st_size, status.st_mtime_ns
    return table, 0, 0


class Estimator:
    """Counts tokens with a tokenizer's table, or else by bytes."""

    def __init__(self, table: str | None) -> None:
        """`table` is a `.tiktoken` file. tiktoken is never left to download one: it does so with no timeout."""
        self._table, self._edition = table, _edition(table)
        self._loading = threading.Lock()

    @classmethod
    def of(cls, table: str | None, earlier: "Estimator | None") -> "Estimator":
        """A table takes tens of megabytes, so a reload keeps the one that is loaded."""
        if earlier and earlier._edition == _edition(table):
            return earlier
        return cls(table)

    async def settle(
        self, given: Usage | None, request: Request, output: bytes | bytearray, record: Record, shown: bool = True
    ) -> Usage | None:
        """Records a reply's usage, and returns the client's. An estimate is a repair only if it is `shown`."""
        if given and given.prompt and (given.completion or not output):
            record.usage = given
            return given
        record.usage = rough_usage(given, request, output)  # In case the client leaves during the better count.
        if self._table:
            record.usage = await self.estimate(given, request, output)
        if shown and not record.repairs.fire(Repair.USAGE_ESTIMATE):
            return given
        return record.usage

    async def estimate(self, given: Usage | None, request: Request, output: bytes | bytearray) -> Usage:
        if not self._table:
            return rough_usage(given, request, output)
        return await asyncio.to_thread(self._count, given, request, output)

    def _count(self, given: Usage | None, request: Request, output: bytes | bytearray) -> Usage:
        with self._loading:  # Or each of the first requests would load a table of its own.
            counter = self._counter
        return rough_usage(given, request, output, counter)

    @cached_property
    def _counter(self) -> Callable[[str], int]:
        import tiktoken  # Most gateways never need it.

        try:
            rows = (line.split() for line in Path(self._table or "").read_bytes().splitlines() if line)
            ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
            if len(set(ranks.values())) < len(ranks) or not all(bytes([byte]) in ranks for byte in range(256)):
                raise ValueError("it is not a whole table")
            encoding = tiktoken.Encoding("estimate", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={})
        except (OSError, ValueError, OverflowError) as error:
            structlog.get_logger().warning("tokenizer unusable, counting bytes", file=self._table, why=str(error))
            return count_by_bytes

        def count(text: str) -> int:
            """In slices, since the list of a long text's tokens is ten times its size."""
            return sum(len(encoding.encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))

        return count
