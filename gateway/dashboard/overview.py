"""The gateway and its backends over one span of time."""

import time
from collections import ChainMap, defaultdict
from typing import NamedTuple

from gateway.backends.backend import Backend
from gateway.history.timeline import SPANS, Step, Tally, total
from gateway.service import Service
from normalizers.codec import Json

_STATES = ("down", "starting", "breaker_open", "unhealthy", "healthy")
"""Worst first."""


class BackendState(NamedTuple):
    """One process or replica of a backend, as one worker sees it."""

    name: str
    type: str
    state: str
    active: int
    queued: int


class WorkerView(NamedTuple):
    """What one worker has seen."""

    open_requests: int
    steps: list[Step]
    backends: list[BackendState]
    last_faults: dict[str, str]


async def _view(service: Service, span: str, now: float) -> WorkerView:
    journal, backends = service.telemetry.journal, list(map(_describe, service.backends))
    return WorkerView(service.telemetry.open_requests, journal.timeline.steps(span, now), backends, journal.last_faults)


async def overview(service: Service, span: str) -> Json:
    now = time.monotonic()
    views = await service.ask_workers(_view, span, now)
    steps = [total(same_time) for same_time in zip(*(view.steps for view in views), strict=True)]
    sums = total(steps)
    last_faults = ChainMap(*(view.last_faults for view in views))
    states: dict[str, list[BackendState]] = defaultdict(list)
    for view in views:
        for backend in view.backends:
            states[backend.name].append(backend)
    return {
        "step": SPANS[span],
        "last_step_at": round(time.time() - now % SPANS[span], 1),
        "open_requests": sum(view.open_requests for view in views),
        "store_up": service.store_up,
        "total": sums[None].describe(),
        "steps": [_of(step, None).describe() for step in steps],
        "backends": [
            _health(each)
            | _traffic(name, sums[name], steps)
            | {"models": _models(service, name), "engine": _engine(service, name), "last_fault": last_faults.get(name)}
            for name, each in states.items()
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


def _health(states: list[BackendState]) -> Json:
    return {
        "name": states[0].name,
        "type": states[0].type,
        "state": min((each.state for each in states), key=_STATES.index),
        "active": sum(each.active for each in states),
        "queued": sum(each.queued for each in states),
    }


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


def _describe(backend: Backend) -> BackendState:
    name, settings, *_ = backend.identity
    return BackendState(name, settings.type, _state(backend), backend.queue.inside, backend.queue.waiting)


def _state(backend: Backend) -> str:
    if not backend.adapter.up:
        return "down" if backend.fatal_error else "starting"
    return "breaker_open" if backend.breaker.open else "healthy" if backend.healthy else "unhealthy"
