"""The CPU time until weir is ready, beside that of importing its libraries; and its memory when idle."""

import resource
import statistics
import subprocess
import sys
import tempfile
import urllib.request

from benchmarks.processes import configured, free_port, serving, weir

_ROUNDS = 21
# Only those that weir loads at every start: not OpenTelemetry, Prometheus's client, Redis's or tiktoken.
_IMPORT = """
import os, sys
sys.modules["rich"] = None
import aiohttp.web, msgspec, structlog, uvloop, yaml
from pydantic import BaseModel, Field, TypeAdapter
os._exit(0)
"""
_CONFIG = {
    "backends": {"b": {"type": "vllm", "url": "http://127.0.0.1:1"}},
    "models": {"m": {"targets": [{"backend": "b"}]}},
}


def _libraries(env: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", _IMPORT], env=env, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _gateway(env: dict[str, str]) -> tuple[float, float]:
    port = free_port()
    with configured(_CONFIG) as path, serving(weir(path, port), port, env) as server:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{server.url}/readyz").close()
        return server.cpu_seconds(), server.rss_mib()


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        env = {"PYTHONPYCACHEPREFIX": cache}
        _gateway(env)  # It compiles the byte code, as an installation does.
        rounds = [(_libraries(env), *_gateway(env)) for _ in range(_ROUNDS)]
    libraries, ready, idle = map(statistics.median, zip(*rounds, strict=True))
    print(f"Ready after {ready:.2f} s of CPU, {ready / libraries:.2f} times its libraries' {libraries:.2f} s.")
    print(f"Idle in {idle:.0f} MiB.")


if __name__ == "__main__":
    main()
