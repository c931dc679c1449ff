"""Tokens' bytes to text that is safe to send: never half a character, and never a part of a stop string."""

import codecs
from collections.abc import Sequence


class Detokenizer:
    """One reply's unsent text. Its fields are all immutable, so a shallow copy is independent."""

    def __init__(self, stops: Sequence[str], *, include_stop: bool = False) -> None:
        self.matched: str | None = None
        self._stops = stops
        self._include_stop = include_stop
        self._undecoded = b""
        self._held = ""

    def feed(self, piece: bytes) -> str:
        """The text that this piece settles. Once `matched` is set, the text has ended."""
        pending = self._undecoded + piece
        decoded, used = codecs.utf_8_decode(pending, "replace", False)
        self._undecoded = pending[used:]
        text = self._held + decoded
        # The match that ends first wins, so the result does not depend on how the text is split into tokens.
        matches = [(at + len(stop), at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]
        if matches:
            end, start, self.matched = min(matches)
            self._held = ""
            return text[: end if self._include_stop else start]
        settled = 0
        while settled < len(text) and not self._could_stop(text[settled:]):
            settled += 1
        self._held = text[settled:]
        return text[:settled]

    def flush(self) -> str:
        """What was held back for a stop string that never came. An unfinished character is dropped."""
        held, self._held = self._held, ""
        return held

    def _could_stop(self, tail: str) -> bool:
        return any(stop.startswith(tail) for stop in self._stops)
