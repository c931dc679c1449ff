"""Runs the engine on a thread of its own, so that the event loop keeps answering during a step.

Only that thread changes the engine, and only between steps. Only the event loop touches the listeners.
"""

import asyncio
import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from local_engine.core.engine import Engine, StepOutput
from local_engine.core.groups import SequenceGroup
from local_engine.errors import RequestError


class Worker:
    """The bridge between the engine's thread and the event loop."""

    def __init__(self, engine: Engine, capacity: int) -> None:
        self.engine = engine
        self._capacity = capacity  # Sequences, running or waiting.
        self._commands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._listeners: dict[SequenceGroup, asyncio.Queue[StepOutput]] = {}

    def run(self, loop: asyncio.AbstractEventLoop) -> None:
        """Steps until `stop`. It raises if the engine crashes."""
        while True:
            while not self.engine.busy or not self._commands.empty():
                command = self._commands.get()  # An idle engine waits here.
                if command is None:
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
    def submit(self, groups: Sequence[SequenceGroup]) -> Iterator[asyncio.Queue[StepOutput]]:
        """Leaving the block aborts whatever is unfinished."""
        if sum(group.width for group in (*groups, *self._listeners)) > self._capacity:
            raise RequestError("The engine's queue is full: try again shortly.", status=429, code="queue_full")
        updates: asyncio.Queue[StepOutput] = asyncio.Queue()
        for group in groups:
            self._listeners[group] = updates
            self._commands.put(partial(self.engine.add, group))
        try:
            yield updates
        finally:
            for group in groups:
                del self._listeners[group]
                self._commands.put(partial(self.engine.abort, group))

    def _deliver(self, updates: list[StepOutput]) -> None:
        for update in updates:
            if (listener := self._listeners.get(update.group)) is not None:
                listener.put_nowait(update)
