"""A call's arguments, as far as they are the beginning of a JSON object.

Anthropic's SDKs parse them at every delta and raise an exception at anything else. Each character is read once, but for
an unfinished number, word or escape, which is held back.
"""

import re

_STRING = re.compile(r'(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+(")?')
_SCALAR = r"(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|NaN|-?Infinity)(?=[ \t\r\n,\]}])"
_TOKEN = re.compile(rf'[ \t\r\n]*+(?:([{{}}\[\]:,"])|({_SCALAR}))?')
_VALUE = '{["0'
"""The marks that begin one, where 0 stands for any scalar."""
_CLOSERS = {"{": "}", "[": "]"}
_LONGEST_SCALAR = 8192


class ObjectPrefix:
    """Checks one call's arguments piece by piece, and stops at the first fault."""

    def __init__(self) -> None:
        self._held = ""
        self._expected = "{"
        self._closers: list[str] = []
        self._in_string = self._at_key = False

    def feed(self, text: str) -> str:
        """Returns what has turned out to be sound."""
        if len(self._held) > _LONGEST_SCALAR:  # Then it is a fault, and nothing after it counts.
            return ""
        text, at = self._held + text, 0
        while at < len(text) and (end := self._read(text, at)) > at:
            at = end
        self._held = text[at:]
        return text[:at]

    def _read(self, text: str, at: int) -> int:
        found = (_STRING if self._in_string else _TOKEN).match(text, at)
        assert found
        if self._in_string:
            self._in_string = not found[1]
        elif found.lastindex:
            if (mark := found[1] or "0") not in self._expected:
                return found.start(found.lastindex)
            self._expected = self._after(mark)
        return found.end()

    def _after(self, mark: str) -> str:
        """Takes a token in, and returns the marks that may follow it."""
        was_key, self._in_string = self._at_key, mark == '"'
        if mark in "{[":
            self._closers.append(_CLOSERS[mark])
        elif mark in "}]":
            self._closers.pop()
        closer = "".join(self._closers[-1:])
        self._at_key = mark in "{," and closer == "}"
        opener = '"' if self._at_key else _VALUE
        if mark in "{[":
            return opener + closer
        if mark in ",:":
            return opener
        if was_key and self._in_string:
            return ":"
        return f",{closer}" if closer else ""
