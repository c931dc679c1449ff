"""Finds the first of many strings in text that is still growing."""

import re
from functools import lru_cache


class Markers:
    def __init__(self, markers: tuple[str, ...]) -> None:
        self._initial = re.compile("|".join(map(re.escape, {marker[0] for marker in markers})) or "(?!)")
        self._whole = re.compile("|".join(map(re.escape, sorted(markers, key=len, reverse=True))))
        self._prefixes = {marker[:length] for marker in markers for length in range(1, len(marker))}
        self._longest = max(map(len, markers), default=0)

    def find(self, text: str, pos: int, final: bool) -> tuple[int, str]:
        """The place and the longest marker there; or, with no marker, how far the text is sure to be free of them."""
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


compiled = lru_cache(maxsize=512)(Markers)
