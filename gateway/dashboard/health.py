"""How each replica of a backend stands. Every worker has a view of its own, and the worst is shown."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gateway.backends.backend import Backend
from gateway.service import Service
from normalizers.codec import Json

SILENT_AFTER = 10
"""Seconds of silence after which a server seems stalled, where weir does not examine it and so has no verdict."""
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
    silent_for: float
    """Seconds for which this worker's requests have waited with no sign of life."""
    heard_ago: float
    """Seconds since this worker had a sign of life."""


def replica_views(service: Service) -> list[ReplicaView]:
    return [_view(backend) for backend in service.backends]


def _view(backend: Backend) -> ReplicaView:
    name, settings, _, model = backend.identity
    status = backend.status()
    return ReplicaView(
        backend=name,
        type=settings.type,
        replica=backend.address or model,
        state=status.state,
        reason=status.reason,
        active=backend.queue.inside,
        queued=backend.queue.waiting,
        waiting=status.waiting,
        longest_wait=status.longest_wait,
        silent_for=backend.stall_watch.silent_for,
        heard_ago=backend.stall_watch.heard_ago,
    )


def health_by_backend(views: Iterable[ReplicaView]) -> dict[str, Json]:
    by_replica: dict[tuple[str, str], list[ReplicaView]] = defaultdict(list)
    for view in views:
        by_replica[view.backend, view.replica].append(view)
    by_backend: dict[str, list[ReplicaView]] = defaultdict(list)
    for (name, _), same_replica in by_replica.items():
        by_backend[name].append(_across_workers(same_replica))
    return {name: _describe_backend(replicas) for name, replicas in by_backend.items()}


def _across_workers(views: list[ReplicaView]) -> ReplicaView:
    """A server that answers any worker is not silent."""
    view = _combined(views)
    silence = min(max(each.silent_for for each in views), min(each.heard_ago for each in views))
    if view.state in ("healthy", "busy") and silence >= SILENT_AFTER:
        return view._replace(state="silent", reason=f"has sent nothing for {silence:.0f} s")
    return view


def _combined(views: list[ReplicaView]) -> ReplicaView:
    """The worst of them, with the requests of all."""
    worst = min(views, key=lambda view: _STATES.index(view.state))
    return worst._replace(
        active=sum(view.active for view in views),
        queued=sum(view.queued for view in views),
        waiting=sum(view.waiting for view in views),
        longest_wait=max(view.longest_wait for view in views),
    )


def _describe_backend(replicas: list[ReplicaView]) -> Json:
    whole = _combined(replicas)
    named = [{"replica": each.replica} | _describe_state(each) for each in replicas if each.replica]
    return {"name": whole.backend, "type": whole.type, "replicas": named} | _describe_state(whole)


def _describe_state(view: ReplicaView) -> Json:
    shown = ("state", "reason", "active", "queued", "waiting", "longest_wait")
    return {field: getattr(view, field) for field in shown}
