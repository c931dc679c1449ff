"""The metrics of state, which are read when somebody asks."""

import asyncio
import mmap
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol, get_args

from gateway.backends.backend import Backend, State
from gateway.memory import MemoryBudget
from gateway.telemetry.instruments import Labels, Observable, Points

Combine = Callable[[Iterable[float]], float]
_STATE_LABELS = ("weir.backend", "weir.replica", "weir.state")


class Subject(Protocol):
    """What these metrics read of the running service."""

    worker: int

    @property
    def backends(self) -> list[Backend]: ...

    @property
    def store_up(self) -> bool: ...

    @property
    def open_leases(self) -> int: ...

    @property
    def memory(self) -> MemoryBudget: ...


def _resident() -> Points:
    """Only Linux has the file."""
    status = Path("/proc/self/statm")
    return [((), int(status.read_text().split()[1]) * mmap.PAGESIZE)] if status.exists() else []


def process_metrics() -> list[Observable]:
    return [
        Observable("process.cpu", "s", "The gateway's CPU time.", (), lambda: [((), time.process_time())], True),
        Observable("process.resident_memory", "By", "The gateway's memory.", (), _resident),
    ]


def state_metrics(subject: Subject, open_requests: Callable[[], int]) -> list[Observable]:
    loop = asyncio.get_running_loop()

    def single(name: str, unit: str, description: str, read: Callable[[], float], across: Combine = sum) -> Observable:
        return Observable(name, unit, description, (), lambda: [((), read())], across=across)

    def each(
        name: str,
        description: str,
        read: Callable[[Backend], float | None],
        combine: Combine = sum,
        grows: bool = False,
        reported: bool = False,
    ) -> Observable:
        """A backend that runs models is one process for each, all under its name.

        A value that the server `reported` is the same in every worker, so theirs are not added up.
        """

        def points() -> Points:
            values: dict[Labels, list[float]] = defaultdict(list)
            for backend in subject.backends:
                if (value := read(backend)) is not None:
                    values[backend.name,].append(float(value))
            return [(labels, combine(found)) for labels, found in values.items()]

        return Observable(name, "", description, ("weir.backend",), points, grows, max if reported else combine)

    def states() -> Points:
        found: dict[Labels, float] = {}
        for backend in subject.backends:
            current = backend.status().state
            for state in get_args(State):
                labels = (backend.name, backend.address, state)
                found[labels] = max(found.get(labels, 0), float(state == current))
        return list(found.items())

    return [
        single("weir.open_requests", "{request}", "Clients' requests in progress.", open_requests),
        single("weir.open_leases", "{lease}", "This replica's holds on keys' limits.", lambda: subject.open_leases),
        single("weir.memory.held", "By", "What bodies and replies hold.", lambda: subject.memory.held),
        single("weir.memory.budget", "By", "What they may hold.", lambda: subject.memory.size),
        single("weir.tasks", "{task}", "The event loop's tasks.", lambda: len(asyncio.all_tasks(loop))),
        single("weir.store.up", "", "0 while Redis does not answer.", lambda: int(subject.store_up), min),
        *process_metrics(),
        each("weir.backend.up", "1 if it is healthy and its breaker is closed.", lambda one: one.healthy, min),
        each("weir.backend.breaker_open", "1 while it is spared.", lambda one: one.breaker.open, max),
        Observable("weir.backend.state", "", "1 for each replica's state.", _STATE_LABELS, states, across=max),
        each("weir.backend.unanswered_requests", "Those with no output yet.", lambda one: one.status().waiting),
        each("weir.backend.longest_wait_seconds", "Of those.", lambda one: one.status().longest_wait, max),
        each("weir.backend.active_requests", "Requests that it is answering.", lambda one: one.queue.inside),
        each("weir.backend.queued_requests", "Requests that wait for it in weir.", lambda one: one.queue.waiting),
        each(
            "weir.engine.running_requests",
            "The size of the batch.",
            lambda one: one.load and one.load.running,
            reported=True,
        ),
        each(
            "weir.engine.waiting_requests",
            "Those that wait to join it.",
            lambda one: one.load and one.load.waiting,
            reported=True,
        ),
        each("weir.engine.kv_usage_ratio", "The KV cache in use.", lambda one: one.load and one.load.kv_usage, max),
        each(
            "weir.engine.preemptions",
            "Requests put back to free the KV cache.",
            lambda one: one.load and one.load.preemptions,
            grows=True,
            reported=True,
        ),
    ]
