"""A position in text that may still be growing.

A reader never guesses: when the text so far cannot decide, it raises `Undecided` and is run again on more. So its
result, and the position at which it gives up, do not depend on how the text was chunked.
"""

import re
from collections.abc import Iterable

MAX_MARKUP = 1 << 20
"""Characters that one reader may look at. Longer markup is text."""
MAX_READS = 100_000
"""Runs of characters that one reader may take, since each costs a microsecond or two of the event loop."""
MAX_DEPTH = 64
_CHARACTERS_A_READ = 64
"""Searching so many costs about as much as one read."""

_SPACE = re.compile(r"\s*")


class Undecided(Exception):  # noqa: N818 - not an error.
    """More text is needed."""


class Mismatch(Exception):  # noqa: N818 - not an error.
    """The text is something else. The cursor stands where that became clear."""


class Cursor:
    """The text, how far a reader has come in it, and what the reader may assume."""

    lenient = False
    """The markup parses no other way, so a slip in its tags is forgiven."""
    drafting = False
    """A reader that cannot finish leaves what it has read in its call."""
    sequels: tuple[str, ...] = ()
    """The phrases that can follow a call in the dialect that is being read."""

    def __init__(
        self,
        text: str,
        pos: int = 0,
        final: bool = True,
        end_tokens: Iterable[str] = (),
        soft_ends: Iterable[str] = (),
        interrupted: bool = False,
    ) -> None:
        self.text = text
        self.pos = pos
        self.end = min(len(text), pos + MAX_MARKUP)
        self.final = final
        """No more text will come."""
        self.end_tokens = end_tokens
        self.soft_ends = soft_ends
        self.interrupted = interrupted
        """The text ends where a limit cut it, not where the model ended its turn."""
        self.reads = 0

    def at(self, pos: int) -> "Cursor":
        """A fresh cursor on the same text."""
        return Cursor(self.text, pos, self.final, self.end_tokens, self.soft_ends, self.interrupted)

    def run_out(self) -> None:
        """Called on reaching the end. Returns only if the reply really ends there."""
        if self.end < len(self.text):
            self.pos = self.end
            raise Mismatch
        if not self.final:
            raise Undecided

    def exhausted(self) -> Mismatch:
        """The error for something that never closes."""
        self.reads += (self.end - self.pos) // _CHARACTERS_A_READ
        self.run_out()
        self.pos = self.end
        return Mismatch()

    def peek(self) -> str:
        if self.pos == self.end:
            self.run_out()
            return ""
        return self.text[self.pos]

    def span(self, pattern: re.Pattern[str]) -> str:
        """Reads a run of characters; `pattern` must match every prefix of such a run."""
        self.reads += 1
        if self.reads > MAX_READS:
            raise Mismatch
        match = pattern.match(self.text, self.pos, self.end)
        assert match is not None
        if match.end() == self.end:
            self.run_out()
        self.pos = match.end()
        return match[0]

    def skip_space(self) -> str:
        return self.span(_SPACE)

    def take(self, word: str) -> bool:
        """Steps over `word`, if exactly that stands here."""
        if self.text.startswith(word, self.pos, self.end):
            self.pos += len(word)
            return True
        if self.cut_inside(word):
            self.run_out()
        return False

    def cut_inside(self, word: str) -> bool:
        """Whether all the rest of the text is only the beginning of `word`."""
        return self.end - self.pos < len(word) and word.startswith(self.text[self.pos : self.end])

    def take_any(self, words: Iterable[str]) -> str:
        return next(filter(self.take, words), "")

    def expect(self, phrase: str) -> None:
        """Reads `phrase`, with any whitespace, or none, before each of its words."""
        for word in phrase.split():
            self.skip_space()
            if not self.take(word):
                raise Mismatch

    def accept(self, phrase: str) -> bool:
        """Reads `phrase` if it is there."""
        start = self.pos
        try:
            self.expect(phrase)
        except Mismatch:
            self.pos = start
            return False
        return True

    def accept_any(self, phrases: Iterable[str]) -> bool:
        return any(map(self.accept, phrases))

    def sees(self, phrase: str) -> bool:
        """Whether `phrase` is next. The cursor stays."""
        start = self.pos
        found = self.accept(phrase)
        self.pos = start
        return found

    def sees_sequel(self) -> bool:
        return any(map(self.sees, self.sequels))

    def until(self, word: str) -> str:
        """Reads up to `word` and steps over it."""
        at = self.text.find(word, self.pos, self.end)
        if at < 0:
            raise self.exhausted()
        text = self.text[self.pos : at]
        self.pos = at + len(word)
        return text

    def reach_end(self) -> bool:
        """Steps over whitespace and soft end markers, and says whether the turn ends there."""
        try:
            while True:
                self.skip_space()
                if not self.peek() or self.take_any(self.end_tokens):
                    return True
                if not self.take_any(self.soft_ends):
                    return False
        except Mismatch:
            return False

    def at_end(self) -> bool:
        start = self.pos
        ended = self.reach_end()
        self.pos = start
        return ended

    def at_own_end(self) -> bool:
        """Whether the model itself ended its turn here."""
        if not self.at_end():
            return False
        return not self.interrupted or any(map(self.sees, self.end_tokens))
