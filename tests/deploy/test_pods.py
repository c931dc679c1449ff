"""The chart's pods, run as processes on the manifests that Helm renders."""

import asyncio
import signal
import subprocess
from contextlib import contextmanager

import redis

from tests.deploy import images
from tests.deploy.containers import PodContainer, address, open_ports
from tests.deploy.manifests import EXAMPLES, find, render
from tests.gateway.store.servers import Redis
from tests.harness import DONE, WEATHER, chunk, raw, say
from tests.processes import eventually, free_port, require

QUICK = {"shutdown": {"delay": 0}}
PATIENT = {"config": {"store": {"timeout": 30}}}  # On a busy machine, Redis must not count as down.


async def test_replicas_share_a_limit_and_a_stopping_one_finishes_its_stream(image, folder, rig):
    go_on = asyncio.Event()
    slow = raw(chunk(role="assistant", content="One"), go_on, chunk(content=", two."), chunk("stop"), DONE)
    backend = await rig.backend(say("Hello."), slow)
    limited = {"shutdown": {"delay": 1}, "config": {"keys": {"support-bot": {"requests_per_minute": 2}}}}
    manifests = render(folder, EXAMPLES / "shared.yaml", PATIENT, limited)
    items = {"redis-url": "redis://own:6379", "anthropic-key": "a", "support-bot-key": "bot", "admin-key": "admin"}
    with Redis() as store:
        peers = {"vllm:8000": address(backend), "own:6379": f"127.0.0.1:{store.port}"}
        deployment = find(manifests, "Deployment", "weir")
        old, new = (PodContainer(image, folder, manifests, deployment, {"weir": items}, peers) for _ in range(2))
        config = old.config()
        assert old.probed_ports() < open_ports(config) == {8080, 9090}
        assert config["keys"]["support-bot"]["budget"]["tokens"] == 50_000_000
        assert sum(config["shutdown"].values()) + 3 < old.pod["terminationGracePeriodSeconds"]

        with old.started() as stopping, new.started():
            assert (await new.chat("bot", model="chat")).content == "Hello."
            backend.called.clear()
            stream = asyncio.create_task(old.chat("bot", model="chat", stream=True))
            await backend.called.wait()
            assert (await new.chat("bot", model="chat")).status == 429
            assert old.passes("readinessProbe")
            assert old.passes("livenessProbe")
            stopping.process.send_signal(signal.SIGTERM)
            eventually(lambda: not old.passes("readinessProbe"), 10)
            await asyncio.sleep(1.5)
            go_on.set()
            assert ((await stream).content, (await stream).done) == ("One, two.", True)
            assert stopping.process.wait(30) == 0


@contextmanager
def charts_redis(manifests, folder):
    require("redis-server", "redis-server")
    (container,) = find(manifests, "StatefulSet", "weir-redis")["spec"]["template"]["spec"]["containers"]
    words, port = (
        [folder if word == "/data" else word for word in container["command"] + container["args"]],
        free_port(),
    )
    with subprocess.Popen([*words, "--bind", "127.0.0.1", "--port", str(port)], stdout=subprocess.PIPE) as process:
        try:
            assert any(b"Ready to accept" in line for line in process.stdout)
            with redis.Redis("127.0.0.1", port) as client:
                yield client, f"127.0.0.1:{port}"
        finally:
            process.kill()


async def test_the_gateway_serves_an_engines_pod_while_the_other_is_away(image, folder, tiny_model):
    on_a_cpu = {"engine": {"model": str(tiny_model), "options": {"device": "cpu", "dtype": "float32", "threads": 1}}}
    limited = {"config": {"keys": {"app": {"requests_per_minute": 100}}}}
    manifests = render(folder, EXAMPLES / "gpu.yaml", QUICK, PATIENT, on_a_cpu, limited)
    engine = PodContainer(
        images.borrow("cuda", folder), folder, manifests, find(manifests, "StatefulSet", "weir-engine")
    )
    assert engine.spec["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert open_ports(engine.config()) == {8080, 9090}
    with charts_redis(manifests, folder) as (store, store_address), engine.started():
        peers = {"weir-redis:6379": store_address, "weir-engine-1.weir-engine:8080": f"127.0.0.1:{engine.ports[8080]}"}
        deployment = find(manifests, "Deployment", "weir")
        gateway = PodContainer(image, folder, manifests, deployment, {"weir": {"app-key": "key"}}, peers)
        with gateway.started():
            reply = await gateway.chat("key", model="qwen", max_tokens=5, ignore_eos=True)
            assert (reply.headers["x-weir-backend"], reply.usage["completion_tokens"]) == ("engine-1", 5)

            city = {"type": "object", "properties": {"city": {"const": "Oslo"}}, "required": ["city"]}
            tools = [WEATHER | {"function": WEATHER["function"] | {"parameters": city}}]
            forced = {"type": "function", "function": {"name": "get_weather"}}
            reply = await gateway.chat("key", model="qwen", tools=tools, tool_choice=forced, stream=True)
            assert reply.calls == [("get_weather", {"city": "Oslo"})]
            assert store.keys("weir:*")
