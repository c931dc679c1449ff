"""OpenTelemetry's SDK, set up by its standard variables. It exports from threads of its own, through bounded queues."""

import asyncio
import threading
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from gateway.config.source import ConfigError
from gateway.telemetry.instruments import AnyInstrument, Counter, Histogram, Labels, Observable
from gateway.telemetry.spans import Tracer
from gateway.telemetry.variables import OTLP_GRPC, exporter_names, setting

_FLUSH = 3
"""Seconds that a collector may delay the exit."""


def _resource(release: str, worker: int) -> Resource:
    given = Resource.create()
    resource = Resource({"service.version": release}).merge(given)
    if str(given.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "weir"}))
    if worker:  # Each counts by itself, so its series must be its own.
        instance = given.attributes.get("service.instance.id") or uuid.uuid4()
        resource = resource.merge(Resource({"service.instance.id": f"{instance}-{worker}"}))
    return resource


def _exporters(signal: str) -> list[Any]:
    exporters = []
    for name in exporter_names(signal):
        if not (found := entry_points(group=f"opentelemetry_{signal}_exporter", name=name)):
            hint = " The extra `grpc` has it." if name == OTLP_GRPC else ""
            raise ConfigError(f"OTEL_{signal.upper()}_EXPORTER: the exporter {name!r} is not installed.{hint}")
        exporters.append(found[name].load()())
    return exporters


class Export:
    """The providers of traces and metrics, with their exporters."""

    def __init__(self, instruments: Sequence[AnyInstrument], worker: int) -> None:
        self.tracer: Tracer | None = None
        self._providers: list[TracerProvider | MeterProvider] = []
        release = version("weir-gateway")
        resource = _resource(release, worker)
        self._export_traces(resource, release)
        self._export_metrics(resource, release, instruments)

    def _export_traces(self, resource: Resource, release: str) -> None:
        if exporters := _exporters("traces"):
            self._providers.append(provider := TracerProvider(resource=resource, shutdown_on_exit=False))
            for exporter in exporters:
                provider.add_span_processor(BatchSpanProcessor(exporter))
            content = setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower()
            self.tracer = Tracer(
                provider.get_tracer("weir", release), content in ("true", "span_only", "span_and_event")
            )

    def _export_metrics(self, resource: Resource, release: str, instruments: Sequence[AnyInstrument]) -> None:
        if readers := [PeriodicExportingMetricReader(exporter) for exporter in _exporters("metrics")]:
            self._providers.append(provider := MeterProvider(readers, resource, shutdown_on_exit=False))
            for instrument in instruments:
                _register(provider.get_meter("weir", release), instrument)

    async def close(self) -> None:
        """In threads that the exit does not wait for: an exporter retries a dead collector for long."""
        threads = [threading.Thread(target=provider.shutdown, daemon=True) for provider in self._providers]
        for thread in threads:
            thread.start()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH):
                while any(thread.is_alive() for thread in threads):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)


def _attributes(instrument: AnyInstrument, labels: Labels) -> dict[str, str | int]:
    named = {name: value for name, value in zip(instrument.labels, labels, strict=True) if value}
    return {name: int(value) if name.endswith("status_code") else value for name, value in named.items()}


def _observe(instrument: Counter | Observable, _: CallbackOptions) -> Iterable[Observation]:
    return [Observation(value, _attributes(instrument, labels)) for labels, value in instrument.read()]


def _register(meter: Meter, instrument: AnyInstrument) -> None:
    name, unit, description = instrument.name, instrument.unit, instrument.description
    if isinstance(instrument, Histogram):
        twin = meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=instrument.bounds)
        instrument.mirror = lambda labels, value: twin.record(value, _attributes(instrument, labels))
    elif isinstance(instrument, Counter) or instrument.only_grows:
        meter.create_observable_counter(name, [partial(_observe, instrument)], unit, description)
    else:
        meter.create_observable_gauge(name, [partial(_observe, instrument)], unit, description)
