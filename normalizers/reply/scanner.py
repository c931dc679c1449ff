"""Finds a family's markers in one choice's text.

    opening ──▶ reasoning ──▶ opening ──▶ content ──▶ cut
                                 ▲───────────┘ at the end of a section

One pass looks for every kind of marker, since removing one kind first would destroy or forge another. A step passes on
the plain text at `_pos` and deals with the marker after it. It returns False, or raises `Undecided`, if it needs more
text, and is then run again. Markup that turns out not to be a call is passed on and never looked at again.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from normalizers.dialects.cursor import Cursor, Undecided
from normalizers.dialects.grammar import Dialect
from normalizers.events import Reasoning, Text
from normalizers.profiles.profile import Thinking
from normalizers.repairs import Repair, Repairs
from normalizers.reply.calls import Calls
from normalizers.reply.marker_set import marker_set_for
from normalizers.reply.text_calls import TextCalls
from normalizers.reply.text_output import TextOutput
from normalizers.request.constraints import json_starts
from normalizers.request.reply_plan import ReplyPlan

MAX_WORK = 500_000
"""In a cursor's reads. A choice that needs more is a model in a loop, and the rest of it is passed on unread."""
_MARKER_WORK = 50
_ALWAYS_REREAD = 256
"""Held text longer than this is read again only when it has grown by a share of itself, which keeps time linear."""
_SPACE = re.compile(r"\s+")


class Scanner:
    """Sorts text into content, reasoning and calls, and drops the markers between them."""

    def __init__(self, plan: ReplyPlan, repairs: Repairs, out: TextOutput, calls: Calls) -> None:
        self.ran_on = False
        """More text came with the end of the turn."""
        self._plan = plan
        self._repairs = repairs
        self._out = out
        self._calls = calls
        self._reads_calls = bool(plan.callable_tools)
        self._marker_set = marker_set_for(plan, self._reads_calls)
        self._markers = self._marker_set.content  # Those of the block that is being read.
        self._soft_ends = self._marker_set.soft_end_tokens

        self._step: Callable[[Scanner], bool] = Scanner._opening
        self._step_after_call: Callable[[Scanner], bool] = Scanner._opening
        self._work = 0
        self._text = ""
        self._pos = 0
        self._final = False
        self._interrupted = False
        self._held: list[str] = []
        self._wanted = 0  # Characters that must arrive before the held text is read again.

        self._at_start = True  # Still at offset 0.
        self._has_content = False  # There has been content or a call.
        self._may_think = True
        self._opened = plan.opened  # Until the reply has left that block.
        self._thinking: Thinking | None = None
        self._server_sent_calls = False
        self._server_sent_reasoning = False

    @cached_property
    def _text_calls(self) -> TextCalls:
        return TextCalls(self._plan, self._repairs, self._marker_set, self._out, self._calls)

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

    def finish(self, interrupted: bool) -> None:
        """`interrupted` says that the model did not end its turn by itself."""
        self._final = True
        self._interrupted = interrupted
        self._scan_held()

    def server_sent_reasoning(self) -> None:
        self._server_sent_reasoning = True
        self._opened = None

    def server_sent_call(self) -> None:
        if not self._server_sent_calls:
            self._scan_held()  # A call in the text before it must come first, however long.
        self._has_content = self._server_sent_calls = True

    def _scan_held(self) -> None:
        text = "".join(self._held)
        self._held = []
        self._scan(text)

    def _scan(self, text: str) -> None:
        self._text = text
        self._pos = 0
        try:
            while self._pos < len(text) and not self._out.cut and self._step(self):
                self._work += _MARKER_WORK
                if self._total_work() >= MAX_WORK:
                    self._step = Scanner._unread
        except Undecided:
            pass
        if self._out.cut:
            self._out.unread += len(text) - self._pos
        elif self._pos < len(text):
            rest = text[self._pos :]
            self._held = [rest]
            self._wanted = self._growth_before_rereading(len(rest))

    def _total_work(self) -> int:
        return self._work + self._text_calls.work if self._reads_calls else self._work

    def _growth_before_rereading(self, held: int) -> int:
        if held <= _ALWAYS_REREAD:
            return 0
        if self._reads_calls and self._text_calls.streaming:  # A client is watching, so read as often as is cheap.
            return min(held // 128 + self._text_calls.last_reads // 4, held // 4)
        return held // 4

    def _cursor(self, pos: int) -> Cursor:
        return Cursor(self._text, pos, self._final, self._plan.profile.end_tokens, self._soft_ends, self._interrupted)

    def _pass(self, end: int) -> None:
        self._out.say(self._text[self._pos : end])
        self._pos = end

    def _remove(self, end: int, repair: Repair) -> bool:
        """Takes out markup, with the whitespace round it."""
        if not self._repairs.fire(repair):
            return False
        self._out.remove_markup()
        self._pos = end
        self._at_start = False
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
            self._at_start = False
            if self._pos == len(self._text) or self._out.cut:
                return False
        marker = self._marker_set.opening.at(self._text, self._pos, self._final)
        end = self._pos + len(marker)
        if not (
            self._stray_closer(marker, end)
            or self._header(marker, end)
            or self._reasoning_start(marker, end)
            or self._leading_token(marker, end)
            or self._anchored_call()
        ):
            self._begin_content()
        return True

    def _stray_closer(self, marker: str, end: int) -> bool:
        """It closes reasoning that is empty, or has been closed already."""
        if self._has_content or marker not in self._marker_set.closers:
            return False
        if not self._remove(end, Repair.REASONING_TAGS):
            return False
        self._thinking = self._thinking or self._opened
        self._opened = None
        return True

    def _header(self, marker: str, end: int) -> bool:
        answer = self._thinking.answer if self._thinking else None
        if answer and marker == answer[0] and self._remove(end, Repair.REASONING_TAGS):
            self._soft_ends = (*self._soft_ends, answer[1])
            self._thinking = None
            return True
        if marker in self._marker_set.headers:
            return self._remove(end, Repair.ROLE_HEADER)
        if not self._at_start or marker not in self._marker_set.bare_headers:
            return False
        is_answer = not self._server_sent_calls and self._cursor(end).at_end()  # The word alone.
        return not is_answer and self._remove(end, Repair.ROLE_HEADER)

    def _reasoning_start(self, marker: str, end: int) -> bool:
        if not self._may_think:
            return False
        block = self._marker_set.thinking.get(marker)
        if block and block.bare and not self._is_bare_opener(end):
            block = None
        if not block:
            if self._has_content or not self._opened or self._begins_json(json_starts(self._plan.request.body)):
                return False
            block, end = self._opened, self._pos
        if self._remove(end, Repair.REASONING_TAGS):
            self._out.begin(Reasoning)
        else:  # It stays in the content, but a call that it only considers is still no call.
            self._pass(end)
            self._has_content = True
        self._thinking = block
        self._opened = None
        self._markers = self._marker_set.reasoning(block)
        self._step = Scanner._reasoning
        return True

    def _is_bare_opener(self, end: int) -> bool:
        """With the tokens round it removed, the word is joined to the first sentence of the reasoning."""
        return not self._server_sent_reasoning and self._cursor(end).peek().isupper()

    def _begins_json(self, starts: str) -> bool:
        return self._plan.expects_json and self._text[self._pos] in starts

    def _leading_token(self, marker: str, end: int) -> bool:
        """An end token before any content. Cutting there would erase the answer."""
        if self._has_content or marker not in self._marker_set.end_tokens:
            return False
        if marker in self._marker_set.dialects:  # It may open a call.
            return False
        return self._strip(end, Repair.END_OF_TURN)

    def _anchored_call(self) -> bool:
        if not self._reads_calls:
            return False
        # Under a format of the client's, JSON is the answer, whatever it looks like.
        is_answer = self._plan.answers_in_json and not self._plan.demands_call
        anchors = ("start",) if is_answer or self._has_content else ("start", "whole")
        lifted, _ = self._lift([dialect for dialect in self._marker_set.anchored if dialect.anchor in anchors])
        return lifted

    def _begin_content(self) -> None:
        holds_space = self._reads_calls or bool(self._marker_set.sections)
        self._out.begin(Text, holds_space=holds_space, json=self._begins_json('{["'))
        self._markers = self._marker_set.content
        self._step = Scanner._content
        self._has_content = True

    def _reopen(self, may_think: bool) -> None:
        self._out.begin(Text)
        self._step = Scanner._opening
        self._may_think = may_think
        self._at_start = False

    # Inside a block.

    def _next_marker(self) -> str:
        at, marker = self._markers.find(self._text, self._pos, self._final)
        if at > self._pos:
            self._out.say(self._text[self._pos : at])
            self._pos = at
        return "" if self._out.cut else marker

    def _reasoning(self) -> bool:
        marker = self._next_marker()
        if not marker:
            return False
        assert self._thinking is not None
        end, closers = self._pos + len(marker), self._thinking.closers
        if marker in closers:
            if not self._remove(end, Repair.REASONING_TAGS):
                self._pass(end)
            self._reopen(may_think=marker in self._marker_set.sections)
        elif self._out.quotes.inside:
            self._pass(end)
        elif marker in self._marker_set.end_tokens:
            if not self._strip(end, Repair.END_OF_TURN):
                self._pass(end)
        elif not self._closing_calls(closers):
            self._pass(end)
        return True

    def _closing_calls(self, closers: tuple[str, ...]) -> bool:
        """The model forgot to close its reasoning before the calls with which it ends."""
        if self._repairs.mode(Repair.REASONING_TAGS) != "on":
            return False
        end = self._text_calls.lift_last(self._cursor(self._pos), closers)
        if end is None:
            return False
        self._pos = end
        self._has_content = True
        self._reopen(may_think=False)
        return True

    def _content(self) -> bool:
        marker = self._next_marker()
        if not marker:
            return False
        marker_set, end = self._marker_set, self._pos + len(marker)
        if self._out.quotes.inside:
            self._pass(end)
            return True
        reached = end
        if marker in marker_set.dialects:
            lifted, reached = self._lift(marker_set.dialects[marker])
            if lifted:
                return True
        if marker in marker_set.end_tokens:
            self._end_turn(end)
        elif marker in self._soft_ends:
            self._soft_end(end)
        elif marker in marker_set.sections and self._remove(end, Repair.ROLE_HEADER):
            self._reopen(may_think=True)
        elif not self._foreign_token(marker, end):
            self._pass(max(reached, end))
        return True

    def _foreign_token(self, marker: str, end: int) -> bool:
        return marker in self._marker_set.foreign_tokens and self._strip(end, Repair.FOREIGN_TOKEN)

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

    def _lift(self, dialects: Sequence[Dialect]) -> tuple[bool, int]:
        """Takes out the call that begins here. Returns whether there was one, and how far the text looked like one."""
        lifted, end = self._text_calls.lift(self._cursor(self._pos), dialects)
        if lifted:
            self._pos = end
            self._at_start = self._may_think = False
            self._has_content = True
            self._step_after_call = self._step
            self._step = Scanner._after_call
        return lifted, end

    def _after_call(self) -> bool:
        cursor = self._cursor(self._pos)
        if cursor.accept(self._text_calls.spare_closer):
            self._pos = cursor.pos
        self._step = self._step_after_call
        return True


_IN_BLOCK = (Scanner._content, Scanner._reasoning)
