"""The gateway without its HTTP, for the server and the commands alike.

Each config makes an edition. A request keeps the edition that it began with, so a reload drops none. A backend stops
when no edition uses it any more.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from adapters.link import Wire
from gateway.access.keys import ANYONE, Caller, Keys
from gateway.access.meter import Meter
from gateway.backends.backend import Backend
from gateway.backends.routing import Router
from gateway.config.schema import Config, StoreSettings
from gateway.record import Record
from gateway.serving.cache import Cache
from gateway.serving.exchange import Exchange, Facilities
from gateway.serving.tokens import Estimator
from gateway.store.base import Store
from gateway.store.memory import MemoryStore
from gateway.telemetry.reporting import Telemetry
from normalizers.errors import invalid
from normalizers.request.admit import AnyRequest, Bounds, admit
from normalizers.request.shapes import missing


class Edition:
    def __init__(self, shared: Facilities, connect: Callable[[str, str], Backend]) -> None:
        self.config = config = shared.config
        self.router, self.keys = Router(config, connect), Keys(config)
        self.requests = 0
        self._shared = shared
        self._bounds = Bounds(config.limits.n, config.limits.stops, config.limits.stop_length)

    def accept(self, request: AnyRequest, record: Record, caller: Caller = ANYONE) -> tuple[AnyRequest, Exchange]:
        """Refuses a request, or returns it in good order, with the exchange that will answer it."""
        if (model := request.body.get("model")) is None:
            raise missing("model")
        if not isinstance(model, str):
            raise invalid("model", "`model` must be a string.", "invalid_type")
        record.model = model
        route = self.router.require(model, caller.may_use)
        record.model_label, record.operation, record.repairs.modes = route.name, request.operation, route.modes
        request = admit(request, self._bounds, record.repairs)
        record.trace.describe(request)
        if record.capture:
            record.capture.request = request
        return request, Exchange(self._shared, route, caller, record)


def _open_store(settings: StoreSettings) -> Store:
    if not settings.redis:
        return MemoryStore(settings.memory_bytes)
    from gateway.store.shared import SharedStore  # The client library is slow to load.

    return SharedStore(settings.redis.get_secret_value(), settings)


class Service:
    def __init__(self, config: Config) -> None:
        self.hopeless = asyncio.get_running_loop().create_future()
        """Done when no backend can ever answer."""
        self.started, self.stopping = int(time.time()), False
        self._editions: list[Edition] = []
        self.telemetry = Telemetry(config, self)
        self.store = _open_store(config.store)
        self._meter, self._cache = Meter(self.store, config.store.lease), Cache(self.store, config.store.lease)
        self._tasks = {asyncio.create_task(self._meter.run()), asyncio.create_task(self.telemetry.run())}
        self._backends: dict[Backend, asyncio.Task[None]] = {}
        self._warm = False
        self.load(config)

    @classmethod
    @asynccontextmanager
    async def running(cls, config: Config) -> AsyncIterator["Service"]:
        service = cls(config)
        try:
            await asyncio.sleep(0)  # A task that never began would not clean up.
            yield service
        finally:
            for task in service._tasks:
                task.cancel()
            await asyncio.wait(service._tasks)
            await service.store.close()

    @property
    def edition(self) -> Edition:
        return self._editions[-1]

    @property
    def backends(self) -> list[Backend]:
        return [backend for edition in self._editions[-1:] for backend in list(edition.router.backends.values())]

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
        self._warm = self._warm or all(backend.adapter.up or backend.hopeless for backend in backends)
        return self._warm and not self.stopping and any(backend.adapter.up for backend in backends)

    def load(self, config: Config) -> None:
        shared = Facilities(config, self.store, self._meter, self._cache, Estimator(config.tokenizer))
        self._editions.append(Edition(shared, partial(self._connect, config)))
        self.telemetry.load(config)
        self._sweep()

    def borrow(self) -> Edition:
        """The edition for a request, until it is given back."""
        edition = self.edition
        edition.requests += 1
        return edition

    def give_back(self, edition: Edition) -> None:
        edition.requests -= 1
        if not edition.requests and edition is not self.edition:
            self._sweep()

    def _connect(self, config: Config, name: str, model: str) -> Backend:
        wire = Wire(config.timeouts.connect, config.limits.event_bytes, config.limits.reply_bytes)
        identity = (name, config.backends[name], wire, model)
        for edition in self._editions:
            known = edition.router.backends.get((name, model))
            if known and known.identity == identity and not known.hopeless:
                return known
        backend = Backend(*identity)
        task = self._backends[backend] = asyncio.create_task(backend.run())
        self._tasks.add(task)
        task.add_done_callback(self._stopped)
        return backend

    def _stopped(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        at_start = not self._warm and not self.hopeless.done()
        if at_start and all(backend.hopeless for backend in self.backends):
            self.hopeless.set_result(None)

    def _sweep(self) -> None:
        self._editions = [edition for edition in self._editions if edition.requests or edition is self.edition]
        used = {backend for edition in self._editions for backend in edition.router.backends.values()}
        for backend in self._backends.keys() - used:
            asyncio.get_running_loop().call_soon(self._backends.pop(backend).cancel)
