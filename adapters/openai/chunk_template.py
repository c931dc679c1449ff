"""Most chunks of a stream differ from the one before only in their text, and then only that needs to be parsed.

A template knows nothing of the protocol. The decoder is shown the frame with another text in it, and there is a
template only if that text, and nothing else, comes out.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import msgspec

from normalizers.codec import loads
from normalizers.events import CallDelta, Event, Reasoning, Text

PIECES = (Text, Reasoning, CallDelta)
_LARGEST = 2048
_TEXT_FIELD = re.compile(rb'"(?:content|reasoning|reasoning_content|arguments|text)": ?("(?:[^"\\]|\\.)+")')
_string = msgspec.json.Decoder(str).decode


class ChunkTemplate:
    """The bytes before and after the text of a chunk, and the event that the text makes."""

    __slots__ = ("_after", "_before", "_choice_of_text", "_make", "_middle")

    def __init__(self, before: bytes, after: bytes, make: Callable[[str], Event]) -> None:
        self._before, self._after, self._middle, self._make = before, after, slice(len(before), -len(after)), make
        event = make("")
        self._choice_of_text = event.choice if type(event) is Text else None

    @classmethod
    def of(cls, frame: bytes, read: Callable[[Any, list[Event]], None]) -> Self | None:
        """`read` has just found no more than one of `PIECES` in the frame, and must not mind reading it again."""
        if len(frame) > _LARGEST or not (field := _TEXT_FIELD.search(frame)):
            return None
        before, after, other = frame[: field.start(1)], frame[field.end(1) :], "x" * len(frame)  # In no other field.
        events: list[Event] = []
        read(loads(b'%b"%b"%b' % (before, other.encode(), after)), events)
        make: Callable[[str], Event]
        match events:
            case [Text(choice) | Reasoning(choice) as event]:
                make = partial(type(event), choice)
            case [CallDelta(choice, index)]:
                make = partial(CallDelta, choice, index, "", "")
            case _:
                return None
        return cls(before, after, make) if events == [make(other)] else None

    def read(self, frame: bytes, events: list[Event]) -> bool:
        """Returns whether the frame fits."""
        if not (frame.startswith(self._before) and frame.endswith(self._after)):
            return False
        try:
            text = _string(frame[self._middle])
        except ValueError:
            return False
        if events and type(last := events[-1]) is Text and last.choice == self._choice_of_text:
            last.text += text
        elif text:
            events.append(self._make(text))
        return bool(text)
