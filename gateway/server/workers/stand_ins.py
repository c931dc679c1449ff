"""What a worker has in place of the store, the queues and the engines. Each passes its work to the parent."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gateway.backends.queue import QueueLimits, Queues, RequestQueue
from gateway.server.workers.link import Link
from gateway.server.workers.shared import Session, Status
from normalizers.errors import GatewayError

_REST = 0.02
"""Seconds between two statuses. A busy queue changes far more often, and to hear each change would cost too much."""


class Parent:
    """The parent, as a worker knows it: the link, and the latest status."""

    def __init__(self, link: Link) -> None:
        self.link, self.status = link, Status()

    async def follow_status(self) -> None:
        while True:
            self.status = await self.link.call(Session.next_status)
            await asyncio.sleep(_REST)


class ParentStore:
    """The parent's store. Any method is passed on by its name, so a new one needs nothing here."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent

    @property
    def up(self) -> bool:
        return self._parent.status.store_up

    async def close(self) -> None:
        """The others still use it."""

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        return partial(self._call, method)

    async def _call(self, method: str, /, *given: Any, **named: Any) -> Any:
        result, up = await self._parent.link.call(Session.use_store, method, given, named)
        self._parent.status = self._parent.status._replace(store_up=up)
        return result


class ParentQueue(RequestQueue):
    """A queue whose places the parent gives out, if they are limited. `inside` and `waiting` count this worker's."""

    def __init__(self, parent: Parent, key: Hashable, limits: QueueLimits) -> None:
        self._parent, self._key = parent, key
        self._asking = 0
        self._places: list[int] = []
        super().__init__(limits)

    def resize(self, limits: QueueLimits) -> None:
        super().resize(limits)
        self._parent.link.tell(Session.resize_queue, self._key, limits)

    @property
    def waiting(self) -> int:
        return self._asking

    @property
    def load(self) -> int:
        return max(super().load, self._parent.status.queue_loads.get(self._key, 0))

    @property
    def full(self) -> bool:
        return self.load >= self._size

    async def enter(self, priority: int) -> None:
        if self.limits.size:
            self._asking += 1
            try:
                _, place = await self._parent.link.acquire(Session.queue_place, self._key, self.limits, priority)
            finally:
                self._asking -= 1
            self._places.append(place)
        self.inside += 1

    def leave(self) -> None:
        self.inside -= 1
        if len(self._places) > self.inside:  # A request that came in before there was a limit holds no place.
            self._parent.link.release(self._places.pop())


class ParentQueues(Queues):
    """A worker's queues."""

    def __init__(self, parent: Parent) -> None:
        super().__init__()
        self._parent = parent

    def _create(self, key: Hashable, limits: QueueLimits) -> RequestQueue:
        return ParentQueue(self._parent, key, limits)


class ParentEngine:
    """An engine that the parent runs. Its adapter needs a path at once, so `socket` is a link to the real one."""

    def __init__(self, parent: Parent, options: list[str], model: str) -> None:
        self._parent, self._options, self._model = parent, options, model
        self._folder = tempfile.TemporaryDirectory(prefix="weir-")
        self.socket = str(Path(self._folder.name, "engine"))
        self._real_socket = ""
        self._known = asyncio.Event()
        self._failure: GatewayError | None = None

    @property
    def up(self) -> bool:
        return self._real_socket in self._parent.status.engines_up

    async def wait_until_up(self, patient: bool) -> None:
        await self._known.wait()
        if self._failure:
            raise replace(self._failure)
        await self._parent.link.call(Session.wait_for_engine, self._real_socket, patient)

    async def supervise(self) -> None:
        link = self._parent.link
        with self._folder:
            async with link.hold(Session.engine, self._options, self._model) as self._real_socket:
                Path(self.socket).symlink_to(self._real_socket)  # noqa: ASYNC240 - one quick call.
                self._known.set()
                try:
                    await link.call(Session.watch_engine, self._real_socket)
                except GatewayError as error:
                    self._failure = error
                    raise
