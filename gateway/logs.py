"""One line an event: JSON when it is piped, and readable on a terminal."""

import logging
import os
from typing import Any, TextIO

import structlog

from normalizers.codec import dumps


class _Bridge(logging.Handler):
    """Libraries' own warnings. Their tracebacks can quote a request, so only the exception's class is kept."""

    def emit(self, record: logging.LogRecord) -> None:
        kind = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
        structlog.get_logger().warning(record.getMessage().partition("\n")[0][:200], logger=record.name, exception=kind)


def configure(out: TextIO) -> None:
    factory: Any
    processors: list[Any] = [structlog.processors.add_log_level]
    if out.isatty():
        factory = structlog.PrintLoggerFactory(out)
        renderer = structlog.dev.ConsoleRenderer(
            pad_event_to=0,
            colors="NO_COLOR" not in os.environ,
            repr_native_str=True,  # A client's text cannot reach the terminal as control codes.
            sort_keys=False,
            exception_formatter=structlog.dev.plain_traceback,
        )
        processors += [structlog.processors.TimeStamper("%H:%M:%S", utc=False), renderer]
    else:
        factory = structlog.BytesLoggerFactory(out.buffer)
        processors += [
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.format_exc_info,
            lambda _logger, _method, event: dumps(event),
        ]
    structlog.configure(
        processors,
        structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=factory,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Bridge()], level=logging.WARNING)
