"""Real gateways, backends and Redis, killed and restarted under load."""

import asyncio
import json
import signal
import time
from collections import Counter
from types import SimpleNamespace

import aiohttp
import pytest

from gateway.config import load
from gateway.config.reload import Reloader
from tests.gateway.backends.test_backends import until
from tests.gateway.store.servers import KEY, WORDS, backend_process, keys
from tests.harness import HANG, Client, chunk, raw, say
from tests.processes import free_port, weir


def config_for(url, **sections):
    return {
        "backends": {"b": {"type": "vllm", "url": url}},
        "models": {"m": {"targets": [{"backend": "b"}]}},
        **sections,
    }


@pytest.fixture
async def start(rig, tmp_path):
    """Starts a gateway's process on a config, and returns it with a client."""
    http = await rig.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))

    def start(config=None, path=tmp_path / "weir.yaml", **options):
        if config:
            path.write_text(json.dumps(config))
        process = rig.enter_context(weir("--config", path, **options))
        return process, Client(process.url, http, None)

    return start


async def test_killing_a_backend_loses_only_streams_that_had_begun(rig, start):
    ports = {"a": free_port(), "b": free_port()}
    victim, _ = (rig.enter_context(backend_process(port)) for port in ports.values())
    backends = {
        name: {"type": "vllm", "url": f"127.0.0.1:{port}", "health_interval": 0.2, "breaker_cooldown": 0.5}
        for name, port in ports.items()
    }
    models = {
        "m": {"targets": [{"backend": name, "weight": 1} for name in ports]},
        **{name: {"targets": [{"backend": "a"}, {"backend": "b", "model": "m"}]} for name in ("silent", "halting")},
    }
    _, client = start({"backends": backends, "models": models})
    replies, stop = [], asyncio.Event()
    # The users can fall into step, so only these two make sure that the kill meets both kinds of stream.
    waiting, begun = (asyncio.create_task(client.chat(stream=True, model=name)) for name in ("silent", "halting"))

    async def user(number):
        await asyncio.sleep(number / 100)
        for _ in range(200):
            replies.append(await client.chat(stream=True))
            if stop.is_set():
                return

    def served_by_a(since):
        return any(reply.headers["x-weir-backend"] == "a" and reply.done for reply in replies[since:])

    users = asyncio.gather(*map(user, range(30)))
    await until(lambda: len(replies) > 60 and served_by_a(0))
    victim.process.kill()
    await until(lambda: len(replies) > 180)
    revived = len(replies)
    await asyncio.to_thread(rig.enter_context, backend_process(ports["a"]))
    await until(lambda: served_by_a(revived))
    stop.set()
    await users
    waiting, begun = await waiting, await begun
    assert (waiting.done, waiting.headers["x-weir-backend"], begun.done) == (True, "b", False)
    replies += [waiting, begun]
    broken = [reply for reply in replies if not reply.done]
    assert all((reply.content, reply.finish) == ("w" * WORDS, "stop") for reply in replies if reply.done)
    assert {(bool(reply.content), reply.error["code"], reply.finish) for reply in broken} == {
        (True, "broken_reply", None)
    }
    assert waiting.headers["x-weir-attempts"] == "2"


async def test_two_gateways_admit_exactly_the_limit_and_survive_a_restart_of_redis(rig, start, own_redis):
    backend = await rig.backend()
    config = config_for(backend.url, store=own_redis.section(), keys=keys(requests_per_minute=137))
    (first, one), (second, two) = start(config), start()

    async def burst(size):
        return Counter(
            reply.status
            for reply in await asyncio.gather(*(each.chat(headers=KEY) for each in [one, two] * (size // 2)))
        )

    assert await burst(500) == {200: 137, 429: 363}
    assert len(backend.requests) == 137
    own_redis.stop()
    assert await burst(20) == {200: 20}
    own_redis.start()
    await asyncio.sleep(1.1)
    assert [(await each.chat(headers=KEY)).status for each in (one, two)] == [429, 429]
    assert await burst(20) == {429: 20}
    assert [len(each.events(name)) for each in (first, second) for name in ("redis down", "redis back")] == [1] * 4


async def test_a_killed_replicas_leases_expire(rig, start, redis):
    backend = await rig.backend(raw(HANG), say("Free."))
    (doomed, one), (_, two) = (
        start(config_for(backend.url, store=redis.section(lease=1), keys=keys(concurrency=1))),
        start(),
    )
    held = asyncio.create_task(one.chat(headers=KEY))
    await backend.called.wait()
    assert (await two.chat(headers=KEY)).status == 429
    doomed.process.kill()
    await asyncio.gather(held, asyncio.sleep(1.1), return_exceptions=True)
    assert (await two.chat(headers=KEY)).content == "Free."


async def test_a_limited_request_takes_two_trips_to_redis(rig, own_redis, stream):
    limits = keys(requests_per_minute=99, tokens_per_minute=9999, concurrency=9, budget={"tokens": 9999, "per": "day"})
    weir = await rig.weir(store=own_redis.section(lease=600), keys=limits)
    await weir.chat(headers=KEY)
    before = own_redis.client.info("stats")["total_reads_processed"]
    assert [(await weir.chat(headers=KEY, stream=stream)).status for _ in range(10)] == [200] * 10
    assert own_redis.client.info("stats")["total_reads_processed"] - before - 1 == 20


async def test_while_redis_hangs_limits_are_local_the_cache_is_skipped_and_debts_are_paid_later(rig, own_redis):
    store = own_redis.section(timeout=0.3, lease=0.3, prefix="p")
    models = {"m": {"targets": [{"backend": "b"}], "cache_ttl": 60}}
    weir = await rig.weir(
        store=store, models=models, keys=keys(requests_per_minute=3, budget={"tokens": 999, "per": "day"})
    )
    own_redis.process.send_signal(signal.SIGSTOP)
    assert [(await weir.chat(headers=KEY)).status for _ in range(4)] == [200, 200, 200, 429]
    assert len(weir.backend.requests) == 3
    own_redis.process.send_signal(signal.SIGCONT)
    await until(
        lambda: own_redis.client.get(f"p:v1:{{app}}:spent:tokens:{time.strftime('%Y-%m-%d', time.gmtime())}") == b"54"
    )


@pytest.mark.parametrize(
    ("limits", "status"), [({"budget": {"tokens": 9, "per": "day"}}, 503), ({"concurrency": 1}, 200)]
)
async def test_budgets_can_be_told_to_refuse_without_redis(rig, limits, status):
    store = {"redis": f"redis://127.0.0.1:{free_port()}", "budgets_when_down": "refuse"}
    assert (await (await rig.weir(store=store, keys=keys(**limits))).chat(headers=KEY)).status == status


async def test_a_lease_that_redis_grants_too_late_is_released(rig, own_redis):
    weir = await rig.weir(store=own_redis.section(timeout=0.5, lease=600), keys=keys(concurrency=1))
    await weir.chat(headers=KEY)
    own_redis.process.send_signal(signal.SIGSTOP)
    await weir.chat(headers=KEY)
    own_redis.process.send_signal(signal.SIGCONT)
    await asyncio.sleep(1.1)
    assert own_redis.client.keys("*:leases")
    assert (await weir.chat(headers=KEY)).status == 200
    assert not own_redis.client.keys("*:leases")


async def test_a_swapped_link_reloads_and_drops_no_request(rig, start, tmp_path):
    go_on = asyncio.Event()
    old, new = await rig.backend(raw(chunk(content="old"), go_on, chunk("stop"))), await rig.backend(say("new"))
    for name, backend in (("1", old), ("2", new)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "c.yaml").write_text(json.dumps(config_for(backend.url)))
    for link, target in (("..data", "1"), ("next", "2"), ("c.yaml", "..data/c.yaml")):
        (tmp_path / link).symlink_to(target)
    process, client = start(path=tmp_path / "c.yaml")
    open_stream = asyncio.create_task(client.chat(stream=True))
    await old.called.wait()
    (tmp_path / "next").replace(tmp_path / "..data")
    await until(lambda: process.events("config reloaded"))
    assert (await client.chat()).content == "new"
    go_on.set()
    assert ((await open_stream).content, (await open_stream).done) == ("old", True)


async def test_a_bad_file_leaves_the_old_config_and_says_why(rig, start, tmp_path):
    config = config_for((await rig.backend()).url, keys=keys(requests_per_minute=3))
    process, client = start(config)
    for count, (text, words) in enumerate(
        [
            ("modles: {}", "`modles` is not a known key"),
            (json.dumps(config | {"store": {"lease": 5}}), "needs a restart"),
        ],
        1,
    ):
        (tmp_path / "weir.yaml").write_text(text)
        await until(lambda count=count: len(process.events("config not reloaded")) == count)
        assert words in process.events("config not reloaded")[-1]["problem"]
        assert (await client.chat(headers=KEY)).content == "Hello."


async def test_a_hang_up_signal_reloads_and_keeps_the_counts(rig, start):
    process, client = start(config_for((await rig.backend()).url, keys=keys(requests_per_minute=1)))
    assert (await client.chat(headers=KEY)).status == 200
    process.process.send_signal(signal.SIGHUP)
    await until(lambda: process.events("config reloaded"))
    assert (await client.chat(headers=KEY)).status == 429


async def test_a_reload_keeps_an_unchanged_backend_and_closes_a_changed_one(rig):
    weir = await rig.weir()
    config, (before,) = weir.service.snapshot.config, weir.service.snapshot.router.backends.values()
    weir.service.load(config.model_copy(update={"cors_origins": ["*"]}))
    assert list(weir.service.snapshot.router.backends.values()) == [before]
    weir.service.load(
        config.model_copy(update={"backends": {"b": config.backends["b"].model_copy(update={"queue": 1})}})
    )
    await until(lambda: before.adapter.client.session.closed)
    assert (await weir.chat()).content == "Hello."


async def test_reloading_outlives_a_bug(tmp_path, log):
    config = load.from_data(config_for("127.0.0.1:1"))
    results, applied = iter([config, None, config]), []
    reloader = Reloader(SimpleNamespace(path=tmp_path, files=list, config=lambda: next(results)))

    async def apply(config):
        applied.append(config)

    task = asyncio.create_task(reloader.run(apply))
    for count in (1, 2):
        reloader.asked.set()
        await until(lambda count=count: len(log) == count)
    task.cancel()
    assert ([line["event"] for line in log], applied) == (["config not reloaded", "config reloaded"], [config])
