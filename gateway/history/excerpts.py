"""Large things cut down to size, in a time that does not depend on how large they were.

A cut moves back to the start of its word, since half a secret would no longer be recognised and removed.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from string import ascii_letters, digits
from typing import Any, NamedTuple

from gateway.capture import summarize
from normalizers.codec import Json, dumps
from normalizers.events import CallDelta, Event

_WORD_CHARACTERS = ascii_letters + digits + "-_.+/=~"
_LONGEST_WORD = 256
_LONGEST_STRING = 2048
_MOST_EVENTS = 65_536
_MOST_CALLS = 128
_VALUE_BYTES = 32
_DEEPEST = 40


class Excerpt(NamedTuple):
    """The start or the gist of something, and whether that is all of it."""

    data: bytes
    whole: bool


def first_bytes(pieces: Iterable[bytes], limit: int) -> Excerpt:
    kept = []
    room = limit
    for piece in pieces:
        kept.append(piece[:room])
        room -= len(piece)
        if room < 0:
            data = b"".join(kept)
            return Excerpt(data[:-_LONGEST_WORD] + data[-_LONGEST_WORD:].rstrip(_WORD_CHARACTERS.encode()), False)
    return Excerpt(b"".join(kept), True)


def first_characters(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head = text[:limit]
    head = head[:-_LONGEST_WORD] + head[-_LONGEST_WORD:].rstrip(_WORD_CHARACTERS)
    return f"{head}… ({len(text) - len(head):,} more characters)"


def json_bytes(value: Any, limit: int, is_large: bool = False) -> Excerpt:
    """Still JSON, but with long strings and lists abridged if it is over `limit`, or is known to be large."""
    if not is_large:
        with suppress(RecursionError):
            data = dumps(value)
            if len(data) <= limit:
                return Excerpt(data, True)
    return Excerpt(dumps(_Abridger(limit, _LONGEST_STRING).cut(value)), False)


def reply_excerpt(events: Iterable[Event], limit: int) -> Excerpt:
    """Each choice's texts, calls and ending, as JSON. It is whole only if every event is in it."""
    remaining = iter(events)
    first_events = list(islice(_until_too_many_calls(remaining), _MOST_EVENTS))
    abridger = _Abridger(limit, longest_string=limit // 2)
    choices = abridger.cut(summarize(first_events))
    return Excerpt(dumps(choices), abridger.whole and next(remaining, None) is None)


def _until_too_many_calls(events: Iterator[Event]) -> Iterator[Event]:
    """`summarize` searches all earlier calls for each fragment."""
    indexes = set()
    starts = 0
    for event in events:
        if type(event) is CallDelta:
            indexes.add(event.index)
            if event.name or event.whole:
                starts += 1
            if max(len(indexes), starts) > _MOST_CALLS:
                return
        yield event


class _Abridger:
    """Shortens a JSON value. Every value takes some of the room, so the work is bounded too."""

    def __init__(self, room: int, longest_string: int) -> None:
        self.whole = True
        self._room = room
        self._longest_string = longest_string

    def cut(self, value: Any, depth: int = 0) -> Any:
        self._room -= _VALUE_BYTES
        if isinstance(value, str):
            return self._string(value)
        if depth > _DEEPEST:
            self.whole = False
            return "…"
        if isinstance(value, list):
            return [self.cut(item, depth + 1) for item in self._while_room(value)]
        if isinstance(value, dict):
            return self._object(value, depth + 1)
        return value

    def _string(self, text: str) -> str:
        limit = max(min(self._longest_string, self._room), _VALUE_BYTES)
        self._room -= min(len(text), limit)
        if len(text) > limit:
            self.whole = False
        return first_characters(text, limit)

    def _object(self, value: Json, depth: int) -> Json:
        """Its small fields get their room first, so that `stream` is not crowded out by `messages`."""
        names = list(islice(value, max(self._room, 0) // _VALUE_BYTES + 1))
        if len(names) < len(value):
            self.whole = False
        small_first = sorted(names, key=lambda name: isinstance(value[name], list | dict))
        kept = {name: (self.cut(name), self.cut(value[name], depth)) for name in self._while_room(small_first)}
        return dict(kept[name] for name in names if name in kept)

    def _while_room(self, items: list[Any]) -> Iterator[Any]:
        for item in items:
            if self._room <= 0:
                self.whole = False
                return
            yield item
