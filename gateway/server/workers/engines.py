"""The bundled engines, which the parent runs for all its workers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from adapters.local.process import EngineProcess


@dataclass(eq=False)
class RunningEngine:
    """One engine, with the task that supervises it."""

    options: list[str]
    process: EngineProcess
    task: asyncio.Task[None]
    """It ends only if the engine cannot run."""
    users: int = 0


class Engines:
    """One engine for each set of options, for as long as any worker uses it."""

    def __init__(self) -> None:
        self.by_socket: dict[str, RunningEngine] = {}

    @asynccontextmanager
    async def use(self, options: list[str], model: str) -> AsyncIterator[str]:
        """Yields the engine's socket."""
        engine = self._find(options) or self._start(options, model)
        engine.users += 1
        try:
            await asyncio.sleep(0)  # A task that never began would not clean up.
            yield engine.process.socket
        finally:
            engine.users -= 1
            if not engine.users:
                del self.by_socket[engine.process.socket]
                engine.task.cancel()
                await asyncio.shield(asyncio.gather(engine.task, return_exceptions=True))

    def _find(self, options: list[str]) -> RunningEngine | None:
        for engine in self.by_socket.values():
            if engine.options == options and not engine.task.done():
                return engine
        return None

    def _start(self, options: list[str], model: str) -> RunningEngine:
        process = EngineProcess(options, model)
        engine = RunningEngine(options, process, asyncio.create_task(process.supervise()))
        self.by_socket[process.socket] = engine
        return engine
