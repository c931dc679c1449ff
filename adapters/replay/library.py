"""The recordings under one path. Only an index stays in memory, and all work on files is done in a thread."""

import asyncio
import os
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import structlog

from adapters.replay.files import ForeignError, UnusableError, read
from adapters.replay.format import Recording
from adapters.replay.matching import Sketch, differences, essence, fingerprint
from adapters.replay.playback import unusable
from normalizers.errors import GatewayError
from normalizers.request.kinds import Request

_FILES_AT_ONCE = 64
_MOST_NAMED = 3
_REST = 10
"""A folder is left alone for this many times as long as listing it took."""

Stamp = tuple[int, int]


@dataclass(slots=True, eq=False)
class _Entry:
    path: str
    stamp: Stamp
    key: bytes = b""
    """Empty if the file's request is not known."""
    sketch: Sketch | None = None
    models: tuple[str, ...] = ()
    """The client's name for it comes first."""
    stream: bool = False
    time: str = ""
    abandoned: bool = False
    problem: str = ""


class Library:
    def __init__(self, path: str) -> None:
        self._path = path
        self._entries: dict[str, _Entry] = {}
        self._by_key: dict[bytes, list[_Entry]] = {}
        self._turns: Counter[_Entry] = Counter()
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
            kept, fresh = await asyncio.to_thread(self._survey)
            rest = (time.monotonic() - began) * _REST if len(kept) + len(fresh) > 1000 else 0
            if fresh or len(kept) != len(self._entries):
                loaded: list[_Entry] = []
                for at in range(0, len(fresh), _FILES_AT_ONCE):  # In steps, so that weir can stop meanwhile.
                    loaded += await asyncio.to_thread(list, map(_load, fresh[at : at + _FILES_AT_ONCE]))
                self._entries, self._by_key = await asyncio.to_thread(_indexed, kept + loaded)
                if bad := [entry for entry in loaded if entry.problem]:
                    structlog.get_logger().warning("recordings unusable", count=len(bad), first=bad[0].path)
            self._due = time.monotonic() + rest

    async def find(self, request: Request, model: str) -> tuple[str, Recording]:
        """The file's name, and what it holds. `model` is the target's name for the request's model."""
        body = essence(request)
        key = fingerprint(body)
        if not (entries := self._fitting(key, request, model)) or entries[0].problem:
            await self.refresh()
            entries = self._fitting(key, request, model)
        if not entries:
            raise await asyncio.to_thread(self._not_found, request, model)
        entry = entries[self._turns[entries[0]] % len(entries)]
        self._turns[entries[0]] += 1
        try:
            return self._name(entry), await asyncio.to_thread(read, Path(entry.path))
        except UnusableError as error:
            raise unusable(self._name(entry), str(error)) from None

    def _fitting(self, key: bytes, request: Request, model: str) -> list[_Entry]:
        """Those that fit best, oldest first."""
        asked, stream = request.model, request.body.get("stream") is True

        def faults(entry: _Entry) -> tuple[bool, ...]:
            return bool(entry.problem), entry.abandoned, entry.models[0] != asked, entry.stream != stream

        entries = [entry for entry in self._by_key.get(key, ()) if asked in entry.models or model in entry.models]
        fewest = min(map(faults, entries), default=())
        return [entry for entry in entries if faults(entry) == fewest]

    def _survey(self) -> tuple[list[_Entry], list[_Entry]]:
        """The entries that still hold, and empty ones for the other files."""
        kept, fresh = [], []
        for path in _files(self._path):
            try:
                status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call.
                stamp = (status.st_mtime_ns, status.st_size)
            except OSError:
                stamp = (0, 0)
            if (known := self._entries.get(path)) and known.stamp == stamp:
                kept.append(known)
            else:
                fresh.append(_Entry(path, stamp))
        return kept, fresh

    def _name(self, entry: _Entry) -> str:
        """Where the recordings lie is not the client's business."""
        return Path(entry.path).name if entry.path == self._path else os.path.relpath(entry.path, self._path)

    def _not_found(self, request: Request, model: str) -> GatewayError:
        body, entries = essence(request), list(self._entries.values())
        sketch, names = Sketch(body), {request.model, model}

        def nearness(entry: _Entry) -> tuple[float, bool]:
            return sketch.likeness(entry.sketch) if entry.sketch else -1, not names.isdisjoint(entry.models)

        words = ["No recording matches this request."]
        if (nearest := max(entries, key=nearness, default=None)) and nearest.sketch:
            try:
                recorded = read(Path(nearest.path)).asked
            except UnusableError as error:
                recorded = error.request or request
            models = [{"model": request.model}, {"model": recorded.model}] if not nearness(nearest)[1] else [{}, {}]
            found = islice(differences(models[0] | body, models[1] | essence(recorded)), _MOST_NAMED)
            words.append(f"The nearest is {self._name(nearest)}: {'; '.join(found) or 'it has just changed'}.")
        elif not os.path.exists(self._path):  # noqa: PTH110 - this one never raises.
            words.append("The backend's `path` does not exist.")
        elif not any(entry.problem for entry in entries):
            words.append("The backend's `path` holds no recordings.")
        bad = [entry for entry in entries if entry.problem and (not entry.key or entry is nearest)]
        words += [f"{self._name(entry)} {entry.problem}." for entry in bad[:_MOST_NAMED]]
        words += [f"{len(bad) - _MOST_NAMED} more cannot be used."] * (len(bad) > _MOST_NAMED)
        return GatewayError(502, " ".join(words), code="recording_not_found", cause="has no recording of the request")


def _files(root: str) -> list[str]:
    if os.path.isfile(root):  # noqa: PTH113 - this one never raises.
        return [root]
    paths: list[str] = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        named = (f"{folder}{os.sep}{name}" for name in names if name.lower().endswith(".json") and name[0] != ".")
        paths += filter(os.path.isfile, named)
    return paths


def _load(entry: _Entry) -> _Entry:
    request: Request | None
    try:
        recording = read(Path(entry.path))
        request, last = recording.asked, recording.attempts[-1]
        entry.models, entry.time, entry.abandoned = (last.model,), recording.time, last.outcome == "abandoned"
    except ForeignError as error:
        request, entry.models = None, tuple(error.models)
    except UnusableError as error:
        request, entry.problem = error.request, str(error)
    if request:
        body = essence(request)
        entry.key, entry.sketch = fingerprint(body), Sketch(body)
        entry.models, entry.stream = (request.model, *entry.models), request.body.get("stream") is True
    return entry


def _indexed(entries: list[_Entry]) -> tuple[dict[str, _Entry], dict[bytes, list[_Entry]]]:
    entries.sort(key=lambda entry: (entry.time, entry.path))
    by_key = defaultdict(list)
    for entry in entries:
        by_key[entry.key].append(entry)
    return {entry.path: entry for entry in entries}, by_key
