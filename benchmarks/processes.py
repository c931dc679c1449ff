"""Servers on loopback, and what Linux says that they use."""

import json
import os
import resource
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
_START_SECONDS = 180
_BELOW_EPHEMERAL_PORTS = range(12000, 32768)


class StartError(Exception):
    pass


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        # The id that clock_getcpuclockid(3) returns: /proc/PID/stat's total, finer than its 10 ms.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._tree())

    def rss_mib(self) -> float:
        return self._mib("VmRSS:")

    def peak_mib(self) -> float:
        return self._mib("VmHWM:")

    def forget_peak(self) -> None:
        for pid in self._tree():
            Path(f"/proc/{pid}/clear_refs").write_text("5")

    def sockets(self) -> int:
        count = 0
        for descriptor in (each for pid in self._tree() for each in Path(f"/proc/{pid}/fd").iterdir()):
            with suppress(FileNotFoundError):
                count += descriptor.readlink().name.startswith("socket:")
        return count

    def _mib(self, field: str) -> float:
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self._tree())
        return sum(int(status.split(field)[1].split()[0]) for status in statuses) / 1024

    def _tree(self) -> list[int]:
        tree = [self.process.pid]
        for pid in tree:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):  # The thread has ended meanwhile.
                    tree += map(int, children.read_text().split())
        return tree


def allow_many_sockets() -> None:
    """Servers that are started afterwards inherit it."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def free_port() -> int:
    """One that the system gives to nobody who asks for any port, so that it stays free while a server starts."""
    while True:
        port = secrets.choice(_BELOW_EPHEMERAL_PORTS)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


@contextmanager
def serving(command: Sequence[object], port: int, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    """The server sees none of the caller's environment, so no key, proxy or exporter can take it beyond loopback."""
    with tempfile.TemporaryDirectory() as home, (log := Path(home, "log")).open("wb") as out:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "PYTHONPATH": str(ROOT), **(env or {})}
        words = list(map(str, command))
        process = subprocess.Popen(words, stdout=out, stderr=out, env=environment, cwd=home, start_new_session=True)
        try:
            yield _once_listening(Server(process, port, log))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def configured(config: Mapping[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "config.yaml")).write_text(json.dumps(config))
        yield path


def weir(config: Path, port: int, program: Path | None = None) -> list[object]:
    command = [program] if program else [sys.executable, "-m", "gateway"]
    return [*command, "serve", "--config", config, "--listen", f"127.0.0.1:{port}"]


def _once_listening(server: Server) -> Server:
    deadline = time.monotonic() + _START_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", server.port)) == 0:
                return server
        time.sleep(0.05)
    raise StartError(f"This did not start: {server.process.args!r}\n{server.log.read_text()[-2000:]}")
