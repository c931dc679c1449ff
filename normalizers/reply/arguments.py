"""One call's arguments.

They flow to the client while they look like one growing JSON object. From the first sign of anything else the rest is
held until the call is settled. What was sent is never taken back, and nothing is ever completed.
"""

import re
from collections.abc import Container, Iterator
from io import StringIO

from normalizers.codec import Json, as_object, loads, show
from normalizers.dialects.schemas import Schema
from normalizers.dialects.values import parse_value, with_containers
from normalizers.reply.quoting import JsonValue

_FIRST_KEY = re.compile(r'\s{0,32}\{\s{0,32}"')
_LONGEST_START = 66
_LEADING_TOKENS = re.compile(r"\A\s*+(?:<[^<>]{1,64}>\s*+)++")
_BEFORE_STRING = re.compile(r'"([^"\\]{1,64})"\s{0,8}:\s{0,8}(?=")')
_STRING_MEMBER = re.compile(_BEFORE_STRING.pattern + r'("(?:[^"\\]++|\\.)*+")')
_LONGEST_KEY = 84
_EMPTY = ("", "null", '""', "[]")


class Arguments:
    """The text of one call's arguments, as far as it has arrived."""

    __slots__ = ("_end", "_flowing", "_restated", "_tail", "_text", "_value", "containers", "length", "sent")

    def __init__(self) -> None:
        self.length = self.sent = 0
        """Characters that have arrived, and that have gone to the client."""
        self.containers: Container[str] = ()
        """Keys whose value should be a list or an object. One that begins as a string is held."""
        self._tail = ""
        self._text = StringIO()
        self._value = JsonValue()
        self._end: int | None = None  # Where the first value ends.
        self._restated = ""  # The last fragment, if it repeats all that came before it.
        self._flowing = True

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def closed(self) -> bool:
        return self._end is not None

    def feed(self, fragment: str) -> str:
        """Returns what can be sent now."""
        if not fragment:
            return ""
        self._restated = fragment if self._restates(fragment) else ""
        start = self.length
        self.length += self._text.write(fragment)
        if self._end is None:
            end = self._value.feed(fragment)
            self._end = None if end is None else start + end
        if self._restated:
            self._flowing = False
        if not self._flowing:
            return ""
        if not self.sent:  # Wait for a key: `{}` may be a placeholder, with the real object behind it.
            if start > _LONGEST_START or not _FIRST_KEY.match(self.text):
                return ""
            fragment = self.text
        if self._end is not None:
            fragment = fragment[: self._end - self.sent]
            self._flowing = False
        if self.containers:
            fragment = self._before_quoted_container(fragment)
        self.sent += len(fragment)
        return fragment

    def _before_quoted_container(self, fragment: str) -> str:
        known, text = len(self._tail), self._tail + fragment
        self._tail = text[-_LONGEST_KEY:]
        if '"' not in fragment:
            return fragment
        for member in _BEFORE_STRING.finditer(text):
            if member[1] in self.containers and member.end() >= known:
                self._flowing = False
                return text[known : member.end()]
        return fragment

    def escaped(self, fragment: str) -> str:
        """The next fragment, with no raw control character inside a string."""
        return fragment if self.closed or self._restates(fragment) else self._value.escape_controls(fragment)

    def with_containers(self, text: str, schema: Schema) -> str:
        """The whole object `text`, with lists and objects in place of the strings that spell them."""

        def unquoted(member: re.Match[str]) -> str:
            if member[1] not in self.containers:
                return member[0]
            value = parse_value(loads(member[2]))
            return member[0].removesuffix(member[2]) + show(value) if isinstance(value, list | dict) else member[0]

        try:
            mended = _STRING_MEMBER.sub(unquoted, text)
        except ValueError:
            return text
        # The same key may stand elsewhere for a true string.
        right = mended != text and as_object(mended) == with_containers(as_object(text), schema)
        return mended if right and mended.startswith(text[: self.sent]) else text

    def _restates(self, fragment: str) -> bool:
        """Some servers send all that they have, each time."""
        if self._restated:
            return fragment.startswith(self._restated)
        return 0 < self.length <= len(fragment) and fragment.startswith(self.text)

    def repeated_by(self, fragment: str) -> bool:
        """Whether `fragment` says the same again, or more of the same."""
        if self._restated and self._restates(fragment):
            return True
        again = as_object(fragment)
        return again is not None and again == self.parsed()

    def meant(self, cut: bool = False) -> str | None:
        """The JSON object that the fragments were meant to spell, if they prove one. `cut` says that more was due."""
        text = self.text
        sent = text[: self.sent]
        for reading in self._readings(text, cut):
            if reading.startswith(sent) and as_object(reading) is not None:
                return reading
        return None

    def _readings(self, text: str, cut: bool) -> Iterator[str]:
        """As it is; empty or restated; encoded twice; after a placeholder; before a token or a repetition."""
        yield text
        if not cut:
            yield "{}" if text.strip() in _EMPTY else self._restated
        yield _unwrapped(text)
        text = _LEADING_TOKENS.sub("", text)
        end = JsonValue().feed(text) or 0
        first, rest = text[:end], text[end:]
        if as_object(first) == {}:
            yield rest
        if not _LEADING_TOKENS.sub("", rest) or as_object(rest) in ({}, as_object(first)):
            yield first

    def parsed(self) -> Json | None:
        return as_object(self.meant() or "")

    def replace(self, text: str) -> None:
        """`text` must begin with what was sent."""
        self._text = StringIO()
        self._restated = ""
        self._flowing = False
        self.length = self._end = self._text.write(text)

    def release(self) -> str:
        """Returns the rest to send."""
        rest = self.text[self.sent :]
        self.sent = self.length
        self._flowing = False
        return rest


def _unwrapped(text: str) -> str:
    try:
        value = loads(text)
    except ValueError:
        return ""
    return value if isinstance(value, str) else ""
