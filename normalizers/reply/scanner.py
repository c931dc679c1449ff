"""Finds a family's markers in one choice's text.

    opening ──▶ reasoning ──▶ opening ──▶ content ──▶ ended

One pass looks for every kind of marker, since removing one kind first would destroy or forge another. Each step reads
from `_text` at `_pos` and returns whether it got anywhere; one that raises `Undecided` must have changed nothing.
Markup that turns out not to be a call is passed on as text and is never looked at again, so time is linear.
"""

from collections.abc import Callable, Sequence

from normalizers.dialects.catalog import BARE_JSON
from normalizers.dialects.cursor import Cursor, Mismatch, Undecided
from normalizers.dialects.grammar import Dialect
from normalizers.events import Reasoning, Text
from normalizers.profiles.profile import Thinking
from normalizers.repairs import Repair, Repairs
from normalizers.reply.markers import compiled
from normalizers.reply.reading import Reading
from normalizers.reply.transcript import Piece, Transcript

MAX_MISSES = 1000
"""After this many openers that led to no call, the rest are not tried."""
_PATIENT_ABOVE = 2048
"""Held text longer than this is read again only when it has grown by a quarter."""


class Scanner:
    def __init__(self, choice: int, reading: Reading, repairs: Repairs) -> None:
        self.ended = False
        self._reading, self._profile, self._repairs = reading, reading.profile, repairs
        self._out = Transcript(choice)
        self._step: Callable[[], bool] = self._opening
        self._text, self._pos, self._final = "", 0, False
        self._held: list[str] = []
        self._wanted = 0  # Characters that must arrive before the held text is read again.

        lifts = reading.tools and reading.tool_mode != "none"
        self._dialects = (*self._profile.dialects, BARE_JSON) if lifts else ()
        self._misses = 0
        self._may_think = reading.chat
        self._opened = reading.opened
        self._server_splits = False
        self._thinking: Thinking | None = None
        self._untouched = True  # Still at offset 0.
        self._spoke = False  # There has been content or a call.
        self._soft_ends = self._profile.soft_end_tokens
        self._markers = compiled(())

    def feed(self, text: str) -> list[Piece]:
        self._held.append(text)
        self._wanted -= len(text)
        return self._scan() if self._wanted <= 0 else []

    def finish(self) -> list[Piece]:
        self._final = True
        pieces = self._scan()
        return pieces + self._release()

    def server_sent_reasoning(self) -> None:
        self._opened, self._server_splits = None, True

    def server_sent_call(self) -> list[Piece]:
        self._spoke = True
        return self._release()

    def _release(self) -> list[Piece]:
        self._out.flush()
        pieces, self._out.pieces = self._out.pieces, []
        return pieces

    def _scan(self) -> list[Piece]:
        self._text, self._pos = "".join(self._held), 0
        try:
            while self._pos < len(self._text) and not self.ended and self._step():
                pass
        except Undecided:
            pass
        rest = "" if self.ended else self._text[self._pos :]
        self._text, self._held = "", [rest] if rest else []
        self._wanted = len(rest) // 4 if len(rest) > _PATIENT_ABOVE else 0
        pieces, self._out.pieces = self._out.pieces, []
        return pieces

    def _cursor(self) -> Cursor:
        return Cursor(self._text, self._pos, self._final, self._profile.end_tokens + self._soft_ends)

    def _pass(self, end: int) -> None:
        self._out.say(self._text[self._pos : end])
        self._pos = end

    def _remove(self, end: int, repair: Repair) -> bool:
        if not self._repairs.fire(repair):
            return False
        self._out.remove_markup()
        self._pos, self._untouched = end, False
        return True

    # Before the content.

    def _opening(self) -> bool:
        if self._text[self._pos].isspace():
            space = self._text[self._pos : self._pos + 4096]
            self._pass(self._pos + len(space) - len(space.lstrip()))
            self._untouched = False
        elif not (self._header() or self._reasoning_start() or self._leading_token() or self._anchored_call()):
            self._begin_content()
        return True

    def _header(self) -> bool:
        cursor = self._cursor()
        tags = self._thinking.answer if self._thinking else None
        if tags and cursor.take(tags[0]) and self._remove(cursor.pos, Repair.REASONING_TAGS):
            self._soft_ends += tags[1:]
            self._thinking = None
            return True
        cursor = self._cursor()
        if not cursor.take_any(self._profile.headers):
            bare = self._profile.bare_headers if self._untouched and self._reading.chat else ()
            try:
                if not cursor.take_any(bare) or cursor.at_end():
                    return False
            except Mismatch:
                return False
        return self._remove(cursor.pos, Repair.ROLE_HEADER)

    def _reasoning_start(self) -> bool:
        if not self._may_think:
            return False
        for thinking in self._profile.thinking:
            cursor = self._cursor()
            if cursor.take(thinking.opener) and not (
                thinking.bare and (self._server_splits or not cursor.peek().isupper())
            ):
                return self._begin_reasoning(thinking, cursor.pos)
        is_answer = self._reading.wants_json and self._text[self._pos] in "{["
        if self._opened and not is_answer:
            return self._begin_reasoning(self._opened, self._pos)
        return False

    def _begin_reasoning(self, thinking: Thinking, start: int) -> bool:
        self._may_think, self._opened = False, None
        if not self._remove(start, Repair.REASONING_TAGS):
            return False
        self._out.begin(Reasoning)
        self._thinking, self._step = thinking, self._reasoning
        self._markers = compiled(thinking.closers + self._profile.end_tokens)
        return True

    def _leading_token(self) -> bool:
        """An end token before any content. Cutting there would erase the answer."""
        cursor = self._cursor()
        if self._spoke or not cursor.take_any(self._end_tokens()) or not self._repairs.fire(Repair.END_OF_TURN):
            return False
        self._pos = cursor.pos
        return True

    def _anchored_call(self) -> bool:
        # Under a `response_format` of the client's, JSON is the answer, whatever it looks like.
        is_answer = self._reading.request.wants_json and not self._reading.demands_call
        anchors = ("start",) if is_answer or self._spoke else ("start", "whole")
        return self._lift([dialect for dialect in self._dialects if dialect.anchor in anchors]) is None

    def _end_tokens(self) -> tuple[str, ...]:
        """A token that the client named as a stop string is left for that stage, which knows what the client wants."""
        stops = self._reading.request.stops
        return (
            tuple(token for token in self._profile.end_tokens if token not in stops)
            if stops
            else self._profile.end_tokens
        )

    def _begin_content(self) -> None:
        json = self._reading.wants_json and self._text[self._pos] in '{["'
        self._out.begin(Text, holds_space=bool(self._dialects), json=json)
        openers = [opener for dialect in self._dialects for opener in dialect.openers]
        others = (*self._soft_ends, *self._reading.foreign_tokens, self._profile.segment_end)
        self._markers = compiled((*self._end_tokens(), *filter(None, others), *openers))
        self._step, self._spoke = self._content, True

    # Inside a block.

    def _next_marker(self) -> str:
        at, marker = self._markers.find(self._text, self._pos, self._final)
        if at > self._pos:
            self._pass(at)
        return marker

    def _reasoning(self) -> bool:
        assert self._thinking is not None
        if not (marker := self._next_marker()):
            return False
        end = self._pos + len(marker)
        if marker in self._thinking.closers:
            self._remove(end, Repair.REASONING_TAGS)
            self._reopen(may_think=marker == self._profile.segment_end)
        elif not self._out.quotes.inside and self._repairs.fire(Repair.END_OF_TURN):
            self._pos = end
        else:
            self._pass(end)
        return True

    def _reopen(self, may_think: bool) -> None:
        self._out.begin(Text)
        self._step, self._may_think = self._opening, may_think and self._reading.chat

    def _content(self) -> bool:
        if not (marker := self._next_marker()):
            return False
        end = self._pos + len(marker)
        if self._out.quotes.inside:
            self._pass(end)
        elif marker in self._profile.end_tokens or marker in self._soft_ends:
            self._end_turn(marker, end)
        elif marker in self._reading.foreign_tokens:
            if self._repairs.fire(Repair.FOREIGN_TOKEN):
                self._pos = end
            else:
                self._pass(end)
        elif marker == self._profile.segment_end:
            self._end_segment(end)
        else:
            dialects = [d for d in self._dialects if self._misses < MAX_MISSES and marker.startswith(d.openers)]
            if (reached := self._lift(dialects)) is not None:
                self._misses += 1
                self._pass(max(reached, end))
        return True

    def _end_turn(self, marker: str, end: int) -> None:
        cursor = self._cursor()
        cursor.pos = end
        try:
            counts = marker not in self._soft_ends or cursor.at_end()
        except Mismatch:
            counts = False
        if counts and self._repairs.fire(Repair.END_OF_TURN):
            self.ended = True
            self._out.flush()
        else:
            self._pass(end)

    def _end_segment(self, end: int) -> None:
        if self._repairs.fire(Repair.END_OF_TURN):
            self._out.flush()
            self._pos = end
            self._reopen(may_think=True)
        else:
            self._pass(end)

    def _lift(self, dialects: Sequence[Dialect]) -> int | None:
        """Takes out the call that begins here. If there is none, returns how far the text looked like one."""
        reached = self._pos
        for dialect in dialects:
            cursor = self._cursor()
            try:
                calls = dialect.read(cursor, self._reading.tools)
            except Mismatch:
                reached = max(reached, cursor.pos)
                continue
            if not self._remove(cursor.pos, Repair.TEXT_TOOL_CALL):
                return cursor.pos
            self._out.pieces += calls
            self._spoke, self._may_think = True, False
            return None
        return reached
