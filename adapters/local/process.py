"""Runs the engine, and runs it again when it dies.

The engine exits when its standard input closes, which the kernel sees to however the gateway ends. Exit status 2
means that it cannot run until someone fixes something, and its last line says what.
"""

import asyncio
import re
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple, NoReturn, Protocol

import structlog

from normalizers.errors import GatewayError

_CANNOT_RUN = 2
_MAX_STARTS = 3  # For an engine that has never served.
_FIRST_DELAY, _LONGEST_DELAY = 0.5, 30.0
_STOP_TIMEOUT = 5
_LONGEST_CAUSE = 1000
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]+@|\?\S+=\S+")  # A user and password, or a query.


class Engine(Protocol):
    """A running engine, as its adapter needs it."""

    socket: str

    @property
    def up(self) -> bool: ...

    async def wait_until_up(self, patient: bool) -> None: ...

    async def supervise(self) -> None: ...


class _Exit(NamedTuple):
    """How one run of the engine ended."""

    status: int
    last_line: str

    @property
    def cause(self) -> str:
        if self.status == -signal.SIGKILL:
            return "it was killed, which usually means that memory ran out"
        if self.status < 0:
            return f"it was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return self.last_line.rstrip(".") or f"it exited with status {self.status}"


class EngineProcess:
    """One model's engine: a child process that listens on `socket` while `up` is true."""

    def __init__(self, options: list[str], model: str) -> None:
        self.up = False
        self._folder = Path(tempfile.mkdtemp(prefix="weir-"))
        self.socket = str(self._folder / "engine")
        self._command = [sys.executable, "-P", "-m", "local_engine", f"--socket={self.socket}", *options]
        self._model = model
        self._log = structlog.get_logger().bind(model=model)
        self._settled = asyncio.Event()  # Clear while the engine is starting.
        self._problem = f"The engine for {model} is starting."
        self._has_served = False

    async def wait_until_up(self, patient: bool) -> None:
        if patient:
            await self._settled.wait()
        if not self.up:
            raise GatewayError(503, self._problem, code="engine_unavailable", cause="the engine is not running")

    async def supervise(self) -> None:
        delay = _FIRST_DELAY
        try:
            for starts in count(1):
                began = time.monotonic()
                ended = await self._run()
                if not self._has_served and (ended.status == _CANNOT_RUN or starts == _MAX_STARTS):
                    self._give_up(ended)
                if time.monotonic() - began > 2 * _LONGEST_DELAY:
                    delay = _FIRST_DELAY
                self._problem = f"The engine for {self._model} stopped and is being restarted: {ended.cause}."
                self._log.warning("engine stopped", status=ended.status, cause=ended.cause, restart_in=delay)
                if self._has_served and delay > _FIRST_DELAY:  # Requests wait out one crash, but not a series.
                    self._settled.set()
                await asyncio.sleep(delay)
                delay = min(delay * 2, _LONGEST_DELAY)
        finally:
            self._settled.set()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _give_up(self, ended: _Exit) -> NoReturn:
        if ended.status == _CANNOT_RUN and ended.last_line:
            self._problem = ended.last_line  # The terminal has it already.
        else:
            self._problem = f"The engine for {self._model} cannot start and will not be tried again: {ended.cause}."
            print(self._problem, file=sys.stderr, flush=True)
        self._log.error("engine cannot start", cause=self._problem)
        raise GatewayError(503, self._problem, code="engine_unavailable")

    async def _run(self) -> _Exit:
        self._settled.clear()
        Path(self.socket).unlink(missing_ok=True)  # noqa: ASYNC240 - one quick call.
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, so that Ctrl-C lets the gateway finish its requests first.
        process = await asyncio.create_subprocess_exec(*self._command, stdin=pipe, stderr=pipe, start_new_session=True)
        assert process.stdin and process.stderr
        watcher = asyncio.create_task(self._watch_socket(process.pid))
        try:
            last_line = await _relay(process.stderr)
            return _Exit(await process.wait(), last_line)
        finally:
            watcher.cancel()
            self.up = False
            self._settled.clear()
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _STOP_TIMEOUT)
            except TimeoutError:
                process.kill()

    async def _watch_socket(self, pid: int) -> None:
        """The engine listens only once it is warm."""
        while not self.up:
            await asyncio.sleep(0.05)
            with suppress(OSError):
                _, writer = await asyncio.open_unix_connection(self.socket)
                writer.close()
                self.up = self._has_served = True
        self._settled.set()
        self._log.info("engine ready", pid=pid)


async def _relay(stderr: asyncio.StreamReader) -> str:
    """Passes on the engine's messages and progress bars as they come, and returns its last line."""
    tail = b""
    while data := await stderr.read(4096):
        sys.stderr.buffer.write(data)
        sys.stderr.buffer.flush()
        tail = (tail + data)[-4096:]
    lines = tail.decode(errors="replace").strip().splitlines()
    if not lines:
        return ""
    return _URL_SECRETS.sub("", lines[-1])[:_LONGEST_CAUSE]  # Clients are told this line.
