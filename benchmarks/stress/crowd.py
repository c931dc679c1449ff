"""Requests that are all open at once, for as long as the backend holds them."""

import asyncio
from collections.abc import Iterable

from benchmarks.stress.client import Order, Outcome, ask
from benchmarks.stress.rig import Gateway, Rig, eventually


class Crowd:
    def __init__(self, rig: Rig, gateway: Gateway) -> None:
        self._rig, self._gateway = rig, gateway
        self._asking: list[asyncio.Task[Outcome]] = []

    async def join(self, orders: Iterable[Order], queued: int = 0) -> None:
        """Returns when all have reached the backend or have ended, but for so many that wait in weir's queue."""

        async def arrived() -> bool:
            if await self._rig.generations() + queued < self.open:
                return False
            return not queued or await self._gateway.gauge("weir_backend_queued_requests") >= [queued]

        self._asking += [asyncio.create_task(ask(self._gateway.session, order)) for order in orders]
        await eventually(arrived, 30)

    @property
    def open(self) -> int:
        return sum(not task.done() for task in self._asking)

    async def outcomes(self) -> list[Outcome]:
        return await asyncio.gather(*self._asking)
