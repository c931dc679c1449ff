"""What a server says of its load, for as long as somebody wants to know."""

import asyncio
import time

from adapters.base import Adapter, Load
from gateway.backends.queue import RequestQueue

INTERVAL = 1.0
_INTEREST = 60
"""Seconds after the last balanced request for which the server is still asked."""
_FULL_CACHE = 0.9
_WEIGHT_OF_LATEST = 0.2
_WEIGHT_OF_WAITING = 2
"""What a request adds to the load, beyond counting as one, when the server has no room to begin it."""


class LoadWatch:
    """A server's latest report, brought up to date by the requests that weir has sent and finished since."""

    def __init__(self, adapter: Adapter, queue: RequestQueue) -> None:
        self._adapter, self._queue = adapter, queue
        self.report: Load | None = None
        self.pace: float | None = None
        """Seconds that its recent replies took for each token."""
        self._of_others = 0
        self._wanted = asyncio.Event()
        self._wanted_at = 0.0

    def finished(self, seconds: float, tokens: int) -> None:
        pace = seconds / tokens
        if self.pace is None:
            self.pace = pace
        else:
            self.pace += _WEIGHT_OF_LATEST * (pace - self.pace)

    def burden(self, best_pace: float | None) -> float:
        """In requests. Without a report, it is weir's own count. `best_pace` is that of the model's fastest replica."""
        self._wanted_at = time.monotonic()
        self._wanted.set()
        report, requests = self.report, self._queue.load
        if report is None:
            return requests
        requests += self._of_others
        room = _room(report)
        if room is None:
            return requests
        slowness = self.pace / best_pace if self.pace and best_pace else 1  # A slow server's queue is longer in time.
        return requests + _WEIGHT_OF_WAITING * slowness * max(requests + 1 - room, 0)

    async def run(self) -> None:
        while True:
            if not self._adapter.runs_model:
                await self._wanted.wait()
            own = self._queue.inside
            adapter = await self._adapter.resolve()
            self.report = report = await adapter.load()
            if report:
                self._of_others = max(report.running + report.waiting - max(own, self._queue.inside), 0)
            await asyncio.sleep(INTERVAL)
            if not self._adapter.runs_model and time.monotonic() > self._wanted_at + _INTEREST:
                self.report = None
                self._wanted.clear()


def _room(report: Load) -> int | None:
    """How many requests the server can run at once, if that is known."""
    if report.waiting or report.kv_usage >= _FULL_CACHE:
        return report.slots or report.running
    return report.slots or None
