"""The gateway and its backends over one span of time."""

import time
from typing import NamedTuple

from gateway.dashboard.health import ReplicaView, health_by_backend, replica_views
from gateway.history.sums import quantile
from gateway.history.timeline import SPANS
from gateway.history.traffic import AttemptSums, RequestSums, TrafficStep, total
from gateway.service import Service
from normalizers.codec import Json


class WorkerView(NamedTuple):
    """What one worker has seen."""

    open_requests: int
    steps: list[TrafficStep]
    replicas: list[ReplicaView]


async def _view(service: Service, span: str, now: float) -> WorkerView:
    steps = service.telemetry.journal.traffic.steps(span, now)
    return WorkerView(service.telemetry.open_requests, steps, replica_views(service))


async def overview(service: Service, span: str) -> Json:
    now = time.monotonic()
    views = await service.ask_workers(_view, span, now)
    steps = [total(same_time) for same_time in zip(*(view.steps for view in views), strict=True)]
    whole_span = total(steps)
    backends = health_by_backend(replica for view in views for replica in view.replicas)
    for name, backend in backends.items():
        backend.update(_attempts(name, whole_span, steps))
        backend["models"] = _models(service, name)
        backend["engine"] = _engine(service, name)
    return {
        "step": SPANS[span],
        "last_step_at": round(time.time() - now % SPANS[span], 1),
        "open_requests": sum(view.open_requests for view in views),
        "store_up": service.store_up,
        "total": _requests(whole_span.requests),
        "steps": [_requests(step.requests) for step in steps],
        "backends": list(backends.values()),
        "repairs": [place._asdict() | {"count": count} for place, count in whole_span.repairs.items()],
    }


def _requests(sums: RequestSums) -> Json:
    usage = {"prompt_tokens": sums.prompt_tokens, "completion_tokens": sums.completion_tokens, "cost": sums.cost}
    return {**sums.outcomes, **usage, **_latencies(sums)}


def _attempts(backend: str, whole_span: TrafficStep, steps: list[TrafficStep]) -> Json:
    sums = whole_span.backends[backend]
    replies = {
        "answered": sums.answered,
        "repaired": sums.mended["on"],
        "observed": sums.mended["observe"],
        "streamed_tokens": sums.streamed_tokens,
        "streamed_seconds": sums.streamed_seconds,
    }
    return {
        "total": _failures(sums) | replies | _latencies(sums),
        "steps": [_failures(step.backends[backend]) for step in steps],
        "faults": sums.faults,
        "last_fault": whole_span.last_faults.get(backend),
    }


def _failures(sums: AttemptSums) -> Json:
    return {"count": sums.count, "failed": sum(sums.faults.values())}


def _latencies(sums: RequestSums | AttemptSums) -> Json:
    return {
        "p50": quantile(sums.latency, 0.5),
        "p95": quantile(sums.latency, 0.95),
        "first_p50": quantile(sums.first_content, 0.5),
    }


def _models(service: Service, backend: str) -> list[str]:
    models = service.snapshot.config.models.items()
    return [name for name, model in models if any(target.backend == backend for target in model.targets)]


def _engine(service: Service, name: str) -> Json | None:
    """What the backend's own processes report. Every worker hears the same."""
    loads = [each.load for each in service.backends if each.name == name and each.load]
    if not loads:
        return None
    return {
        "running": sum(load.running for load in loads),
        "waiting": sum(load.waiting for load in loads),
        "kv_usage": max(load.kv_usage for load in loads),
    }
