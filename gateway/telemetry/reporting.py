"""Hands each request's record to the log, the metrics, the traces, the dashboard and the recorder."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import structlog

from gateway.config.schema import Config
from gateway.config.source import ConfigError
from gateway.history.captures import Replayable, is_small_enough_to_replay
from gateway.history.journal import Journal
from gateway.record import Record
from gateway.recording.recorder import Recorder
from gateway.telemetry.context import passed_on
from gateway.telemetry.instruments import AnyInstrument
from gateway.telemetry.log_line import log_fields
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.state_metrics import Subject, state_metrics

if TYPE_CHECKING:
    from gateway.telemetry.export import Export

_BEAT = 0.25


def _export(instruments: Sequence[AnyInstrument], worker: int) -> "Export | None":
    if not any(name.startswith("OTEL_") for name in os.environ):
        return None
    from gateway.telemetry.variables import SIGNALS, exporter_names

    if not any(map(exporter_names, SIGNALS)):
        return None
    try:
        from gateway.telemetry.export import Export  # The SDK is large, and reads some variables as it loads.

        return Export(instruments, worker)
    except (ValueError, OSError) as error:
        raise ConfigError(f"An OTEL_ variable has a value that OpenTelemetry refuses: {error}") from None


def _replayable(record: Record) -> Replayable | None:
    """What the dashboard makes a download from."""
    from gateway.recording.pending import PendingRecording, worth_recording  # Most gateways never need it.

    capture = record.capture
    if capture and capture.request and worth_recording(record) and is_small_enough_to_replay(record, capture):
        return PendingRecording(record, capture.request, record.secrets())
    return None


class Telemetry:
    """All that hears of a request's beginning and its end."""

    def __init__(self, config: Config, subject: Subject) -> None:
        self.open_requests, self._worker = 0, subject.worker
        self.metrics = Metrics(state_metrics(subject, lambda: self.open_requests))
        self.journal, self.recorder = Journal(), Recorder(config.recording)
        self._log, self._loop = structlog.get_logger().bind(), asyncio.get_running_loop()
        self._export: Export | None = None

    def export(self) -> None:
        """To wherever the `OTEL_` variables say. Only a server does, and no other command."""
        self._export = _export(self.metrics.instruments, self._worker)

    def load(self, config: Config) -> None:
        self.journal.captures = config.admin.capture
        self.metrics.expect(config)

    def began(self, record: Record, method: str, headers: Mapping[str, str], cancel: Callable[[], None]) -> None:
        self.open_requests += 1
        self.journal.begin(record, cancel)
        tracer = self._export and self._export.tracer
        record.trace = tracer.begin(record, method, headers) if tracer else passed_on(headers)

    def ended(self, record: Record) -> None:
        """The report waits for the reply to go out. Those that wait together are much cheaper to make."""
        self.open_requests -= 1
        record.ended = time.monotonic()
        self._loop.call_soon(self._report, record)

    def _report(self, record: Record) -> None:
        self._log.info("request", **log_fields(record))
        self.metrics.add(record)
        record.trace.end(record)
        self.journal.add(record, _replayable(record) if self.journal.captures else None)
        if record.capture:
            self.recorder.add(record)
        record.let_go()

    async def run(self) -> None:
        """Until it is cancelled. Then it sends and writes what is left."""
        try:
            while True:
                due = time.monotonic() + _BEAT
                await asyncio.sleep(_BEAT)
                self.metrics.loop_lag.record((), max(time.monotonic() - due, 0))
        finally:
            await asyncio.gather(self.recorder.close(), *([self._export.close()] if self._export else []))
