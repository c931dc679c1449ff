"""Real programs on loopback, started and ended by the test that needs them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.processes import free_port

ROOT = Path(__file__).parent.parent
WEIR = [sys.executable, "-m", "gateway"]


def require(program, package):
    if not shutil.which(program):
        pytest.skip(
            f"{program} is not on PATH. Get it with `micromamba create -p DIR -c conda-forge {package}`, in a DIR of"
            " its own, and add DIR/bin to PATH."
        )


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return result


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


@dataclass
class Running:
    process: subprocess.Popen
    url: str
    log: Path

    def events(self, name):
        lines = (json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{"))
        return [line for line in lines if line["event"] == name]


@contextmanager
def running(command, port, health, env=None, cwd=ROOT, seconds=120):
    with tempfile.NamedTemporaryFile("ab") as log:
        words = list(map(str, command))
        process = subprocess.Popen(
            words, stdout=log, stderr=log, env=os.environ | (env or {}), cwd=cwd, start_new_session=True
        )
        started = Running(process, f"http://127.0.0.1:{port}", Path(log.name))
        try:
            eventually(lambda: process.poll() is not None or answers(started.url + health), seconds)
            assert process.poll() is None, started.log.read_text()[-3000:]
            yield started
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            try:
                process.wait(30)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def weir(*options, command=WEIR, health="/readyz", **more):
    port = free_port()
    return running([*command, "serve", "--listen", f"127.0.0.1:{port}", *options], port, health, **more)
