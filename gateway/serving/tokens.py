"""Token counts for a backend that sent none. They are always marked as estimates."""

import asyncio
import base64
from collections.abc import Callable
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


class Estimator:
    def __init__(self, table: str | None) -> None:
        """`table` is a `.tiktoken` file. tiktoken is never left to download one: it does so with no timeout."""
        self._table = table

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
        return record.usage if not shown or record.repairs.fire(Repair.USAGE_ESTIMATE) else given

    async def estimate(self, given: Usage | None, request: Request, output: bytes | bytearray) -> Usage:
        if not self._table:
            return rough_usage(given, request, output)
        return await asyncio.to_thread(lambda: rough_usage(given, request, output, self._counter))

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
        return lambda text: len(encoding.encode_ordinary(text))
