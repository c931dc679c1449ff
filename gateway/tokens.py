"""Token counts for a backend that sent none. They are always marked as estimates."""

import asyncio
import base64
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import structlog

from normalizers.events import Usage
from normalizers.request.kinds import ChatRequest, Request

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
# Bounded, because merging is quadratic in the length of a piece.
_PIECES = r"[^\r\n\p{L}\p{N}]?\p{L}{1,64}|\p{N}{1,3}| ?[^\s\p{L}\p{N}]{1,64}\n{0,8}|\s{1,64}"


def _by_bytes(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


class Estimator:
    def __init__(self, table: str | None) -> None:
        """`table` is a `.tiktoken` file. tiktoken is never left to download one: it does so with no timeout."""
        self._table = table

    async def usage(self, given: Usage | None, request: Request, output: bytes | bytearray) -> Usage:
        """Fills in whatever `given` lacks."""

        def estimate() -> Usage:
            framing = _TOKENS_PER_MESSAGE * len(request.messages) if isinstance(request, ChatRequest) else 0
            prompt = (given and given.prompt) or self._count(request.texts()) + framing
            completion = (given and given.completion) or self._count([output.decode()])
            return Usage(prompt, completion, prompt + completion, {"estimated": True})

        return await asyncio.to_thread(estimate) if self._table else estimate()

    def _count(self, texts: Iterable[str | list[int]]) -> int:
        return sum(self._counter(text) if isinstance(text, str) else len(text) for text in texts)

    @cached_property
    def _counter(self) -> Callable[[str], int]:
        if not self._table:
            return _by_bytes
        import tiktoken  # Most gateways never need it.

        try:
            rows = (line.split() for line in Path(self._table).read_bytes().splitlines() if line)
            ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
            if len(set(ranks.values())) < len(ranks) or not all(bytes([byte]) in ranks for byte in range(256)):
                raise ValueError("it is not a whole table")
            encoding = tiktoken.Encoding("estimate", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={})
        except (OSError, ValueError, OverflowError) as error:
            structlog.get_logger().warning("tokenizer unusable, counting bytes", file=self._table, why=str(error))
            return _by_bytes
        return lambda text: len(encoding.encode_ordinary(text))
