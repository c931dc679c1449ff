"""The gateway without its HTTP, for the server and the commands alike.

Each config makes a snapshot. A request keeps the snapshot that it began with, so a reload drops none. A backend stops
when no snapshot uses it any more.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import TypeVar, TypeVarTuple

from adapters.client import TransportLimits
from gateway.access.ledger import Ledger
from gateway.access.meter import Meter
from gateway.backends.backend import Backend
from gateway.backends.queue import Queues
from gateway.config.schema import Config, StoreSettings
from gateway.memory import MemoryBudget, container_limit, give_large_buffers_back
from gateway.record import Record
from gateway.serving.cache import Cache
from gateway.serving.context import RequestContext
from gateway.serving.snapshot import Snapshot
from gateway.store.base import Store
from gateway.store.memory import MemoryStore
from gateway.telemetry.instruments import AnyInstrument
from gateway.telemetry.reporting import Telemetry

_Given = TypeVarTuple("_Given")
_Answer = TypeVar("_Answer")


def open_store(settings: StoreSettings) -> Store:
    if not settings.redis:
        return MemoryStore(settings.memory_bytes)
    from gateway.store.shared import SharedStore  # The client library is slow to load.

    return SharedStore(settings)


class Service:
    """The process's state: the store, the telemetry, the running backends, and a snapshot for each config in use."""

    worker = 0
    """With several workers, this one's number. None is used twice."""

    def __init__(self, config: Config) -> None:
        self.fatal_error = asyncio.get_running_loop().create_future()
        """Done when no backend can ever answer."""
        self.started, self.stopping = int(time.time()), False
        self._snapshots: list[Snapshot] = []
        give_large_buffers_back()
        self.memory = MemoryBudget()
        self.telemetry = Telemetry(config, self)
        self.store = self._open_store(config.store)
        self._meter, self._cache = Meter(self.store, config.store.lease), Cache(self.store, config.store.lease)
        self.ledger = Ledger(self.store)
        self._tasks = {asyncio.create_task(part.run()) for part in (self._meter, self.ledger, self.telemetry)}
        self._backends: dict[Backend, asyncio.Task[None]] = {}
        self._queues = self._open_queues()
        self._warm = False
        self.load(config)

    @classmethod
    def running(cls, config: Config) -> AbstractAsyncContextManager["Service"]:
        return cls(config).kept_running()

    @asynccontextmanager
    async def kept_running(self) -> AsyncIterator["Service"]:
        try:
            await asyncio.sleep(0)  # A task that never began would not clean up.
            yield self
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            await self.store.close()

    async def ask_workers(
        self, question: Callable[["Service", *_Given], Awaitable[_Answer]], *given: *_Given
    ) -> list[_Answer]:
        """Runs `question` on every worker's service, this one too, and returns their answers.

        It is a function at the top level of a module, and what it is given and returns can be pickled.
        """
        return [await question(self, *given)]

    async def instruments(self) -> list[AnyInstrument]:
        """The metrics of all workers together."""
        return self.telemetry.metrics.instruments

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshots[-1]

    @property
    def backends(self) -> list[Backend]:
        """One that has discovered its replicas is listed as those."""
        named = [backend for snapshot in self._snapshots[-1:] for backend in list(snapshot.router.backends.values())]
        return [replica for backend in named for replica in backend.replicas or [backend]]

    @property
    def store_up(self) -> bool:
        return self.store.up

    @property
    def open_leases(self) -> int:
        return len(self._meter.open)

    @property
    def ready(self) -> bool:
        """Start-up waits for every engine that can run. Afterwards, one that restarts does not stop the rest."""
        backends = self.backends
        self._warm = self._warm or all(backend.adapter.up or backend.fatal_error for backend in backends)
        return self._warm and not self.stopping and any(backend.adapter.up for backend in backends)

    def load(self, config: Config) -> None:
        earlier = self.snapshot if self._snapshots else None
        self._snapshots.append(Snapshot(config, partial(self._connect, config), earlier))
        memory = config.limits.memory_bytes
        self.memory.resize(memory and math.ceil(memory / config.workers), container_limit(), config.workers)
        self.telemetry.load(config)
        self._sweep()

    def context(self, record: Record) -> RequestContext:
        """For a request under today's config."""
        return RequestContext(self.snapshot, record, self.store, self._meter, self._cache, self.memory.reserve())

    def borrow(self) -> Snapshot:
        """The snapshot for a request, until it is given back."""
        snapshot = self.snapshot
        snapshot.requests += 1
        return snapshot

    def give_back(self, snapshot: Snapshot) -> None:
        snapshot.requests -= 1
        if not snapshot.requests and snapshot is not self.snapshot:
            self._sweep()

    def _open_store(self, settings: StoreSettings) -> Store:
        return open_store(settings)

    def _open_queues(self) -> Queues:
        return Queues()

    def _connect(self, config: Config, name: str, model: str) -> Backend:
        connect = config.backends[name].timeouts.connect or config.timeouts.connect
        limits = TransportLimits(connect, config.limits.event_bytes, config.limits.reply_bytes)
        identity = (name, config.backends[name], limits, model)
        for snapshot in self._snapshots:
            known = snapshot.router.backends.get((name, model))
            if known and known.identity == identity and not known.fatal_error:
                return known
        backend = Backend(*identity, self._queues)
        task = self._backends[backend] = asyncio.create_task(backend.run())
        self._tasks.add(task)
        task.add_done_callback(self._stopped)
        return backend

    def _stopped(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        at_start = not self._warm and not self.fatal_error.done()
        if at_start and all(backend.fatal_error for backend in self.backends):
            self.fatal_error.set_result(None)

    def _sweep(self) -> None:
        self._snapshots = [snapshot for snapshot in self._snapshots if snapshot.requests or snapshot is self.snapshot]
        used = {backend for snapshot in self._snapshots for backend in snapshot.router.backends.values()}
        for backend in self._backends.keys() - used:
            asyncio.get_running_loop().call_soon(self._backends.pop(backend).cancel)
