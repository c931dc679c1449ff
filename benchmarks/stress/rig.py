"""The processes that a part runs against."""

import asyncio
import hashlib
import json
import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks.processes import ROOT, Server, configured, free_port, serving, weir
from benchmarks.samples import OPEN_MODEL, Json
from benchmarks.stress.report import Report

_SIDECAR = (ROOT / "deploy/kubernetes/sidecar.yaml").read_text()
SIDECAR_MIB = int(re.findall(r"limits: \{memory: (\d+)Mi", _SIDECAR)[0])
_REQUEST_SECONDS = 180
_GAUGE = re.compile(r"^(weir_\w+)(?:\{.*\})? (\S+)$", re.MULTILINE)


def backend() -> AbstractContextManager[Server]:
    port = free_port()
    return serving([sys.executable, "-m", "benchmarks.stress.backend", port], port)


def session(url: str) -> aiohttp.ClientSession:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=_REQUEST_SECONDS)
    return aiohttp.ClientSession(url, connector=connector, timeout=timeout)


def route(*backends: str, **target: object) -> Json:
    return {"targets": [{"backend": name, "model": OPEN_MODEL, **target} for name in backends]}


def keys(**limits: Json) -> Json:
    """Each key is its own name."""
    return {name: {"hash": f"sha256:{hashlib.sha256(name.encode()).hexdigest()}", **limits[name]} for name in limits}


async def eventually(condition: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (held := await condition()) and time.monotonic() < deadline:  # noqa: ASYNC110 - it is another process's.
        await asyncio.sleep(0.1)
    return held


@dataclass(frozen=True)
class Gateway:
    """A running weir, and a client of it."""

    server: Server
    session: aiohttp.ClientSession
    config: Path
    peaks: list[float]

    def forget_peak(self) -> None:
        """The rig still remembers it."""
        self.peaks.append(self.server.peak_mib())
        self.server.forget_peak()

    async def gauge(self, *names: str) -> list[int]:
        """Each is summed over its labels. The connection does not outlast the call."""
        async with session(self.server.url) as once, once.get("/metrics", raise_for_status=True) as response:
            samples = _GAUGE.findall(await response.text())
        if missing := set(names) - {name for name, _ in samples}:
            raise LookupError(f"/metrics has no {', '.join(missing)}")
        return [round(sum(float(value) for found, value in samples if found == name)) for name in names]


@dataclass
class Rig:
    """What the parts of one run share."""

    backend: Server
    scale: float
    sidecar: bool = False
    """Each weir is told that it has the sidecar's memory limit. Nothing enforces it."""
    peaks: list[float] = field(default_factory=list)
    """The kernel's high-water marks of resident memory, in MiB, summed over each weir's processes."""
    report: Report = field(default_factory=Report)
    complaints: list[str] = field(default_factory=list)
    """What any weir has logged as an error, or has written that is not a log line."""

    def scaled(self, count: int, least: int = 1) -> int:
        return max(round(count * self.scale), least)

    def section(self, kind: str, **policy: object) -> Json:
        """For a config's `backends`. With no health checks, an idle weir has no connection open."""
        return {"type": "vllm", "url": f"{self.backend.url}/{kind}/v1", "health_interval": 0, **policy}

    @asynccontextmanager
    async def gateway(self, **config: object) -> AsyncIterator[Gateway]:
        """A fresh weir. Unless the config says otherwise, it has one model, `sound`, and all the defaults."""
        base = {"backends": {"sound": self.section("sound")}, "models": {"sound": route("sound")}}
        with configured(base | config) as path, self._weir(path) as server:

            async def listening() -> bool:
                return '"listening"' in server.log.read_text()  # With workers, the port opens before that.

            await eventually(listening, _REQUEST_SECONDS)
            async with session(server.url) as client:
                await (await client.get("/readyz", headers={"Connection": "close"})).read()
                yield Gateway(server, client, path, self.peaks)

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        """Meanwhile, replies whose script is `held` stop halfway."""
        await self._tell("POST", "/hold")
        try:
            yield
        finally:
            await self._tell("POST", "/release")

    async def generations(self) -> int:
        """The replies that the backend is still working on."""
        return int(await self._tell("GET", "/open"))

    async def hang_up(self) -> None:
        """The backend closes its idle connections, as a real one does in time, and none with a reply in progress."""
        await self._tell("POST", "/hang-up")

    async def _tell(self, method: str, path: str) -> str:
        async with session(self.backend.url) as once, once.request(method, path, raise_for_status=True) as response:
            return await response.text()

    @contextmanager
    def _weir(self, config: Path) -> Iterator[Server]:
        port = free_port()
        env = {"WEIR_CONTAINER_MEMORY": str(SIDECAR_MIB << 20)} if self.sidecar else {}
        with serving(weir(config, port), port, env) as server:
            try:
                yield server
                self.peaks.append(server.peak_mib())
            finally:
                with server.log.open(errors="replace") as log:
                    self.complaints += [line.strip()[-1500:] for line in log if _is_complaint(line)]


def _is_complaint(line: str) -> bool:
    try:
        entry = json.loads(line)
    except ValueError:
        return line.endswith("\n")  # Or it is only being written.
    return entry["level"] not in ("info", "warning") or bool(entry.get("exception"))
