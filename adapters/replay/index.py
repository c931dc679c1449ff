"""What stays in memory of each file: enough to find it by its request. Everything here blocks."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from adapters.replay.files import ForeignError, UnusableError, read
from adapters.replay.format import Attempt, Recording
from adapters.replay.matching import RequestDigest, essence, fingerprint, relayed_essence
from normalizers.codec import Json
from normalizers.request.kinds import Request


@dataclass(slots=True, eq=False)
class Entry:
    """What the index keeps of one file."""

    path: str
    stamp: tuple[int, int]
    key: bytes = b""
    """Empty if the file's request is not known."""
    sketch: RequestDigest | None = None
    models: tuple[str, ...] = ()
    """The client's name for it comes first."""
    stream: bool = False
    time: str = ""
    makeshift: bool = False
    """It is played only if there is no other."""
    api: str = ""
    original: bytes = b""
    """The key of the request as it was relayed."""
    problem: str = ""


def survey(root: str, known: dict[str, Entry]) -> tuple[list[Entry], list[Entry]]:
    """The entries that still hold, and empty ones for the other files."""
    kept, fresh = [], []
    for path in _files(root):
        stamp = _stamp(path)
        if (entry := known.get(path)) and entry.stamp == stamp:
            kept.append(entry)
        else:
            fresh.append(Entry(path, stamp))
    return kept, fresh


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call.
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


def read_if_unchanged(entry: Entry) -> Recording | None:
    """None if the file was deleted, renamed or written again since it was indexed."""
    return read(Path(entry.path)) if entry.stamp == _stamp(entry.path) else None


def _files(root: str) -> list[str]:
    if os.path.isfile(root):  # noqa: PTH113 - this one never raises.
        return [root]
    paths: list[str] = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        named = (f"{folder}{os.sep}{name}" for name in names if name.lower().endswith(".json") and name[0] != ".")
        paths += filter(os.path.isfile, named)
    return paths


def load(entry: Entry) -> Entry:
    request: Request | None
    try:
        recording = read(Path(entry.path))
        request, last = recording.asked, recording.attempts[-1]
        entry.models, entry.time, entry.api = (last.model,), recording.time, last.api
        entry.makeshift = last.outcome == "abandoned" or last.only_counts
        original = original_of(last)
        entry.original = fingerprint(original) if original else b""
    except ForeignError as error:
        request, entry.models = None, tuple(error.models)
    except UnusableError as error:
        request, entry.problem = error.request, str(error)
    if request:
        body = essence(request)
        entry.key, entry.sketch = fingerprint(body), RequestDigest(body)
        entry.models, entry.stream = (request.model, *entry.models), request.body.get("stream") is True
    return entry


def indexed(entries: list[Entry]) -> tuple[dict[str, Entry], dict[bytes, list[Entry]]]:
    entries.sort(key=lambda entry: (entry.time, entry.path))
    by_key = defaultdict(list)
    for entry in entries:
        by_key[entry.key].append(entry)
    return {entry.path: entry for entry in entries}, by_key


def original_of(attempt: Attempt) -> Json | None:
    return relayed_essence(attempt.relayed, attempt.exchanges[0].sent) if attempt.relayed else None
