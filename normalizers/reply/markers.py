"""Finds the first of many strings in text that is still growing. Of two at one place, the longer wins."""

import re
from collections.abc import Iterable

from normalizers.dialects.cursor import Undecided

_NOTHING = "(?!)"


class Markers:
    __slots__ = ("_initial", "_longest", "_prefixes", "_whole")

    def __init__(self, markers: Iterable[str]) -> None:
        ordered = sorted(filter(None, markers), key=len, reverse=True)
        self._initial = re.compile("|".join({re.escape(marker[0]) for marker in ordered}) or _NOTHING)
        self._whole = re.compile("|".join(map(re.escape, ordered)) or _NOTHING)
        self._prefixes = {marker[:length] for marker in ordered for length in range(1, len(marker))}
        self._longest = len(ordered[0]) if ordered else 0

    def at(self, text: str, pos: int, final: bool) -> str:
        """The marker that begins at `pos`, if any."""
        if not final and len(text) - pos < self._longest and text[pos:] in self._prefixes:
            raise Undecided
        match = self._whole.match(text, pos)
        return match[0] if match else ""

    def find(self, text: str, pos: int, final: bool) -> tuple[int, str]:
        """The next marker and its place; or, with no marker, how far the text is sure to be free of them."""
        initial = self._initial.search(text, pos)
        if not initial:
            return len(text), ""
        match = self._whole.search(text, initial.start())
        at = match.start() if match else len(text)
        if not final:
            for start in self._initial.finditer(text, max(pos, len(text) - self._longest), at + 1):
                if text[start.start() :] in self._prefixes:
                    return start.start(), ""
        return at, match[0] if match else ""
