"""One choice's text on its way out. Whitespace next to removed markup goes with it, and content ends at a stop."""

from normalizers.events import Event, Reasoning, Text
from normalizers.reply.quoting import Code, JsonValue
from normalizers.reply.stops import Stops

MAX_SPACE = 1024
"""Whitespace is held in case markup follows, but no more than this."""


class TextOutput:
    __slots__ = ("_choice", "_holds_space", "_kind", "_out", "_space", "_stops", "_trimming", "cut", "quotes")

    def __init__(self, choice: int, stops: Stops | None, out: list[Event]) -> None:
        self.cut = False
        """A stop string or the end of the turn has been reached."""
        self.quotes: Code | JsonValue = Code()
        self._choice, self._stops, self._out = choice, stops, out
        self._kind: type[Text | Reasoning] = Text
        self._holds_space = True
        self._space = ""
        self._trimming = False

    def begin(self, kind: type[Text | Reasoning], *, holds_space: bool = True, json: bool = False) -> None:
        self._kind, self._holds_space = kind, holds_space
        self.quotes = JsonValue() if json else Code()

    def say(self, text: str) -> None:
        """Takes text that may stand next to markup."""
        if self._trimming:
            text = text.lstrip()
            self._trimming = not text
        self.quotes.feed(text)
        if self._space:
            text, self._space = self._space + text, ""
        if self._holds_space and text[-1:].isspace():
            keep = max(len(text.rstrip()), len(text) - MAX_SPACE)
            text, self._space = text[:keep], text[keep:]
        self.write(text)

    def write(self, text: str) -> None:
        """Takes text that is final but for the stop strings."""
        if self._stops and self._kind is Text:
            text = self._stops.feed(text)
            self.cut = self._stops.matched is not None
        if text:
            self._out.append(self._kind(self._choice, text))

    def remove_markup(self) -> None:
        self._space, self._trimming = "", True

    def release_space(self) -> None:
        space, self._space = self._space, ""
        if space and not self.cut:
            self.write(space)

    def release(self) -> None:
        """Sends all that is held, since no more text can join it."""
        self.release_space()
        if self._stops and (text := self._stops.release()):
            self._out.append(Text(self._choice, text))
