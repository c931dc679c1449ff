"""One line an event: JSON when it is piped, and readable on a terminal."""

import atexit
import logging
import os
import select
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, TextIO

import structlog

from normalizers.codec import dumps

_QUIET = 10
_BATCH = 0.1
_LAST_CHANCE = 2
_MOST_WAITING = 10_000


class _Bridge(logging.Handler):
    """Libraries' own warnings. Their tracebacks can quote a request, so only the exception's class is kept."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        """A full queue of spans warns for each one, so a line of code is heard only now and then."""
        if record.created < self._quiet_until.get(place := (record.pathname, record.lineno), 0):
            return
        self._quiet_until[place] = record.created + _QUIET
        kind = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
        structlog.get_logger().warning(record.getMessage().partition("\n")[0][:200], logger=record.name, exception=kind)


class _Lines:
    """A thread writes them in batches. A line that a full disk or a stalled pipe cannot take is lost; no request is."""

    def __init__(self, out: TextIO, shared: bool) -> None:
        self._file = out.fileno()
        self._most_at_once = select.PIPE_BUF if shared else sys.maxsize
        """A longer write to a pipe can have another process's in its middle."""
        self._waiting: deque[bytes] = deque(maxlen=_MOST_WAITING)
        self._wanted, self._writing = threading.Event(), threading.Lock()
        threading.Thread(target=self._run, name="log", daemon=True).start()
        atexit.register(self._close)

    def info(self, line: str | bytes) -> None:
        self._waiting.append(line.encode(errors="backslashreplace") if isinstance(line, str) else line)
        if not self._wanted.is_set():
            self._wanted.set()

    warning = error = exception = info

    def _run(self) -> None:
        while self._wanted.wait():
            with self._writing:
                self._wanted.clear()
                data = b"".join([self._waiting.popleft() + b"\n" for _ in range(len(self._waiting))])
                with suppress(OSError):
                    self._write(data)
            time.sleep(_BATCH)

    def _write(self, lines: bytes) -> None:
        start = 0
        while start < len(lines):
            end = lines.rfind(b"\n", start, min(start + self._most_at_once, len(lines)))
            if end < 0:  # One line is longer than that.
                end = lines.index(b"\n", start)
            start += os.write(self._file, lines[start : end + 1])

    def _close(self) -> None:
        deadline = time.monotonic() + _LAST_CHANCE
        while (self._waiting or self._writing.locked()) and time.monotonic() < deadline:
            time.sleep(0.002)


def configure(out: TextIO, shared: bool = False) -> None:
    """`shared` says that other processes write to `out` too."""
    processors: list[Any] = [structlog.processors.add_log_level]
    if out.isatty():
        renderer = structlog.dev.ConsoleRenderer(
            pad_event_to=0,
            colors="NO_COLOR" not in os.environ,
            repr_native_str=True,  # A client's text cannot reach the terminal as control codes.
            sort_keys=False,
            exception_formatter=structlog.dev.plain_traceback,
        )
        processors += [structlog.processors.TimeStamper("%H:%M:%S", utc=False), renderer]
    else:
        processors += [
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.format_exc_info,
            lambda _logger, _method, event: dumps(event),
        ]
    lines = _Lines(out, shared)
    structlog.configure(
        processors,
        structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: lines,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Bridge()], level=logging.WARNING)
