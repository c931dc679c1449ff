"""Finds the first of many strings in text that is still growing. Of two at one place, the longer wins."""

import re
from collections.abc import Iterable
from itertools import groupby
from os.path import commonprefix

from normalizers.dialects.cursor import Undecided

_NOTHING = "(?!)"


def _tree(words: list[str]) -> str:
    """A pattern for sorted `words` in which each common beginning is matched once."""
    stem = commonprefix(words)  # noqa: RUF071 - these are not paths.
    rests = [word[len(stem) :] for word in words if word != stem]
    branches = "|".join(_tree(list(group)) for _, group in groupby(rests, lambda rest: rest[0]))
    if not rests:
        return re.escape(stem)
    optional = "?" if stem in words else ""
    return f"{re.escape(stem)}(?:{branches}){optional}"


class Markers:
    """Some strings to look for."""

    __slots__ = ("_initial", "_longest", "_prefixes", "_whole", "may_begin")

    def __init__(self, markers: Iterable[str]) -> None:
        ordered = sorted(filter(None, markers))
        self._initial = re.compile("|".join({re.escape(marker[0]) for marker in ordered}) or _NOTHING)
        self.may_begin = self._initial.search
        self._whole = re.compile(_tree(ordered) or _NOTHING)
        self._prefixes = {marker[:length] for marker in ordered for length in range(1, len(marker))}
        self._longest = max(map(len, ordered), default=0)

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
