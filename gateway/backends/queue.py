"""Keeps a backend from more requests than it can take at once."""

import asyncio
from collections import deque

from normalizers.errors import GatewayError


class RequestQueue:
    """Lets `size` requests in at once, in order of arrival. A request that cannot queue, or waits too long, fails."""

    def __init__(self, size: int | None, queue: int, patience: float) -> None:
        self._size, self._queue, self._patience = size or float("inf"), queue, patience
        self.inside = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def load(self) -> int:
        return self.inside + len(self._waiting)

    @property
    def full(self) -> bool:
        return self.inside >= self._size

    async def __aenter__(self) -> None:
        if not self.full:
            self.inside += 1
            return
        if len(self._waiting) >= self._queue:
            raise _overloaded("its queue is full")
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await asyncio.wait([turn], timeout=self._patience)
        except asyncio.CancelledError:
            if turn.done():
                self._leave()
            else:
                self._waiting.remove(turn)
            raise
        if not turn.done():
            self._waiting.remove(turn)
            raise _overloaded(f"the request waited {self._patience:g} s in its queue")

    async def __aexit__(self, *_: object) -> None:
        self._leave()

    def _leave(self) -> None:
        if self._waiting:
            self._waiting.popleft().set_result(None)  # The place passes straight on, so no newcomer can take it.
        else:
            self.inside -= 1


def _overloaded(why: str) -> GatewayError:
    return GatewayError(503, f"The backend is overloaded: {why}.", code="backend_overloaded", cause=why, retry_after=1)
