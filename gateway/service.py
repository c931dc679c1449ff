"""The gateway without its HTTP: what one config makes, for the server and the commands alike."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from adapters.base import Adapter
from adapters.link import Wire
from gateway.config.schema import Config
from gateway.exchange import Exchange
from gateway.record import Record
from gateway.routing import Router
from gateway.seals import Seals
from gateway.store.memory import MemoryStore
from gateway.tokens import Estimator
from normalizers.errors import GatewayError, invalid
from normalizers.request.admit import AnyRequest, Bounds, admit
from normalizers.request.shapes import missing


class Service:
    def __init__(self, config: Config, router: Router) -> None:
        self.config, self.router = config, router
        self.hopeless: asyncio.Future[GatewayError] = asyncio.get_running_loop().create_future()
        """Gets the reason when no backend can ever answer."""
        self._estimator = Estimator(config.tokenizer)
        self._seals = Seals(MemoryStore(64 << 20))
        self._bounds = Bounds(config.limits.n, config.limits.stops, config.limits.stop_length)
        self._given_up: set[Adapter] = set()
        self._warm = False

    @property
    def ready(self) -> bool:
        """Start-up waits for every engine that can run. Afterwards, one that restarts does not stop the rest."""
        adapters = self.router.adapters.values()
        self._warm = self._warm or all(adapter.up or adapter in self._given_up for adapter in adapters)
        return self._warm and any(adapter.up for adapter in adapters)

    def accept(self, request: AnyRequest, record: Record) -> tuple[AnyRequest, Exchange]:
        """Refuses a request, or returns it in good order, with the exchange that will answer it."""
        if (model := request.body.get("model")) is None:
            raise missing("model")
        if not isinstance(model, str):
            raise invalid("model", "`model` must be a string.", "invalid_type")
        record.model = model
        route = self.router.route(model)
        record.repairs.modes = route.modes
        return admit(request, self._bounds, record.repairs), Exchange(
            route, self.config, self._estimator, self._seals, record
        )

    async def _supervise(self, adapter: Adapter) -> None:
        try:
            await adapter.supervise()
        except GatewayError as error:
            self._given_up.add(adapter)
            if len(self._given_up) == len(self.router.adapters):
                self.hopeless.set_result(error)

    @classmethod
    @asynccontextmanager
    async def running(cls, config: Config) -> AsyncIterator["Service"]:
        wire = Wire(config.timeouts.connect, config.limits.event_bytes, config.limits.reply_bytes)
        # Servers close idle connections after as little as 5 s, and a request on a closing one fails.
        async with wire.session(aiohttp.TCPConnector(limit=0, keepalive_timeout=4)) as session:
            service = cls(config, Router(config, session, wire))
            supervisors = [asyncio.create_task(service._supervise(each)) for each in service.router.adapters.values()]
            try:
                await asyncio.sleep(0)  # A task that never began would not clean up.
                yield service
            finally:
                for supervisor in supervisors:
                    supervisor.cancel()
                await asyncio.wait(supervisors)
