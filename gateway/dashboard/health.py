"""How each replica of a backend stands. Every worker has a view of its own, and the worst is shown."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gateway.backends.backend import Backend
from gateway.service import Service
from normalizers.codec import Json

SILENT_AFTER = 10
"""Seconds after which a backend that nobody examines, and that has answered nothing, seems stalled."""
_STATES = ("stalled", "out_of_turn", "silent", "busy", "healthy")
"""Worst first."""


class ReplicaView(NamedTuple):
    """One server, or one process of a backend that runs models, as one worker sees it."""

    backend: str
    type: str
    replica: str
    """Its address or its model, where a backend has several."""
    state: str
    reason: str
    active: int
    queued: int
    waiting: int
    longest_wait: float
    answered_ago: float
    """Seconds since it last said anything. It is 0 where weir's own watch would notice a stall."""


def replica_views(service: Service) -> list[ReplicaView]:
    last_answers = service.telemetry.journal.last_answers
    return [_view(backend, last_answers.get(backend.name, -math.inf)) for backend in service.backends]


def _view(backend: Backend, last_answer: float) -> ReplicaView:
    name, settings, _, model = backend.identity
    status = backend.status()
    is_streaming = len(backend.stall_watch.open) > status.waiting
    return ReplicaView(
        name,
        settings.type,
        backend.address or model,
        status.state,
        status.reason,
        backend.queue.inside,
        backend.queue.waiting,
        status.waiting,
        status.longest_wait,
        0 if backend.has_alternative or is_streaming else time.monotonic() - last_answer,
    )


def health_by_backend(views: Iterable[ReplicaView]) -> dict[str, Json]:
    grouped: dict[str, dict[str, list[ReplicaView]]] = defaultdict(lambda: defaultdict(list))
    for view in views:
        grouped[view.backend][view.replica].append(view)
    return {name: _backend([_merged(same) for same in replicas.values()]) for name, replicas in grouped.items()}


def _merged(views: list[ReplicaView]) -> ReplicaView:
    """All workers' views of one replica."""
    worst = min(views, key=_rank)._replace(
        active=sum(view.active for view in views),
        queued=sum(view.queued for view in views),
        waiting=sum(view.waiting for view in views),
        longest_wait=max(view.longest_wait for view in views),
    )
    silence = min(worst.longest_wait, *(view.answered_ago for view in views))
    if worst.state in ("healthy", "busy") and silence >= SILENT_AFTER:
        return worst._replace(state="silent", reason=f"has answered nothing for {silence:.0f} s")
    return worst


def _backend(replicas: list[ReplicaView]) -> Json:
    worst = min(replicas, key=_rank)
    return {
        "name": worst.backend,
        "type": worst.type,
        "state": worst.state,
        "reason": worst.reason,
        "active": sum(each.active for each in replicas),
        "queued": sum(each.queued for each in replicas),
        "waiting": sum(each.waiting for each in replicas),
        "longest_wait": max(each.longest_wait for each in replicas),
        "replicas": [_replica(each) for each in replicas if each.replica],
    }


def _replica(view: ReplicaView) -> Json:
    shown = ("replica", "state", "reason", "active", "queued", "waiting", "longest_wait")
    return {field: getattr(view, field) for field in shown}


def _rank(view: ReplicaView) -> int:
    return _STATES.index(view.state)
