"""Takes the fence or the prose from round the JSON value that a `response_format` asked for.

An answer that begins with the value flows. Any other is held to its end, since with no value in it it stays as it is.
"""

import re
from io import StringIO

from normalizers.codec import loads
from normalizers.repairs import Repair, Repairs
from normalizers.reply.quoting import JsonValue

MAX_HELD = 1 << 20
"""Characters. A longer answer passes as it is."""
_MOST_BRACKETS = 64
_OPENER = re.compile(r"[{\[]")
_FENCE_BEFORE = re.compile(r"```\w*\s*\Z")
_MORE_JSON = re.compile(r'\s*[,:"}\]]')


class JsonAnswer:
    """One choice's content, under a JSON format."""

    def __init__(self, openers: str, repairs: Repairs) -> None:
        """`openers` are the characters with which the value may begin."""
        self._openers = openers
        self._repairs = repairs
        self._holds = repairs.mode(Repair.JSON_WRAPPING) == "on"
        self._text = StringIO(newline="")
        self._sent = 0
        self._value: JsonValue | None = None  # Follows the value for as long as it flows.
        self._begun = False
        self._passing = False

    @property
    def is_whole(self) -> bool:
        text = self._text.getvalue()
        return _is_json(text) or _find_value(text, self._openers) is not None

    def feed(self, text: str) -> str:
        if self._passing:
            return text
        self._text.write(text)
        if self._text.tell() > MAX_HELD:
            return self.release()
        if self._holds:
            text = self._flowing_part(text)
        self._sent += len(text)
        return text

    def _flowing_part(self, text: str) -> str:
        if not self._begun and text.strip():
            self._begun = True
            if text.lstrip()[0] in self._openers:
                self._value = JsonValue()
                text = self._text.getvalue()
        if not self._value:
            return ""
        end = self._value.feed(text)
        if end is not None:
            self._value = None
        return text[:end]

    def release(self) -> str:
        """Gives up, and returns what is held."""
        held = "" if self._passing else self._text.getvalue()[self._sent :]
        self._passing = True
        return held

    def finish(self) -> str:
        """The rest of the answer."""
        text = "" if self._passing else self._text.getvalue()
        span = None if _is_json(text) else _find_value(text, self._openers)
        if span is None:
            return self.release()
        start, end = span
        if self._holds and self._sent not in (0, end):
            return self.release()  # Something else has flowed already.
        if not self._repairs.fire(Repair.JSON_WRAPPING):
            return self.release()
        self._passing = True
        return "" if self._sent else text[start:end]


def _is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def _find_value(text: str, openers: str) -> tuple[int, int] | None:
    """The only value in a fence, or else the only one of the wanted kind."""
    values = _outermost_values(text)
    wanted = [(start, end) for start, end in values if _FENCE_BEFORE.search(text, max(start - 64, 0), start)]
    if not wanted:
        wanted = [(start, end) for start, end in values if text[start] in openers]
    if len(wanted) != 1:
        return None
    start, end = wanted[0]
    return None if _MORE_JSON.match(text, end) else (start, end)


def _outermost_values(text: str) -> list[tuple[int, int]]:
    """One inside other brackets is a fragment. There are none if a bracket never closes, or there are too many."""
    values: list[tuple[int, int]] = []
    end = 0
    for _ in range(_MOST_BRACKETS):
        opener = _OPENER.search(text, end)
        if not opener:
            return values
        start = opener.start()
        length = JsonValue().end_of(text, start)
        if length is None:
            return []
        end = start + length
        if _is_json(text[start:end]):
            values.append((start, end))
    return []
