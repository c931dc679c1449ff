"""A real Redis, and a scripted backend that is a process, so that it can be killed.

python -m tests.gateway.store.servers PORT
"""

import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations
from pathlib import Path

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
    """One server. With `cluster`, it is a cluster by itself, which still refuses keys that lie in several slots."""

    def __init__(self, cluster=False, options=(), password=None):
        require("redis-server", "redis-server")
        self.cluster, self.port, self.bus_port, self.options = cluster, free_port(), free_port(), list(options)
        self.client = redis.Redis("127.0.0.1", self.port, password=password)
        if password:
            self.options += ["--requirepass", password]
        if cluster:
            self.options += self.as_node()

    def as_node(self):
        return ["--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port", self.bus_port]

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.start()
        if self.cluster:
            self.client.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
            eventually(self.cluster_is_ok)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.client.close()
        self.folder.cleanup()

    def cluster_is_ok(self):
        return self.client.cluster("info")["cluster_state"] == "ok"

    def command(self):
        options = ["--save", "3600 1", "--repl-diskless-sync-delay", 0, *self.options]
        return ["redis-server", "--bind", "127.0.0.1", "--port", self.port, *options]

    def start(self):
        self.process = subprocess.Popen(list(map(str, self.command())), cwd=self.folder.name, stdout=subprocess.DEVNULL)
        eventually(self._answers, 30)

    def follows_its_primary(self):
        return self.client.info("replication").get("master_link_status") == "up"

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


class Sentinel(Redis):
    """It watches `primary` under the name Main, and fails it over by itself."""

    def __init__(self, primary, primary_password, password):
        super().__init__(password=password)
        self.lines = [
            f"sentinel monitor Main 127.0.0.1 {primary.port} 1",
            f"sentinel auth-pass Main {primary_password}",
            "sentinel down-after-milliseconds Main 1000",
            "sentinel failover-timeout Main 3000",
        ]

    def command(self):
        (config := Path(self.folder.name, "sentinel.conf")).write_text("\n".join(self.lines))
        return ["redis-server", config, "--sentinel", "--bind", "127.0.0.1", "--port", self.port, *self.options]


@contextmanager
def cluster_of_three():
    """Three primaries, and last a replica of the first."""
    with ExitStack() as stack:
        nodes = [Redis(options=["--cluster-node-timeout", 2000]) for _ in range(4)]
        for node in nodes:
            node.options += node.as_node()
            stack.enter_context(node)
        first, replica = nodes[0], nodes[-1]
        for epoch, (node, slots) in enumerate(zip(nodes, ("0 5460", "5461 10922", "10923 16383"), strict=False), 1):
            node.client.execute_command(f"CLUSTER SET-CONFIG-EPOCH {epoch}")
            node.client.execute_command(f"CLUSTER ADDSLOTSRANGE {slots}")
        for node, other in combinations(nodes, 2):
            node.client.execute_command(f"CLUSTER MEET 127.0.0.1 {other.port} {other.bus_port}")
        eventually(lambda: all(node.cluster_is_ok() for node in nodes))
        replica.client.execute_command("CLUSTER REPLICATE", first.client.execute_command("CLUSTER MYID"))
        eventually(replica.follows_its_primary)
        eventually(lambda: all(str(node.client.execute_command("CLUSTER", "NODES")).count("slave") for node in nodes))
        yield nodes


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
