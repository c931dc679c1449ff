"""Runs the engine on a thread of its own, so that the event loop keeps answering during a step.

Only that thread changes the engine, and only between steps. Only the event loop touches the listeners.
"""

import asyncio
import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from local_engine.core.engine import Engine, Update
from local_engine.core.search import Search
from local_engine.errors import RequestError


class Worker:
    def __init__(self, engine: Engine, capacity: int) -> None:
        self.engine = engine
        self._capacity = capacity  # Sequences, running or waiting.
        self._commands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._listeners: dict[Search, asyncio.Queue[Update]] = {}

    def run(self, loop: asyncio.AbstractEventLoop) -> None:
        """Steps until `stop`. It raises if the engine crashes."""
        while True:
            while not (self.engine.busy and self._commands.empty()):
                if (command := self._commands.get()) is None:
                    return
                command()
            if updates := self.engine.step():
                loop.call_soon_threadsafe(self._deliver, updates)

    def stop(self) -> None:
        self._commands.put(None)

    def require_fit(self, width: int) -> None:
        """Refuses a request that would not fit even in an empty engine. Any thread may ask."""
        if width > self._capacity:
            raise RequestError(f"The request needs {width} sequences and the engine holds {self._capacity}.", "n")

    @contextmanager
    def submit(self, searches: Sequence[Search]) -> Iterator[asyncio.Queue[Update]]:
        """Leaving the block aborts whatever is unfinished."""
        if sum(search.width for search in (*searches, *self._listeners)) > self._capacity:
            raise RequestError("The engine's queue is full: try again shortly.", status=429, code="queue_full")
        updates: asyncio.Queue[Update] = asyncio.Queue()
        for search in searches:
            self._listeners[search] = updates
            self._commands.put(partial(self.engine.add, search))
        try:
            yield updates
        finally:
            for search in searches:
                del self._listeners[search]
                self._commands.put(partial(self.engine.abort, search))

    def _deliver(self, updates: list[Update]) -> None:
        for update in updates:
            if (listener := self._listeners.get(update.search)) is not None:
                listener.put_nowait(update)
