"""What the parent holds for its workers, and the calls by which they reach it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from gateway.backends.queue import QueueLimits, RequestQueue
from gateway.config.schema import Config
from gateway.server.workers.engines import Engines
from gateway.server.workers.holdings import Holdings
from gateway.server.workers.link import Link, LinkClosedError
from gateway.service import Service, open_store
from gateway.telemetry.instruments import AnyInstrument
from gateway.telemetry.merging import copies, merged, totals
from gateway.telemetry.state_metrics import process_metrics

Result = TypeVar("Result")

_PATIENCE = 5
"""Seconds after which a worker's answer is left out."""
_STATUS_INTERVAL = 0.1


class Status(NamedTuple):
    """What a worker must be able to read without waiting."""

    store_up: bool = True
    queue_loads: dict[Hashable, int] = {}  # noqa: RUF012 - it is never changed.
    engines_up: frozenset[str] = frozenset()


async def _answers(calls: Iterable[Awaitable[Result]]) -> list[Result]:
    """Of the workers that live and answer in time. A slow one still gets its call."""

    async def answer(call: Awaitable[Result]) -> list[Result]:
        with suppress(LinkClosedError, TimeoutError):
            return [await asyncio.wait_for(call, _PATIENCE)]
        return []

    return [result for results in await asyncio.gather(*map(answer, calls)) for result in results]


async def _own_metrics(service: Service) -> list[AnyInstrument]:
    return copies(service.telemetry.metrics.instruments)


async def _load(service: Service, config: Config) -> None:
    service.load(config)


class Shared:
    """All that the gateway has only one of."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = open_store(config.store)
        self.queues: WeakValueDictionary[Hashable, RequestQueue] = WeakValueDictionary()
        self.engines = Engines()
        self.sessions: list[Session] = []
        self.fatal_error = asyncio.Event()
        """Set when no backend can ever answer."""
        self._past_metrics: list[AnyInstrument] = []
        """Of the workers that have ended, so that no counter falls."""

    async def ask(self, question: Callable[..., Awaitable[Result]], *given: Any) -> list[Result]:
        return await _answers([session.link.call(question, *given) for session in self.sessions])

    async def load(self, config: Config) -> None:
        old, self.config = self.config, config  # First, for a worker that joins meanwhile.
        try:
            await self.ask(_load, config)
        except Exception:
            self.config = old
            raise

    async def metrics(self) -> list[list[AnyInstrument]]:
        """Each process's. For a worker that does not answer, its last ones stand."""
        await _answers([session.read_metrics() for session in self.sessions])
        return [*(session.metrics for session in self.sessions), self._past_metrics, copies(process_metrics())]

    def status(self) -> Status:
        loads = {key: queue.load for key, queue in self.queues.items()}
        engines = frozenset(socket for socket, engine in self.engines.by_socket.items() if engine.process.up)
        return Status(self.store.up, loads, engines)

    def announce_change(self) -> None:
        for session in self.sessions:
            session.status_changed.set()

    async def remove(self, session: "Session") -> None:
        if session in self.sessions:
            self.sessions.remove(session)
            self._past_metrics = merged([self._past_metrics, totals(session.metrics)])
        await session.holdings.give_back()


class Session:
    """One worker, as the parent knows it. The methods from `join` on are those that the worker calls."""

    def __init__(self, shared: Shared, link: Link, number: int) -> None:
        self.link, self.number = link, number
        self.metrics: list[AnyInstrument] = []
        """As they were last read."""
        self.serving, self.status_changed = asyncio.Event(), asyncio.Event()
        self.problem = ""
        """Why it could not start."""
        self._shared = shared
        self.holdings = Holdings(shared.store)

    async def join(self) -> tuple[int, Config]:
        self._shared.sessions.append(self)
        return self.number, self._shared.config

    async def report_serving(self) -> None:
        self.serving.set()

    async def report_problem(self, problem: str) -> None:
        self.problem = problem

    async def report_fatal_error(self) -> None:
        self._shared.fatal_error.set()

    async def read_metrics(self) -> None:
        self.metrics = await self.link.call(_own_metrics)

    async def all_metrics(self) -> list[list[AnyInstrument]]:
        return await self._shared.metrics()

    async def ask_all(self, question: Callable[..., Awaitable[Any]], given: tuple[Any, ...]) -> list[Any]:
        return await self._shared.ask(question, *given)

    async def next_status(self) -> Status:
        """As soon as a queue changes, and otherwise after a moment."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STATUS_INTERVAL):
                await self.status_changed.wait()
        self.status_changed.clear()
        return self._shared.status()

    async def use_store(self, method: str, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, bool]:
        """The method's result, and whether the store is up."""
        source = self.holdings if hasattr(self.holdings, method) else self._shared.store
        return await getattr(source, method)(*given, **named), self._shared.store.up

    @asynccontextmanager
    async def queue_place(self, key: Hashable, limits: QueueLimits, priority: int) -> AsyncIterator[None]:
        queue = self._shared.queues.setdefault(key, RequestQueue(limits))
        self._shared.announce_change()
        await queue.enter(priority)
        try:
            yield
        finally:
            queue.leave()
            self._shared.announce_change()

    async def resize_queue(self, key: Hashable, limits: QueueLimits) -> None:
        if queue := self._shared.queues.get(key):
            queue.resize(limits)

    def engine(self, options: list[str], model: str) -> AbstractAsyncContextManager[str]:
        return self._shared.engines.use(options, model)

    async def wait_for_engine(self, socket: str, patient: bool) -> None:
        await self._shared.engines.by_socket[socket].process.wait_until_up(patient)

    async def watch_engine(self, socket: str) -> None:
        """Raises if the engine turns out to be unable to run."""
        await asyncio.shield(self._shared.engines.by_socket[socket].task)
