"""Logprobs and token ids end where weir cuts the text, as they do where a server cuts it."""

from typing import Any

from normalizers.codec import Json, parsed
from normalizers.events import Extra, Logprobs


class TokenLists:
    """The lists, with one entry for each token, that came with the latest text. They are shortened in place."""

    __slots__ = ("_ids", "_logprobs", "_text")

    def __init__(self) -> None:
        self._logprobs: Json = {}
        self._ids: Json = {}
        self._text = ""

    def note(self, event: Logprobs | Extra) -> None:
        if self._text:
            self._logprobs = {}
            self._ids = {}
            self._text = ""
        if isinstance(event, Logprobs):
            self._logprobs = event.value
        elif isinstance(event.fields.get("token_ids"), list):
            self._ids = event.fields

    def describe(self, text: str) -> None:
        self._text += text

    def cut(self, unsaid: int) -> None:
        """Drops the tokens that lie wholly in the last `unsaid` characters of the text."""
        tokens = _tokens(self._logprobs)
        kept = max(len(self._text) - unsaid, 0)
        surplus = _count_after(tokens, self._text[kept - 1 :]) if kept else len(tokens)
        if not surplus:
            return
        for name, entries in self._logprobs.items():
            if isinstance(entries, list) and len(entries) == len(tokens):
                self._logprobs[name] = entries[:-surplus]
        if self._ids:
            self._ids["token_ids"] = self._ids["token_ids"][:-surplus]


def _tokens(logprobs: Json) -> list[bytes]:
    entries = logprobs.get("tokens") or logprobs.get("content")
    return list(map(_spelling, entries)) if isinstance(entries, list) else []


def _spelling(given: Any) -> bytes:
    entry = parsed(given)
    if not isinstance(entry, dict):
        return str(entry).encode(errors="replace")
    try:
        return bytes(list(entry["bytes"]))
    except (KeyError, TypeError, ValueError):
        return _spelling(entry.get("token"))


def _count_after(tokens: list[bytes], ending: str) -> int:
    """How many tokens follow the one that holds the first character of `ending`. 0 if they do not spell it."""
    rest = ending.encode(errors="replace")
    tail = len(rest) - len(ending[0].encode(errors="replace"))
    for count, token in enumerate(reversed(tokens)):
        if rest.endswith(token) and len(token) <= tail:
            rest, tail = rest.removesuffix(token), tail - len(token)
        elif rest.endswith(token) or token.endswith(rest):
            return count
        # Any other token, such as the end of the turn, is not in the text.
    return 0
