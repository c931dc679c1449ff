"""One line an event: JSON when it is piped, and readable on a terminal."""

import logging
import os
from contextlib import suppress
from typing import Any, TextIO

import structlog

from normalizers.codec import dumps

_QUIET = 10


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
    """A line that cannot be written, to a closed pipe or a full disk, is lost. The request that it tells of is not."""

    def __init__(self, out: TextIO) -> None:
        self._out = out.buffer

    def info(self, line: str | bytes) -> None:
        with suppress(OSError, ValueError):
            self._out.write((line.encode(errors="backslashreplace") if isinstance(line, str) else line) + b"\n")
            self._out.flush()

    warning = error = exception = info


def configure(out: TextIO) -> None:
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
    structlog.configure(
        processors,
        structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Lines(out),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Bridge()], level=logging.WARNING)
