"""The instruments as Prometheus reads them, under the names that an OpenTelemetry collector would give them."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from gateway.telemetry.instruments import AnyInstrument, Histogram, Observable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SUFFIXES = {"s": "_seconds", "By": "_bytes"}


@dataclass
class _Snapshot:
    """The instruments' values, in the form that Prometheus's client writes out."""

    instruments: Sequence[AnyInstrument]

    def collect(self) -> Iterable[Metric]:
        return map(_family, self.instruments)


async def page(instruments: Sequence[AnyInstrument]) -> bytes:
    """With many models it is long, so streams go on while it is written."""
    return await asyncio.to_thread(generate_latest, _Snapshot(instruments))


def _family(instrument: AnyInstrument) -> Metric:
    name = instrument.name.replace(".", "_") + _SUFFIXES.get(instrument.unit, "")
    names = [label.replace(".", "_") for label in instrument.labels]
    if isinstance(instrument, Histogram):
        histogram = HistogramMetricFamily(name, instrument.description, labels=names)
        bounds = [*map(floatToGoString, instrument.bounds), "+Inf"]
        for labels, (*counts, total) in instrument.rows.copy().items():
            histogram.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        return histogram
    kind = (
        GaugeMetricFamily if isinstance(instrument, Observable) and not instrument.only_grows else CounterMetricFamily
    )
    family = kind(name, instrument.description, labels=names)
    for labels, value in instrument.read():
        family.add_metric(labels, value)
    return family
