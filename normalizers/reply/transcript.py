"""The scanner's output. It sees to the rule that whitespace next to removed markup goes with it."""

from normalizers.dialects.grammar import Call
from normalizers.events import Reasoning, Text
from normalizers.reply.quoting import Code, JsonValue

MAX_SPACE = 1024
"""Whitespace is held in case markup follows, but no more than this."""

Piece = Text | Reasoning | Call


class Transcript:
    __slots__ = ("_choice", "_holds_space", "_kind", "_space", "_trimming", "pieces", "quotes")

    def __init__(self, choice: int) -> None:
        self.pieces: list[Piece] = []
        self.quotes: Code | JsonValue = Code()
        self._choice = choice
        self._kind: type[Text | Reasoning] = Text
        self._holds_space = True
        self._space = ""
        self._trimming = False

    def begin(self, kind: type[Text | Reasoning], *, holds_space: bool = True, json: bool = False) -> None:
        self._kind, self._holds_space = kind, holds_space
        self.quotes = JsonValue() if json else Code()

    def say(self, text: str) -> None:
        if self._trimming:
            text = text.lstrip()
            self._trimming = not text
        self.quotes.feed(text)
        text = self._space + text
        keep = max(len(text.rstrip()), len(text) - MAX_SPACE) if self._holds_space else len(text)
        self._space = text[keep:]
        if keep:
            self.pieces.append(self._kind(self._choice, text[:keep]))

    def remove_markup(self) -> None:
        self._space, self._trimming = "", True

    def flush(self) -> None:
        if self._space:
            self.pieces.append(self._kind(self._choice, self._space))
            self._space = ""
