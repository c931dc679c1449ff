"""Large things cut down to size, in a time that does not depend on how large they were."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from string import ascii_letters, digits
from typing import Any, NamedTuple

from gateway.capture import summarize
from normalizers.codec import Json, dumps
from normalizers.events import CallDelta, Event

# A cut moves back to the start of its word: half a secret would no longer be recognised and removed.
_WORD, _LONGEST_WORD = ascii_letters + digits + "-_.+/=~", 256
_MOST_EVENTS, _MOST_CALLS = 65_536, 128


class Excerpt(NamedTuple):
    """The start or the gist of something, and whether that is all of it."""

    data: bytes
    whole: bool


def first_bytes(pieces: Iterable[bytes], limit: int) -> Excerpt:
    kept, room = [], limit
    for piece in pieces:
        kept.append(piece[:room])
        room -= len(piece)
        if room < 0:
            data = b"".join(kept)
            return Excerpt(data[:-_LONGEST_WORD] + data[-_LONGEST_WORD:].rstrip(_WORD.encode()), False)
    return Excerpt(b"".join(kept), True)


def first_characters(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head = text[:limit]
    head = head[:-_LONGEST_WORD] + head[-_LONGEST_WORD:].rstrip(_WORD)
    return f"{head}… ({len(text) - len(head):,} more characters)"


def json_bytes(value: Any, limit: int, large: bool = False) -> Excerpt:
    """Still JSON, but with long strings and lists abridged if it is over `limit`, or is known to be `large`."""
    with suppress(RecursionError):
        if not large and len(data := dumps(value)) <= limit:
            return Excerpt(data, True)
    return Excerpt(dumps(_Abridger(limit, longest=2048).cut(value)), False)


def said(events: Iterable[Event], limit: int) -> Excerpt:
    """The gist of a reply, as JSON. It is whole only if every event is in it."""
    rest = iter(events)
    kept = list(islice(_few_calls(rest), _MOST_EVENTS))
    abridger = _Abridger(limit, longest=limit // 2)
    return Excerpt(dumps(abridger.cut(summarize(kept))), abridger.whole and next(rest, None) is None)


def _few_calls(events: Iterator[Event]) -> Iterator[Event]:
    """`summarize` searches all earlier calls for each fragment."""
    indexes, named = set(), 0
    for event in events:
        if type(event) is CallDelta:
            indexes.add(event.index)
            named += bool(event.name or event.whole)
            if max(len(indexes), named) > _MOST_CALLS:
                return
        yield event


class _Abridger:
    """Shortens a JSON value. Every value takes some of the room, so the work is bounded too."""

    _VALUE, _DEEPEST = 32, 40

    def __init__(self, room: int, longest: int) -> None:
        self.whole, self._room, self._longest = True, room, longest

    def cut(self, value: Any, depth: int = 0) -> Any:
        self._room -= self._VALUE
        if isinstance(value, str):
            limit = max(min(self._longest, self._room), self._VALUE)
            self._room -= min(len(value), limit)
            self.whole &= len(value) <= limit
            return first_characters(value, limit)
        if depth > self._DEEPEST:
            self.whole = False
            return "…"
        if isinstance(value, list):
            return [self.cut(item, depth + 1) for item in self._while_room(value)]
        return self._object(value, depth + 1) if isinstance(value, dict) else value

    def _object(self, value: Json, depth: int) -> Json:
        """Its small fields go first, so that `stream` is not crowded out by `messages`."""
        names = list(islice(value, max(self._room, 0) // self._VALUE + 1))
        self.whole &= len(names) == len(value)
        ordered = sorted(names, key=lambda name: isinstance(value[name], list | dict))
        kept = {name: (self.cut(name), self.cut(value[name], depth)) for name in self._while_room(ordered)}
        return dict(kept[name] for name in names if name in kept)

    def _while_room(self, items: list[Any]) -> Iterator[Any]:
        for item in items:
            if self._room <= 0:
                self.whole = False
                return
            yield item
