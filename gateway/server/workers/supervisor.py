"""The parent process: it starts the workers, replaces one that dies or hangs, and passes on a reload or a stop."""

import asyncio
import os
import socket
import sys
import time
from contextlib import suppress
from itertools import count
from typing import Any

import structlog

from gateway.config.reload import Reloader
from gateway.config.source import ConfigError
from gateway.server.listener import Listeners, open_listeners
from gateway.server.workers.link import Link, LinkClosedError
from gateway.server.workers.shared import Session, Shared
from gateway.service import Service

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 10.0
_BEAT = 1.5
"""Seconds that a worker has to answer, and then until it is asked again."""
_MOST_MISSED_BEATS = 10


async def supervise(reloader: Reloader, stop: asyncio.Future[None]) -> int:
    """Returns the exit status."""
    if sys.platform == "win32":
        raise ConfigError("More than one of `workers` needs Linux or macOS.")
    config, log = reloader.config, structlog.get_logger()
    with open_listeners(config) as listeners:
        shared = Shared(config)
        workers = Workers(shared, listeners)
        tasks = [asyncio.create_task(shared.fatal_error.wait()), asyncio.create_task(reloader.run(shared.load))]
        ends: list[asyncio.Future[Any]] = [stop, tasks[0]]
        try:
            await asyncio.wait([workers.started, *ends], return_when=asyncio.FIRST_COMPLETED)
            if workers.started.done():
                workers.started.result()
                listeners.announce(config)
                for session in shared.sessions[:1]:
                    session.link.tell(_check_backends)
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            workers.stop()
            if stop.done():
                log.info("stopping", open_requests=sum(await shared.ask(_open_requests)))
        finally:
            for task in tasks:
                task.cancel()
            workers.stop()
            await workers.wait()
            await shared.store.close()
    return 1 if shared.fatal_error.is_set() else 0


async def _check_backends(service: Service) -> None:
    await service.snapshot.catalog.check_backends()


async def _open_requests(service: Service) -> int:
    return service.telemetry.open_requests


class Workers:
    """Keeps as many workers running as the config asks for."""

    def __init__(self, shared: Shared, listeners: Listeners) -> None:
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when all serve for the first time. If one ends before that, it holds a `ConfigError`."""
        self._shared, self._sockets = shared, [listener for listener in listeners if listener]
        self._stopping = asyncio.Event()
        self._numbers = count(1)
        self._log = structlog.get_logger()
        self._tasks = [asyncio.create_task(self._keep_one_running()) for _ in range(shared.config.workers)]

    def stop(self) -> None:
        self._stopping.set()

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _keep_one_running(self) -> None:
        delay = _FIRST_DELAY
        while not self._stopping.is_set():
            began, number = time.monotonic(), next(self._numbers)
            try:
                cause = await self._run(number)
            except OSError as error:
                cause = f"A worker could not be started: {error.strerror}."
            if self._stopping.is_set():
                return
            if not self.started.done():
                self.started.set_exception(ConfigError(cause))
                self.stop()
                return
            if time.monotonic() - began > 2 * _LONGEST_DELAY:
                delay = _FIRST_DELAY
            self._log.warning("worker stopped", worker=number, cause=cause, restart_in=delay)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), delay)
            delay = min(delay * 2, _LONGEST_DELAY)

    async def _run(self, number: int) -> str:
        """One worker, from its start to its end. Returns why it ended."""
        process, link = await self._spawn()
        session = link.subject = Session(self._shared, link, number)
        watchers = [asyncio.create_task(watch(process, session)) for watch in (self._watch_health, self._pass_on_stop)]
        try:
            await link.run()
            await self._shared.remove(session)
            status = await process.wait()
        finally:
            for watcher in watchers:
                watcher.cancel()
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return session.problem or f"A worker {how}."

    async def _spawn(self) -> tuple[asyncio.subprocess.Process, Link]:
        ours, theirs = socket.socketpair()
        descriptors = [each.fileno() for each in (theirs, *self._sockets)]
        command = [sys.executable, "-P", "-m", __package__, *map(str, descriptors)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # So that it runs this very code.
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=asyncio.subprocess.DEVNULL, pass_fds=descriptors, env=environment
            )
        return process, await Link.over(ours)

    async def _pass_on_stop(self, process: asyncio.subprocess.Process, _: Session) -> None:
        await self._stopping.wait()
        for listener in self._sockets:
            listener.close()  # Or the port would take connections that no worker will accept.
        with suppress(ProcessLookupError):
            process.terminate()

    async def _watch_health(self, process: asyncio.subprocess.Process, session: Session) -> None:
        """Reading its metrics shows that it lives, and saves them from its death."""
        await session.serving.wait()
        self._log.info("worker ready", worker=session.number, pid=process.pid)
        serving = sum(each.serving.is_set() for each in self._shared.sessions)
        if serving == len(self._tasks) and not self.started.done():
            self.started.set_result(None)
        missed = 0  # Beats are counted and not timed, so that a pause of the whole gateway counts as one.
        while missed < _MOST_MISSED_BEATS:
            missed += 1
            with suppress(TimeoutError, LinkClosedError):
                await asyncio.wait_for(session.read_metrics(), _BEAT)
                missed = 0
            await asyncio.sleep(_BEAT)
        session.problem = "A worker stopped answering, and was killed."
        with suppress(ProcessLookupError):
            process.kill()
