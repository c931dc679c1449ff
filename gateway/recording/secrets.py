"""Takes secrets out of recordings, and of the captures that the dashboard shows.

In a reply a secret is overwritten with as many bytes, so that chunk boundaries and frame lengths stay as they were.
"""

import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any
from zlib import crc32

from adapters.replay.format import MASK
from adapters.settings import SECRET_LENGTH
from normalizers.codec import dumps

Span = tuple[int, int]

_SHORTEST = 4
_STRING_FIELD = re.compile(rb'"(\w{1,40})": ?"((?:[^"\\\n]++|\\.)*+)"')
_PRELUDE = struct.Struct(">III")


class Secrets:
    """The secrets of one request, in every spelling that a body may give them."""

    def __init__(self, secrets: Iterable[str], short_too: bool = False) -> None:
        """A short one is most often a placeholder such as "test", which is also an ordinary word of a reply's."""
        whole = set(secrets)
        parts = {part for secret in whole for part in re.split("[=;]", secret) if len(part) >= SECRET_LENGTH}
        long_enough = (secret for secret in whole | parts if len(secret) >= (_SHORTEST if short_too else len(MASK)))
        patterns = list(map(_pattern, sorted(long_enough, key=len, reverse=True)))
        self._pattern = re.compile(b"|".join(patterns)) if patterns else None

    def out_of(self, value: Any) -> Any:
        """A JSON value with the secrets gone from its strings."""
        return self._walk(value, self._pattern) if self._pattern and self._pattern.search(dumps(value)) else value

    def _walk(self, value: Any, pattern: re.Pattern[bytes]) -> Any:
        if isinstance(value, str):
            return pattern.sub(MASK.encode(), value.encode(errors="surrogatepass")).decode(errors="surrogatepass")
        if isinstance(value, dict):
            return {self._walk(name, pattern): self._walk(item, pattern) for name, item in value.items()}
        return [self._walk(item, pattern) for item in value] if isinstance(value, list) else value

    def out_of_reply(self, pieces: list[bytes]) -> list[bytes]:
        if not self._pattern:
            return pieces
        body = b"".join(pieces)
        found = [[match.span()] for match in self._pattern.finditer(body)] + list(_spread(body, self._pattern))
        if not found:
            return pieces
        masked = bytearray(body)
        for spans in found:
            places = [place for start, end in spans for place in range(start, end)]
            mask = MASK.encode() if len(places) >= len(MASK) else b""
            for place, byte in zip(places, mask.ljust(len(places), b"*"), strict=True):
                masked[place] = byte
        _mend_checksums(body, masked)
        return [bytes(masked[start:end]) for start, end in pairwise(accumulate(map(len, pieces), initial=0))]


def _pattern(secret: str) -> bytes:
    """It also finds the secret as JSON and URLs escape it."""

    def spellings(byte: int) -> bytes:
        plain = re.escape(bytes([byte]))
        return plain if plain.isalnum() else rb"(?:\\{0,3}%b|\\{1,2}u00(?i:%02x)|%%(?i:%02x))" % (plain, byte, byte)

    pattern = b"".join(map(spellings, secret.encode(errors="surrogatepass")))
    if len(secret) < len(MASK):
        return rb"(?<!\w)%b(?!\w)" % pattern
    return rb"(?<![\d.])%b(?!\d)" % pattern if secret.isdigit() else pattern


def _spread(body: bytes, pattern: re.Pattern[bytes]) -> Iterator[list[Span]]:
    """Secrets that a model spelled out token by token: each lies in one field of many events."""
    fields: dict[bytes, list[Span]] = defaultdict(list)
    for field in _STRING_FIELD.finditer(body):
        fields[field[1]].append(field.span(2))
    for spans in fields.values():
        starts = list(accumulate((end - start for start, end in spans), initial=0))
        for match in pattern.finditer(b"".join([body[start:end] for start, end in spans])):
            first, last = bisect_right(starts, match.start()) - 1, bisect_right(starts, match.end() - 1) - 1
            parts = spans[first : last + 1]
            if len(parts) > 1:
                parts[0] = (parts[0][0] + match.start() - starts[first], parts[0][1])
                parts[-1] = (parts[-1][0], parts[-1][0] + match.end() - starts[last])
                yield parts


def _mend_checksums(body: bytes, masked: bytearray) -> None:
    """Each message of AWS's event stream ends in one. Those that were right stay right."""
    at = 0
    while at + _PRELUDE.size <= len(body):
        size, _, checksum = _PRELUDE.unpack_from(body, at)
        if checksum != crc32(body[at : at + 8]) or size < _PRELUDE.size + 4 or at + size > len(body):
            return
        end = at + size - 4
        if crc32(body[at:end]) == int.from_bytes(body[end : end + 4]):
            masked[end : end + 4] = crc32(masked[at:end]).to_bytes(4)
        at += size
