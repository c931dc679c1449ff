"""Reads the calls that stand in one choice's text, and takes their markup out.

Markup is read strictly in every dialect that it may be in, and only then with slips forgiven. A call waits until it
has parsed, unless calls stream: then it begins once its marker and an offered name are read, and cannot be taken back.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from normalizers.dialects.cursor import Cursor, Mismatch, Undecided
from normalizers.dialects.grammar import Call, Dialect
from normalizers.repairs import Repair, Repairs
from normalizers.reply.calls import Calls
from normalizers.reply.fragments import PartialCall
from normalizers.reply.marker_set import MarkerSet
from normalizers.reply.text_output import TextOutput
from normalizers.request.reply_plan import ReplyPlan

MAX_CONSIDERED = 64
"""Markers in one choice's reasoning that are tried as the start of its last calls. Each try may read to the end."""
_LONGEST_PARAGRAPH = 4096
_SPAN_END = re.compile(r"\n[ \t\r]*+\n|`+")


class Reading(NamedTuple):
    """The calls at one place, and where their markup ends. With none, `end` is how far the text looked like one."""

    calls: list[Call]
    end: int


class TextCalls:
    """The scanner's way from a dialect's marker to calls."""

    def __init__(self, plan: ReplyPlan, repairs: Repairs, markers: MarkerSet, out: TextOutput, calls: Calls) -> None:
        self.work = 0
        """In a cursor's reads. Those that end `Undecided` do not count, since they depend on the chunks."""
        self.last_reads = 0
        """The work of the last try, whether or not it counted."""
        self.streaming: list[PartialCall] = []
        """Calls that have begun, and whose markup has not ended."""
        self.spare_closer = ""
        """That of the dialect that was read last."""
        self._tools = plan.callable_tools
        self._repairs = repairs
        self._markers = markers
        self._out = out
        self._calls = calls
        self._streams = plan.streams_calls and repairs.mode(Repair.TEXT_TOOL_CALL) == "on"
        self._considered = 0

    def lift(self, place: Cursor, dialects: Sequence[Dialect]) -> tuple[bool, int]:
        """Whether a call's markup begins at `place` and was taken out, and where the markup ends."""
        backticks = self._out.quotes.unclosed
        work = self.work
        try:
            calls, end = self._read(place, dialects, streams=self._streams and not backticks)
            if calls and backticks and self._closes_span(place.at(end), backticks):
                return False, end
        except Undecided:
            self.work = work
            raise
        if not calls and not self.streaming:
            return False, end
        return self._deliver(calls), end

    def lift_last(self, place: Cursor, closers: tuple[str, ...]) -> int | None:
        """In reasoning: takes out calls with which the model ends its reply, and returns where they end."""
        if self._considered >= MAX_CONSIDERED:
            return None
        work = self.work
        try:
            calls, end = self._read_run(place)
            ends_reply = bool(calls) and not place.interrupted and _ends_reply(place.at(end))
        except Undecided:
            self.work = work
            if not _holds_any(place, closers):
                raise
            calls, end, ends_reply = [], place.pos, False
        self._considered += 1
        if ends_reply and not _holds_any(place, closers) and self._deliver(calls):
            return end
        return None

    def _read(self, place: Cursor, dialects: Sequence[Dialect], streams: bool = False) -> Reading:
        strict = [(dialect, False) for dialect in dialects]
        lenient = [(dialect, True) for dialect in dialects if dialect.marked]
        reached = place.pos
        for dialect, forgives_slips in strict + lenient:
            cursor = place.at(place.pos)
            cursor.lenient = forgives_slips
            cursor.drafting = streams and dialect.marked
            if calls := self._try(dialect, cursor):
                self.spare_closer = dialect.spare_closer
                return Reading(calls, cursor.pos)
            reached = max(reached, cursor.pos)
        return Reading([], reached)

    def _try(self, dialect: Dialect, cursor: Cursor) -> list[Call]:
        drafts: list[Call] = []
        try:
            return dialect.read(cursor, self._tools, drafts)
        except (Mismatch, Undecided) as stop:
            if cursor.drafting:
                self._stream(drafts)
            if isinstance(stop, Undecided):
                raise
            return []
        finally:
            self.work += cursor.reads
            self.last_reads = cursor.reads

    def _read_run(self, place: Cursor) -> Reading:
        """Marked calls that follow one another."""
        calls: list[Call] = []
        end = place.pos
        while True:
            cursor = place.at(end)
            try:
                cursor.skip_space()
            except Mismatch:  # The whitespace is longer than any markup.
                return Reading(calls, end)
            marker = self._markers.content.at(cursor.text, cursor.pos, cursor.final)
            dialects = self._markers.dialects.get(marker, ())
            more = self._read(cursor, [dialect for dialect in dialects if dialect.marked])
            if not more.calls or more.end > place.end:
                return Reading(calls, end)
            calls += more.calls
            end = more.end

    def _closes_span(self, cursor: Cursor, backticks: str) -> bool:
        """Whether inline code that was left open before the markup closes after it, in the same paragraph."""
        try:
            start = self._read_run(cursor).end
            cursor.end = min(cursor.end, start + _LONGEST_PARAGRAPH)
            for sign in _SPAN_END.finditer(cursor.text, start, cursor.end):
                if not sign[0].startswith("`"):
                    return False
                if sign.end() == cursor.end:
                    cursor.run_out()
                if sign[0] == backticks:
                    return True
            cursor.run_out()
        except Mismatch:
            pass
        return False

    def _take_out_markup(self) -> bool:
        if not self._repairs.fire(Repair.TEXT_TOOL_CALL):
            return False
        self._out.remove_markup()
        self._out.release()
        return True

    def _deliver(self, calls: list[Call]) -> bool:
        """A call that began and is not among `calls` stays cut off."""
        if not self.streaming and not self._take_out_markup():
            return False
        begun = self.streaming
        self.streaming = []
        for place, call in enumerate(calls):
            if place < len(begun):
                self._calls.extend(begun[place], call, whole=True)
            else:
                self._calls.lift(call)
        return True

    def _stream(self, drafts: list[Call]) -> None:
        """All but the last of the drafts are whole. Of those that have begun, only the last can have grown."""
        offered = list(takewhile(lambda draft: draft.name in self._tools, drafts))
        for place in range(max(len(self.streaming) - 1, 0), len(offered)):
            if not self.streaming:
                self._take_out_markup()
            if place == len(self.streaming):
                self.streaming.append(self._calls.begin(drafts[place].name))
            self._calls.extend(self.streaming[place], drafts[place], whole=place < len(offered) - 1)


def _ends_reply(cursor: Cursor) -> bool:
    """Whether nothing follows but whitespace and end tokens."""
    while cursor.reach_end():
        if cursor.pos == len(cursor.text) and cursor.final:
            return True
    return False


def _holds_any(place: Cursor, words: tuple[str, ...]) -> bool:
    return any(place.text.find(word, place.pos, place.end) >= 0 for word in words)
