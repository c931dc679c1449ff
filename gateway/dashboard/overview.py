"""The gateway and its backends over one span of time."""

import time
from collections import ChainMap
from typing import NamedTuple

from gateway.dashboard.health import ReplicaView, health_by_backend, replica_views
from gateway.history.timeline import SPANS, Step, Tally, total
from gateway.service import Service
from normalizers.codec import Json


class WorkerView(NamedTuple):
    """What one worker has seen."""

    open_requests: int
    steps: list[Step]
    replicas: list[ReplicaView]
    last_faults: dict[str, str]


async def _view(service: Service, span: str, now: float) -> WorkerView:
    journal = service.telemetry.journal
    steps = journal.timeline.steps(span, now)
    return WorkerView(service.telemetry.open_requests, steps, replica_views(service), journal.last_faults)


async def overview(service: Service, span: str) -> Json:
    now = time.monotonic()
    views = await service.ask_workers(_view, span, now)
    steps = [total(same_time) for same_time in zip(*(view.steps for view in views), strict=True)]
    sums = total(steps)
    last_faults = ChainMap(*(view.last_faults for view in views))
    backends = health_by_backend(replica for view in views for replica in view.replicas)
    return {
        "step": SPANS[span],
        "last_step_at": round(time.time() - now % SPANS[span], 1),
        "open_requests": sum(view.open_requests for view in views),
        "store_up": service.store_up,
        "total": sums[None].describe(),
        "steps": [step[None].describe() for step in steps],
        "backends": [
            health
            | _traffic(name, sums[name], steps)
            | {"models": _models(service, name), "engine": _engine(service, name), "last_fault": last_faults.get(name)}
            for name, health in backends.items()
        ],
        "repairs": [
            {"name": name, "mode": mode, "backend": backend, "model": model, "count": count}
            for backend, tally in sums.tallies.items()
            for (name, mode, model), count in tally.repairs.items()
        ],
    }


def _models(service: Service, backend: str) -> list[str]:
    models = service.snapshot.config.models.items()
    return [name for name, model in models if any(target.backend == backend for target in model.targets)]


def _traffic(name: str, tally: Tally, steps: list[Step]) -> Json:
    sums = [step[name].sums for step in steps]
    return {
        "total": tally.describe(),
        "faults": tally.faults,
        "steps": [{"count": each.get("count", 0), "failed": each.get("failed", 0)} for each in sums],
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
