"""A real Redis, and a scripted backend that is a process, so that it can be killed.

python -m tests.gateway.store.servers PORT
"""

import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress

import redis
from aiohttp import web

from gateway.config.values import hashed
from tests.harness import DONE, HANG, chunk, raw
from tests.processes import eventually, free_port, require, running

KEY = {"Authorization": "Bearer secret"}
WORDS = 20


def keys(**limits):
    return {"app": {"hash": hashed("secret"), **limits}}


class Redis:
    def __init__(self, cluster=False):
        require("redis-server", "redis-server")
        self.cluster, self.port = cluster, free_port()
        self.client = redis.Redis("127.0.0.1", self.port)

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.start()
        if self.cluster:  # One node, which still refuses a command whose keys lie in several slots.
            self.client.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
            eventually(lambda: self.client.cluster("info")["cluster_state"] == "ok")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.client.close()
        self.folder.cleanup()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "3600 1"]
        if self.cluster:
            options += [
                "--cluster-enabled",
                "yes",
                "--cluster-announce-ip",
                "127.0.0.1",
                "--cluster-port",
                str(free_port()),
            ]
        self.process = subprocess.Popen(["redis-server", *options], cwd=self.folder.name, stdout=subprocess.DEVNULL)
        eventually(self._answers, 30)

    def stop(self):
        """It saves its data first."""
        self.process.terminate()
        self.process.wait()

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    def section(self, **more):
        url = f"redis://127.0.0.1:{self.port}"
        return {"redis": url, "cluster": self.cluster, "prefix": secrets.token_hex(4), "timeout": 30, **more}


def backend_process(port):
    return running([sys.executable, "-m", "tests.gateway.store.servers", port], port, "/v1/models")


async def _generate(request):
    words = [step for _ in range(WORDS) for step in (0.01, chunk(content="w"))]
    words = {"silent": [HANG], "halting": [chunk(content="w"), HANG]}.get((await request.json())["model"], words)
    return await raw(chunk(role="assistant"), 0.1, *words, chunk("stop"), DONE)(request, None)


async def _models(request):
    return web.json_response({"data": []})


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", _generate), web.get("/v1/models", _models)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), shutdown_timeout=0.1)
