"""A deadline that costs next to nothing to move, for a loop that moves it at every read."""

import asyncio
from math import inf
from typing import Self


class MovableTimeout:
    """Like `asyncio.timeout`, but it sets a new timer only when the deadline comes closer or the old timer fires."""

    __slots__ = ("_deadline", "_expired", "_loop", "_task", "_timer", "_wakes_at")

    def __init__(self, deadline: float) -> None:
        """Deadlines are on the event loop's clock."""
        self._deadline = self._wakes_at = deadline
        self._expired = False

    def __enter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        task = asyncio.current_task(self._loop)
        assert task is not None
        self._task, self._timer = task, self._loop.call_at(self._deadline, self._wake)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        if self._expired and not self._task.uncancel() and kind is asyncio.CancelledError:
            raise TimeoutError from None

    def set(self, deadline: float) -> None:
        self._deadline = deadline
        if deadline < self._wakes_at:
            self._timer.cancel()
            self._wakes_at, self._timer = deadline, self._loop.call_at(deadline, self._wake)

    def _wake(self) -> None:
        if self._deadline <= self._wakes_at:
            self._expired, self._wakes_at = True, -inf
            self._task.cancel()
        else:
            self._wakes_at = inf
            self.set(self._deadline)
