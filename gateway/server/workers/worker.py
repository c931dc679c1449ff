"""The life of one worker. It serves until it gets SIGTERM, and then drains as a lone process would."""

import asyncio
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

from adapters.local.adapter import Local
from gateway.backends.queue import Queues
from gateway.config.schema import Config, StoreSettings
from gateway.config.source import ConfigError
from gateway.server.listener import Listeners
from gateway.server.server import serving
from gateway.server.workers.link import Given, Link, Result
from gateway.server.workers.shared import Session
from gateway.server.workers.stand_ins import Parent, ParentEngine, ParentQueues, ParentStore
from gateway.service import Service
from gateway.store.base import Store
from gateway.telemetry.instruments import AnyInstrument
from gateway.telemetry.merging import merged


class WorkerService(Service):
    """A service that is one of several."""

    def __init__(self, config: Config, parent: Parent, number: int) -> None:
        self._parent, self.worker = parent, number
        parent.link.subject = self
        super().__init__(config)

    async def ask_workers(
        self, question: Callable[[Service, *Given], Awaitable[Result]], *given: *Given
    ) -> list[Result]:
        return await self._parent.link.call(Session.ask_all, question, given)

    async def instruments(self) -> list[AnyInstrument]:
        return merged(await self._parent.link.call(Session.all_metrics))

    def _open_store(self, settings: StoreSettings) -> Store:
        return cast(Store, ParentStore(self._parent))

    def _open_queues(self) -> Queues:
        return ParentQueues(self._parent)


async def run_worker(connection: socket.socket, listeners: Listeners) -> int:
    """Returns the exit status."""
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    parent = Parent(await Link.over(connection))
    Local.launch = partial(ParentEngine, parent)
    tasks = [asyncio.create_task(_live_with(parent.link)), asyncio.create_task(parent.follow_status())]
    try:
        await _serve(parent, listeners, stop)
    except ConfigError as error:
        await parent.link.call(Session.report_problem, str(error))
        return 2
    finally:
        for task in tasks:
            task.cancel()
    return 0


async def _live_with(link: Link) -> None:
    await link.run()
    os._exit(1)  # The parent was killed, or asked twice to stop. A lone process would be gone too.


async def _serve(parent: Parent, listeners: Listeners, stop: asyncio.Event) -> None:
    link = parent.link
    number, config = await link.call(Session.join)
    service = WorkerService(config, parent, number)  # At once: from `join` on, the parent may ask it things.
    service.fatal_error.add_done_callback(lambda _: link.tell(Session.report_fatal_error))
    async with service.kept_running():
        async with serving(service, listeners):
            await link.call(Session.report_serving)
            await stop.wait()
            service.stopping = True
            if not service.fatal_error.done():
                await asyncio.sleep(service.snapshot.config.shutdown.delay)
        await link.call(Session.read_metrics)
