"""A deadline that costs next to nothing to move, for a loop that moves it at every read."""

import asyncio
from types import TracebackType
from typing import Self


class Watchdog:
    """Like `asyncio.timeout`, but it sets a new timer only when the deadline comes closer or the old timer fires."""

    __slots__ = ("_deadline", "_loop", "_timeout", "_timer", "_wakes_at")

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._wakes_at = float("inf")
        self._timeout = await asyncio.timeout(None).__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._timer:
            self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)

    def set(self, deadline: float) -> None:
        """`deadline` is on the event loop's clock."""
        self._deadline = deadline
        if deadline < self._wakes_at:
            if self._timer:
                self._timer.cancel()
            self._wakes_at, self._timer = deadline, self._loop.call_at(deadline, self._wake)

    def _wake(self) -> None:
        if self._deadline <= self._wakes_at:
            self._timeout.reschedule(self._loop.time())
            self._wakes_at = float("-inf")
        else:
            self._wakes_at = float("inf")
            self.set(self._deadline)
