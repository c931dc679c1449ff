"""The recordings under one path. Only an index stays in memory, and all work on files is done in a thread."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import structlog

from adapters.replay.files import UnusableError, read
from adapters.replay.format import Recording
from adapters.replay.index import Entry, indexed, load, original_of, read_if_unchanged, survey
from adapters.replay.matching import RequestDigest, differences, essence, fingerprint
from adapters.replay.playback import not_found, unusable
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.request.kinds import Request

_FILES_AT_ONCE = 64
_MOST_NAMED = 3
_LOOKS = 3
_REST = 10
"""A folder is left alone for this many times as long as listing it took."""


class Library:
    """An index of the recordings, which finds the one for a request."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._entries: dict[str, Entry] = {}
        self._by_key: dict[bytes, list[Entry]] = {}
        self._turns: Counter[tuple[Entry, bytes]] = Counter()
        """How often a request was played, by the first of its entries and the key of its relayed form."""
        self.apis: set[str] = set()
        """Those of which it holds a relayed request."""
        self._refreshing = asyncio.Lock()
        self._due = 0.0

    @property
    def models(self) -> list[str]:
        names = (entry.models[:1] if entry.key else entry.models for entry in self._entries.values())
        return sorted({name for each in names for name in each})

    async def refresh(self) -> None:
        """Reads the files that are new or have changed."""
        async with self._refreshing:
            if (began := time.monotonic()) < self._due:
                return
            kept, fresh = await asyncio.to_thread(survey, self._path, self._entries)
            rest = (time.monotonic() - began) * _REST if len(kept) + len(fresh) > 1000 else 0
            if fresh or len(kept) != len(self._entries):
                loaded: list[Entry] = []
                for at in range(0, len(fresh), _FILES_AT_ONCE):  # In steps, so that weir can stop meanwhile.
                    loaded += await asyncio.to_thread(list, map(load, fresh[at : at + _FILES_AT_ONCE]))
                self._entries, self._by_key = await asyncio.to_thread(indexed, kept + loaded)
                held = set(kept)
                self._turns = Counter({key: n for key, n in self._turns.items() if key[0] in held})
                self.apis |= {entry.api for entry in loaded}
                if bad := [entry for entry in loaded if entry.problem]:
                    structlog.get_logger().warning("recordings unusable", count=len(bad), first=bad[0].path)
            self._due = time.monotonic() + rest

    async def find(self, request: Request, model: str, relayed: Json | None = None) -> tuple[str, Recording]:
        """The file's name, and what it holds. `model` is the target's name for the request's model."""
        for _ in range(_LOOKS):
            entry = await self._next(request, model, relayed)
            try:
                if recording := await asyncio.to_thread(read_if_unchanged, entry):
                    return self._name(entry), recording
            except UnusableError as error:
                raise unusable(self._name(entry), str(error)) from None
            self._due = 0
            await self.refresh()
        raise unusable(self._name(entry), "keeps changing")

    async def _next(self, request: Request, model: str, relayed: Json | None) -> Entry:
        original = fingerprint(relayed) if relayed else b""
        keys = fingerprint(essence(request)), original
        entries = self._fitting(*keys, request, model)
        if not entries or entries[0].problem:
            await self.refresh()
            entries = self._fitting(*keys, request, model)
        if not entries:
            raise await asyncio.to_thread(self._not_found, request, model, relayed)
        entry = entries[self._turns[entries[0], keys[1]] % len(entries)]
        self._turns[entries[0], keys[1]] += 1
        return entry

    def _fitting(self, key: bytes, original: bytes, request: Request, model: str) -> list[Entry]:
        """Those that fit best, oldest first."""
        asked, stream = request.model, request.body.get("stream") is True

        def faults(entry: Entry) -> tuple[bool, ...]:
            return bool(entry.problem), entry.makeshift, entry.models[0] != asked, entry.stream != stream

        entries = [entry for entry in self._by_key.get(key, ()) if asked in entry.models or model in entry.models]
        if original:
            entries = [entry for entry in entries if (entry.original, entry.stream) == (original, stream)]
        fewest = min(map(faults, entries), default=())
        return [entry for entry in entries if faults(entry) == fewest]

    def _name(self, entry: Entry) -> str:
        """Where the recordings lie is not the client's business."""
        return Path(entry.path).name if entry.path == self._path else os.path.relpath(entry.path, self._path)

    def _not_found(self, request: Request, model: str, relayed: Json | None) -> GatewayError:
        body, entries = essence(request), list(self._entries.values())
        sketch, names = RequestDigest(body), {request.model, model}

        def nearness(entry: Entry) -> tuple[float, bool]:
            likeness = sketch.likeness(entry.sketch) if entry.sketch else -1
            return likeness, not names.isdisjoint(entry.models)

        words = []
        nearest = max(entries, key=nearness, default=None)
        if nearest and nearest.sketch:
            other_model = [] if nearness(nearest)[1] else differences(request.model, nearest.models[0], "model")
            found = islice(chain(other_model, _differences(nearest, body, relayed)), _MOST_NAMED)
            words.append(f"The nearest is {self._name(nearest)}: {'; '.join(found) or 'it differs in `stream`'}.")
        elif not os.path.exists(self._path):  # noqa: PTH110 - this one never raises.
            words.append("The backend's `path` does not exist.")
        elif not any(entry.problem for entry in entries):
            words.append("The backend's `path` holds no recordings.")
        bad = [entry for entry in entries if entry.problem and (not entry.key or entry is nearest)]
        words += [f"{self._name(entry)} {entry.problem}." for entry in bad[:_MOST_NAMED]]
        if len(bad) > _MOST_NAMED:
            words.append(f"{len(bad) - _MOST_NAMED} more cannot be used.")
        return not_found(" ".join(words))


def _differences(entry: Entry, body: Json, relayed: Json | None) -> Iterator[str]:
    try:
        recording = read(Path(entry.path))
    except UnusableError as error:
        return differences(body, essence(error.request) if error.request else body)
    if relayed and (original := original_of(recording.attempts[-1])):
        return differences(relayed, original)
    return differences(body, essence(recording.asked))
