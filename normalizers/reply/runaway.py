"""Notices a model that will never stop: it writes whitespace under a JSON format, or one passage again and again.

The text is looked at in fixed places, so the cut does not depend on how it was chunked.
"""

import re

MAX_GAP = 2048
"""Characters of whitespace in a row."""
_WINDOW = 20_000
"""Bytes that must all be one repeated passage."""
_FEWEST_REPEATS = 4
_STRIDE = 4096
"""Characters from one look at the window to the next."""
_GAP = re.compile(rf"\S\s{{{MAX_GAP}}}")


class Runaway:
    """Watches one choice's text, reasoning included."""

    __slots__ = ("_due", "_gap", "_json", "_recent", "in_whitespace")

    def __init__(self, json: bool) -> None:
        self.in_whitespace = False
        """The runaway that was found is one of whitespace."""
        self._json = json
        self._recent = bytearray()
        self._due = _STRIDE
        self._gap = 0

    def find(self, text: str) -> int | None:
        """Where to cut `text`, if the model has run away by then."""
        gap_end = self._find_gap(text) if self._json else None
        if gap_end is None and len(text) < self._due:
            self._due -= len(text)
            self._recent += text.encode("utf-8", "replace")
            return None
        loop_end = self._find_loop(text[:gap_end])
        self.in_whitespace = loop_end is None and gap_end is not None
        return gap_end if loop_end is None else loop_end

    def _find_gap(self, text: str) -> int | None:
        leading = len(text) - len(text.lstrip())
        if self._gap + leading >= MAX_GAP:
            return MAX_GAP - self._gap
        self._gap = self._gap + leading if leading == len(text) else len(text) - len(text.rstrip())
        gap = _GAP.search(text) if len(text) > MAX_GAP else None
        return gap.end() if gap else None

    def _find_loop(self, text: str) -> int | None:
        start = 0
        while start + self._due <= len(text):
            end = start + self._due
            self._recent += text[start:end].encode("utf-8", "replace")
            del self._recent[:-_WINDOW]
            if len(self._recent) == _WINDOW and _repeats(self._recent):
                return end
            start = end
            self._due = _STRIDE
        self._recent += text[start:].encode("utf-8", "replace")
        self._due -= len(text) - start
        return None


def _repeats(window: bytearray) -> bool:
    period = window.find(window[: -(_WINDOW // _FEWEST_REPEATS)], 1)
    return period > 0 and window[period:] == window[:-period]
