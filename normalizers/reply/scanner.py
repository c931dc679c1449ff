"""Finds a family's markers in one choice's text.

    opening ──▶ reasoning ──▶ opening ──▶ content ──▶ cut

One pass looks for every kind of marker, since removing one kind first would destroy or forge another. A step passes on
the plain text at `_pos` and deals with the marker after it. It returns False, or raises `Undecided`, if it needs more
text, and is then run again. Markup that turns out not to be a call is passed on and never looked at again.
"""

import re
from collections.abc import Callable, Iterable

from normalizers.dialects.cursor import Cursor, Mismatch, Undecided
from normalizers.dialects.grammar import Dialect
from normalizers.events import Reasoning, Text
from normalizers.profiles.profile import Thinking
from normalizers.repairs import Repair, Repairs
from normalizers.reply.calls import Calls
from normalizers.reply.marker_set import lexicon_for
from normalizers.reply.text_output import TextOutput
from normalizers.request.constraints import has_json_grammar, json_starts
from normalizers.request.reply_plan import ReplyPlan

MAX_WORK = 500_000
"""In a cursor's reads. A choice that needs more is a model in a loop, and the rest of it is passed on unread."""
_MARKER_WORK = 50
_PATIENT_ABOVE = 256
"""Held text longer than this is read again only when it has grown by a quarter, which keeps time linear."""
_SPACE = re.compile(r"\s+")


class Scanner:
    def __init__(self, plan: ReplyPlan, repairs: Repairs, out: TextOutput, calls: Calls) -> None:
        self.ran_on = False
        """More text came with the end of the turn."""
        self._plan, self._repairs, self._out, self._calls = plan, repairs, out, calls
        self._tools = plan.callable_tools
        self._json_grammar = has_json_grammar(plan.request.body)
        self._marker_set = lexicon_for(plan, lifts=bool(self._tools))
        self._markers, self._soft_ends = self._marker_set.content, self._marker_set.soft_end_tokens

        self._step: Callable[[Scanner], bool] = Scanner._opening
        self._work = 0
        self._text, self._pos, self._final = "", 0, False
        self._held: list[str] = []
        self._wanted = 0  # Characters that must arrive before the held text is read again.

        self._untouched = True  # Still at offset 0.
        self._spoke = False  # There has been content or a call.
        self._may_think = True
        self._server_splits = self._server_calls = False
        self._thinking: Thinking | None = None

    def feed(self, text: str) -> None:
        if self._held:
            self._held.append(text)
            self._wanted -= len(text)
            if self._wanted <= 0:
                self._scan_held()
        elif self._step in _IN_BLOCK and not self._markers.may_begin(text):
            self._out.say(text)
        else:
            self._scan(text)

    def finish(self) -> None:
        self._final = True
        self._scan_held()

    def server_sent_reasoning(self) -> None:
        self._server_splits = True

    def server_sent_call(self) -> None:
        if not self._server_calls:
            self._scan_held()  # A call in the text before it must come first, however long.
        self._spoke = self._server_calls = True

    def _scan_held(self) -> None:
        text, self._held = "".join(self._held), []
        self._scan(text)

    def _scan(self, text: str) -> None:
        self._text, self._pos = text, 0
        try:
            while self._pos < len(text) and not self._out.cut and self._step(self):
                self._work += _MARKER_WORK
                if self._work >= MAX_WORK:
                    self._step = Scanner._unread
        except Undecided:
            pass
        if self._out.cut:
            self._out.unread += len(text) - self._pos
        elif self._pos < len(text):
            rest = text[self._pos :]
            self._held, self._wanted = [rest], len(rest) // 4 if len(rest) > _PATIENT_ABOVE else 0

    def _cursor(self, pos: int) -> Cursor:
        return Cursor(self._text, pos, self._final, self._plan.profile.end_tokens, self._soft_ends)

    def _pass(self, end: int) -> None:
        self._out.say(self._text[self._pos : end])
        self._pos = end

    def _remove(self, end: int, repair: Repair) -> bool:
        """Takes out markup, with the whitespace round it."""
        if not self._repairs.fire(repair):
            return False
        self._out.remove_markup()
        self._pos, self._untouched = end, False
        return True

    def _strip(self, end: int, repair: Repair) -> bool:
        """Takes out a token, and no more."""
        if not self._repairs.fire(repair):
            return False
        self._pos = end
        return True

    # Before the content.

    def _opening(self) -> bool:
        if space := _SPACE.match(self._text, self._pos):
            self._pass(space.end())
            self._untouched = False
            if self._pos == len(self._text) or self._out.cut:
                return False
        marker = self._marker_set.opening.at(self._text, self._pos, self._final)
        end = self._pos + len(marker)
        if not (
            self._header(marker, end)
            or self._reasoning_start(marker, end)
            or self._leading_token(marker, end)
            or self._anchored_call()
        ):
            self._begin_content()
        return True

    def _header(self, marker: str, end: int) -> bool:
        answer = self._thinking.answer if self._thinking else None
        if answer and marker == answer[0] and self._remove(end, Repair.REASONING_TAGS):
            self._soft_ends, self._thinking = (*self._soft_ends, answer[1]), None
            return True
        bare = self._untouched and marker in self._marker_set.bare_headers
        bare = bare and (self._server_calls or not self._cursor(end).at_end())  # Alone, the word is the answer.
        return (bare or marker in self._plan.profile.headers) and self._remove(end, Repair.ROLE_HEADER)

    def _reasoning_start(self, marker: str, end: int) -> bool:
        if not self._may_think:
            return False
        block = self._marker_set.thinking.get(marker)
        if not block or (block.bare and (self._server_splits or not self._cursor(end).peek().isupper())):
            is_answer = self._plan.wants_json and self._text[self._pos] in json_starts(self._plan.request.body)
            block, end = None if self._server_splits or self._spoke or is_answer else self._plan.opened, self._pos
        if not block:
            return False
        if self._remove(end, Repair.REASONING_TAGS):
            self._out.begin(Reasoning)
        else:  # It stays in the content, but a call that it only considers is still no call.
            self._pass(end)
            self._spoke = True
        self._thinking, self._markers, self._step = block, self._marker_set.reasoning(block), Scanner._reasoning
        return True

    def _leading_token(self, marker: str, end: int) -> bool:
        """An end token before any content. Cutting there would erase the answer."""
        return not self._spoke and marker in self._marker_set.end_tokens and self._strip(end, Repair.END_OF_TURN)

    def _anchored_call(self) -> bool:
        if not self._tools:
            return False
        # Under a `response_format` of the client's, JSON is the answer, whatever it looks like.
        is_answer = (self._plan.request.wants_json or self._json_grammar) and not self._plan.demands_call
        anchors = ("start",) if is_answer or self._spoke else ("start", "whole")
        return self._lift(dialect for dialect in self._marker_set.anchored if dialect.anchor in anchors) is None

    def _begin_content(self) -> None:
        json = (self._plan.wants_json or self._json_grammar) and self._text[self._pos] in '{["'
        self._out.begin(Text, holds_space=bool(self._tools), json=json)
        self._markers, self._step, self._spoke = self._marker_set.content, Scanner._content, True

    def _reopen(self, may_think: bool) -> None:
        self._out.begin(Text)
        self._step, self._may_think, self._untouched = Scanner._opening, may_think, False

    # Inside a block.

    def _next_marker(self) -> str:
        at, marker = self._markers.find(self._text, self._pos, self._final)
        if at > self._pos:
            self._out.say(self._text[self._pos : at])
            self._pos = at
        return "" if self._out.cut else marker

    def _reasoning(self) -> bool:
        if not (marker := self._next_marker()):
            return False
        end = self._pos + len(marker)
        if self._thinking and marker in self._thinking.closers:
            if not self._remove(end, Repair.REASONING_TAGS):
                self._pass(end)
            self._reopen(may_think=marker == self._marker_set.segment_end and not self._plan.opened)
        elif self._out.quotes.inside or not self._strip(end, Repair.END_OF_TURN):
            self._pass(end)
        return True

    def _content(self) -> bool:
        if not (marker := self._next_marker()):
            return False
        marker_set, end = self._marker_set, self._pos + len(marker)
        if self._out.quotes.inside:
            self._pass(end)
        elif marker in marker_set.end_tokens:
            self._end_turn(end)
        elif marker in self._soft_ends:
            self._soft_end(end)
        elif marker == marker_set.segment_end and self._strip(end, Repair.END_OF_TURN):
            self._out.release_space()
            self._reopen(may_think=True)
        elif marker in marker_set.foreign_tokens:
            if not self._strip(end, Repair.FOREIGN_TOKEN):
                self._pass(end)
        elif (reached := self._lift(marker_set.dialects.get(marker, ()))) is not None:
            self._pass(max(reached, end))
        return True

    def _unread(self) -> bool:
        self._pass(len(self._text))
        return False

    def _end_turn(self, end: int) -> None:
        rule = self._plan.end_token_rule
        if self._out.words_due or not self._repairs.fire(Repair.END_OF_TURN):
            self._pass(end)
            return
        if rule == "cut_after":
            self._pass(end)
        self._pos = end
        if rule != "strip":
            self._out.release_space()
            self._out.cut = True
            self.ran_on = not Cursor(self._text, end, True, self._marker_set.end_tokens).at_end()

    def _soft_end(self, end: int) -> None:
        cursor = self._cursor(end)
        if cursor.reach_end():
            self._end_turn(end)
        else:
            self._work += cursor.reads
            self._pass(cursor.pos)

    def _lift(self, dialects: Iterable[Dialect]) -> int | None:
        """Takes out the call that begins here. If there is none, returns how far the text looked like one."""
        reached, work = self._pos, self._work  # Work that ends `Undecided` does not count: it depends on the chunks.
        for dialect in dialects:
            cursor = self._cursor(self._pos)
            try:
                calls = dialect.read(cursor, self._tools)
            except Mismatch:
                reached, work = max(reached, cursor.pos), work + cursor.reads
                continue
            self._work = work + cursor.reads
            if not self._remove(cursor.pos, Repair.TEXT_TOOL_CALL):
                return cursor.pos
            self._out.release()
            for call in calls:
                self._calls.lift(call)
            self._spoke, self._may_think = True, False
            return None
        self._work = work
        return reached


_IN_BLOCK = (Scanner._content, Scanner._reasoning)
