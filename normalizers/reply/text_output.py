"""One choice's text on its way out. Whitespace next to removed markup goes with it, and content ends at a stop."""

import re
from collections.abc import Callable

from normalizers.events import Event, Reasoning, Text
from normalizers.reply.json_answer import JsonAnswer
from normalizers.reply.quoting import Code, JsonValue
from normalizers.reply.stops import Stops

MAX_SPACE = 1024
"""Whitespace is held in case markup follows, but no more than this."""
_WORD = re.compile(r"\S+")


class TextOutput:
    """Turns the text that the scanner lets through into events."""

    def __init__(
        self, choice: int, stops: Stops | None, answer: JsonAnswer | None, min_tokens: int, out: list[Event]
    ) -> None:
        self.cut = False
        """A stop string or the end of the turn has been reached."""
        self.unread = 0
        """Characters after the cut that never came this far."""
        self.words_due = min_tokens + 1 if min_tokens else 0
        """Words that must begin before `min_tokens` is surely past. A word is at least one token."""
        self._in_word = False
        self.quotes: Code | JsonValue = Code()
        self._choice = choice
        self._stops = stops
        self._answer = answer
        self._out = out
        self._kind: type[Text | Reasoning] = Text
        self._holds_space = True
        self._space = ""
        self._trimming = False
        self._spoke = False  # There has been content.
        self._bridge: str | None = None  # Whitespace that is to stand for removed markup, if more content follows.
        self._wants_bridge = False

    @property
    def unsaid(self) -> int:
        """How many of the characters that have arrived lie after the cut."""
        return self.unread + len(self._space) + (self._stops.unsaid if self._stops else 0)

    def begin(self, kind: type[Text | Reasoning], *, holds_space: bool = True, json: bool = False) -> None:
        self._kind = kind
        self._holds_space = holds_space
        self.quotes = JsonValue() if json else Code()

    def say(self, text: str) -> None:
        """Takes text that may stand next to markup."""
        if self._trimming:
            text = self._trim(text)
        if not self._spoke:
            self._spoke = self._kind is Text and bool(text.strip())
        self.quotes.feed(text)
        if self._space:
            text = self._space + text
            self._space = ""
        if self._holds_space and text[-1:].isspace():
            keep = max(len(text.rstrip()), len(text) - MAX_SPACE)
            text, self._space = text[:keep], text[keep:]
        self.write(text)

    def _trim(self, text: str) -> str:
        rest = text.lstrip()
        self._trimming = not rest
        if self._bridge is None or self._kind is not Text:
            return rest
        if self._wants_bridge:
            self._bridge = (self._bridge + text.removesuffix(rest))[:MAX_SPACE]
        if not rest:
            return ""
        bridge = self._bridge or "\n"
        self._bridge = None
        return bridge + rest

    def write(self, text: str) -> None:
        """Takes text that is final but for the stop strings."""
        if self.words_due:
            text = self._write_early(text)
        if self._stops and self._kind is Text:
            text = self._stops.feed(text)
            self.cut = self._stops.matched is not None
        if self._answer and self._kind is Text:
            text = self._answer.feed(text)
        if text:
            self._out.append(self._kind(self._choice, text))

    def _write_early(self, text: str) -> str:
        """Sends the part of `text` that may lie within `min_tokens`, and returns the rest."""
        end = len(text)
        for word in _WORD.finditer(text):
            if word.start() or not self._in_word:
                self.words_due -= 1
            if not self.words_due:
                end = word.start()
                break
        if end:
            self._in_word = not text[end - 1].isspace()
            self._emit(self._kind, text[:end])
        return text[end:]

    def remove_markup(self) -> None:
        """Between two texts it leaves the whitespace before it, else that after it, else a line break."""
        if self._spoke:
            if not self._bridge:
                self._bridge = self._space if self._kind is Text else ""
            self._wants_bridge = not self._bridge
        self._space = ""
        self._trimming = True

    def release_space(self) -> None:
        space = self._space
        self._space = ""
        if space and not self.cut:
            self.write(space)

    def release(self) -> None:
        """Sends all that is held, since a call follows."""
        self._release(JsonAnswer.release)

    def finish(self) -> None:
        self._release(JsonAnswer.finish)

    def _release(self, rest_of: Callable[[JsonAnswer], str]) -> None:
        self.release_space()
        if self._stops:
            self._emit(Text, self._stops.release())
        text = rest_of(self._answer) if self._answer else ""
        if text:
            self._out.append(Text(self._choice, text))

    def _emit(self, kind: type[Text | Reasoning], text: str) -> None:
        if self._answer and kind is Text:
            text = self._answer.feed(text)
        if text:
            self._out.append(kind(self._choice, text))
