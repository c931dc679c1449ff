"""The gateway and its backends over one span of time."""

import time
from collections import defaultdict

from gateway.backends.backend import Backend
from gateway.history.timeline import SPANS, Step, Tally, total
from gateway.service import Service
from normalizers.codec import Json

_STATES = ("down", "starting", "breaker_open", "unhealthy", "healthy")
"""Worst first."""


def overview(service: Service, span: str) -> Json:
    now, journal = time.monotonic(), service.telemetry.journal
    steps = journal.timeline.steps(span, now)
    sums = total(steps)
    processes: dict[str, list[Backend]] = defaultdict(list)
    for backend in service.backends:
        processes[backend.name].append(backend)
    return {
        "step": SPANS[span],
        "last_step_at": round(time.time() - now % SPANS[span], 1),
        "open_requests": service.telemetry.open_requests,
        "store_up": service.store_up,
        "total": sums[None].describe(),
        "steps": [_of(step, None).describe() for step in steps],
        "backends": [
            _health(each)
            | _traffic(name, sums[name], steps)
            | {"models": _models(service, name), "last_fault": journal.last_faults.get(name)}
            for name, each in processes.items()
        ],
        "repairs": [
            {"name": name, "mode": mode, "backend": backend, "model": model, "count": count}
            for backend, tally in sums.items()
            for (name, mode, model), count in tally.repairs.items()
        ],
    }


def _of(step: Step, name: str | None) -> Tally:
    return step.get(name) or Tally()


def _models(service: Service, backend: str) -> list[str]:
    models = service.snapshot.config.models.items()
    return [name for name, model in models if any(target.backend == backend for target in model.targets)]


def _traffic(name: str, tally: Tally, steps: list[Step]) -> Json:
    sums = [_of(step, name).sums for step in steps]
    return {
        "total": tally.describe(),
        "faults": tally.faults,
        "steps": [{"count": each.get("count", 0), "failed": each.get("failed", 0)} for each in sums],
    }


def _health(processes: list[Backend]) -> Json:
    """A backend that runs models is one process for each, all under its name."""
    name, settings, *_ = processes[0].identity
    loads = [each.load for each in processes if each.load]
    engine = {
        "running": sum(load.running for load in loads),
        "waiting": sum(load.waiting for load in loads),
        "kv_usage": max((load.kv_usage for load in loads), default=0),
    }
    return {
        "name": name,
        "type": settings.type,
        "state": min(map(_state, processes), key=_STATES.index),
        "active": sum(each.queue.inside for each in processes),
        "queued": sum(each.queue.waiting for each in processes),
        "engine": engine if loads else None,
    }


def _state(backend: Backend) -> str:
    if not backend.adapter.up:
        return "down" if backend.fatal_error else "starting"
    return "breaker_open" if backend.breaker.open else "healthy" if backend.healthy else "unhealthy"
