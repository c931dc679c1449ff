"""Whether text stands inside code or inside a JSON value, where a marker is only being quoted.

Both trackers read each character once, and hold nothing back.
"""

import json
import re
from copy import copy

_CODE_TOKEN = re.compile(r"`+|~+|\n+|[^`~\n]+")
_JSON_TOKEN = re.compile(r'[{\[]+|[\\"}\]]')
_CONTROLS = re.compile(r"([\x00-\x1f]+)")
_LONGEST = 64
_STEP = 4096
_BATCH, _LARGE = 256, 1 << 14
"""So many pieces, of at most this length, wait to be read."""


class Code:
    """Markdown's code, read leniently. An inline span ends with its line, unless it looks like a fence's first."""

    __slots__ = ("_blank", "_block", "_info", "_opener", "_run", "_stray", "_unread")

    def __init__(self) -> None:
        self._unread: list[str] = []  # Read in batches, or when a marker turns up.
        self._run = ""  # The backticks or tildes at which the text stops; more may follow.
        self._opener = ""  # The run that opened the current span or block.
        self._stray = ""  # Backticks that an earlier line of this paragraph left open.
        self._block = False
        self._blank = True  # Nothing but indentation precedes the run on its line.
        self._info: str | None = None  # What follows an opener that does not begin its line.

    def feed(self, text: str) -> None:
        self._unread.append(text)
        if len(self._unread) > _BATCH or len(text) > _LARGE:
            self._catch_up()

    @property
    def inside(self) -> bool:
        self._catch_up()
        return not self._closes("") if self._opener else self._opens()

    @property
    def unclosed(self) -> str:
        """The backticks of a span that goes on here, if they close later in the paragraph."""
        self._catch_up()
        return self._stray

    def _opens(self) -> bool:
        return self._run.startswith("`") or (self._blank and len(self._run) >= 3)

    def _closes(self, follower: str) -> bool:
        if self._block:
            return self._blank and self._run.startswith(self._opener) and not follower.isalnum()
        return self._run == self._opener

    def _catch_up(self) -> None:
        text = "".join(self._unread)
        self._unread.clear()
        for match in _CODE_TOKEN.finditer(text):
            token = match[0]
            if self._run and token[0] != self._run[0]:
                self._end_run(token[0])
            if token[0] in "`~":
                self._run = (self._run + token)[:_LONGEST]
            elif token[0] == "\n":
                ends_paragraph = self._blank or len(token) > 1
                self._end_line()
                if ends_paragraph or self._block:
                    self._stray = ""
            else:
                self._blank = self._blank and not token.strip(" \t\r>")
                if self._info is not None:
                    self._info = (self._info + token)[:_LONGEST]

    def _end_run(self, follower: str) -> None:
        if not self._opener:
            if self._opens():
                self._opener = self._run
                self._info = None if self._blank else ""
        elif self._closes(follower):
            self._opener = ""
            self._block = False
            self._info = None
        self._run = ""
        self._blank = False

    def _end_line(self) -> None:
        if self._opener and not self._block:
            self._block = len(self._opener) >= 3 and (self._info is None or " " not in self._info.rstrip())
            if not self._block:
                self._stray = "" if self._opener == self._stray else self._opener
                self._opener = ""
        self._blank = True
        self._info = None


class JsonValue:
    """Follows brackets and strings. It does not check that the JSON is valid."""

    __slots__ = ("_depth", "_escaped", "_in_string")
    unclosed = ""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = self._escaped = False

    @property
    def inside(self) -> bool:
        return self._in_string or self._depth > 0

    def end_of(self, text: str, start: int) -> int | None:
        """The length of the value that begins at `start`. The text after it is hardly read."""
        for at in range(start, len(text), _STEP):
            end = self.feed(text[at : at + _STEP])
            if end is not None:
                return at + end - start
        return None

    def escape_controls(self, text: str) -> str:
        """`text`, which would come next, with the control characters inside its strings escaped."""
        ahead, pieces = copy(self), _CONTROLS.split(text)
        for at, piece in enumerate(pieces):
            if at % 2 and ahead._in_string and not ahead._escaped:
                pieces[at] = json.dumps(piece)[1:-1]
            if piece:
                ahead.feed(piece)
        return "".join(pieces)

    def feed(self, text: str) -> int | None:
        """Returns the offset just past the value, if it ends in `text`."""
        end = None
        escaped_at = 0 if self._escaped else -1
        for match in _JSON_TOKEN.finditer(text):
            token = match[0]
            if match.start() == escaped_at:
                continue
            if token == '"':
                self._in_string = not self._in_string
            elif self._in_string:
                escaped_at = match.end() if token == "\\" else -1
            elif token in "}]":
                self._depth = max(self._depth - 1, 0)
            elif token != "\\":
                self._depth += len(token)
            if end is None and not self.inside:
                end = match.end()
        self._escaped = escaped_at == len(text)
        return end
