"""Two real workers that behave as one."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import aiohttp
import pytest

from gateway.config.schema import StoreSettings
from gateway.config.values import hashed
from gateway.server.workers.holdings import Holdings
from gateway.store.redis import RedisStore
from tests.gateway.backends.test_backends import until
from tests.gateway.server.test_stopping import begin, config_for, finish
from tests.gateway.server.workers.pair import TWO, events, frozen, metric, pair, reaches
from tests.gateway.store.servers import KEY, keys
from tests.gateway.store.test_store import lease
from tests.harness import DONE, HANG, chunk, raw, say
from tests.processes import ROOT, WEIR

pytestmark = pytest.mark.slow

CACHED = {"m": {"targets": [{"backend": "b"}], "cache_ttl": 60}}


def limited(backend, **settings):
    return {"backends": {"b": {"type": "vllm", "url": backend.url, **settings}}}


def is_gone(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return status.stdout.strip()[:1] in ("", "Z")


@pytest.mark.parametrize("store", ["memory", "redis"], indirect=True)
async def test_limits_the_cache_and_stored_responses_are_shared(rig, store):
    backend = await rig.backend()
    one, two = await pair(rig, config_for(backend, store=store, models=CACHED, keys=keys(requests_per_minute=15)))
    made = await one.post("/v1/responses", input="Hi.", headers=KEY)
    assert (await two.send("GET", f"/v1/responses/{made.json['id']}", headers=KEY)).json == made.json
    replies = await asyncio.gather(*(each.chat(headers=KEY, temperature=0) for each in [one, two] * 10))
    outcomes = Counter((reply.status, reply.headers.get("x-weir-cache")) for reply in replies)
    assert outcomes == {(200, "miss"): 1, (200, "hit"): 13, (429, None): 6}
    assert len(backend.requests) == 2


async def test_a_key_reads_at_one_worker_what_it_has_just_used_at_another(rig):
    one, two = await pair(rig, config_for(await rig.backend(), keys=keys()))
    for count in range(1, 6):
        await one.chat(headers=KEY)
        assert (await two.send("GET", "/v1/usage", headers=KEY)).json["month"]["requests"] == count


async def test_while_redis_is_down_the_workers_still_share_one_limit(rig, own_redis):
    config = config_for(await rig.backend(), store=own_redis.section(), keys=keys(requests_per_minute=3))
    one, two = await pair(rig, config)
    own_redis.stop()
    assert [(await each.chat(headers=KEY)).status for each in [one, two] * 3] == [200] * 3 + [429] * 3
    assert await metric(one, "weir_store_up") == 0


async def test_there_is_one_queue_with_its_order_and_its_length(rig):
    go_on = asyncio.Event()
    backend = await rig.backend(raw(chunk(content="a"), go_on, chunk("stop"), DONE), say("Next."))
    callers = {name: {"hash": hashed(name), "priority": rank} for rank, name in enumerate(["live", "batch"])}
    one, two = await pair(rig, config_for(backend, keys=callers) | limited(backend, concurrency=1, queue=3))

    def ask(worker, key, seed):
        return asyncio.create_task(worker.chat(headers={"Authorization": f"Bearer {key}"}, seed=seed, stream=True))

    asked = [ask(one, "batch", 0)]
    await backend.called.wait()
    for count, (worker, key) in enumerate([(two, "batch"), (one, "batch"), (two, "live")], 1):
        asked.append(ask(worker, key, count))
        await reaches(one, "weir_backend_queued_requests", count)
    refused = await ask(one, "batch", 4)
    assert (refused.status, refused.error["code"]) == (503, "backend_overloaded")
    assert await metric(two, "weir_backend_active_requests") == 1
    go_on.set()
    assert all(reply.done for reply in await asyncio.gather(*asked))
    assert [seen.body["seed"] for seen in backend.requests] == [0, 3, 1, 2]


async def test_a_target_that_another_worker_has_filled_is_passed_over(rig):
    backends = {name: await rig.backend(raw(chunk(content="a"), HANG), say("Hello.")) for name in "ab"}
    sections = {name: {"type": "vllm", "url": each.url, "concurrency": 1} for name, each in backends.items()}
    models = {"m": {"balance": "least_busy", "targets": [{"backend": name} for name in backends]}}
    one, two = await pair(rig, {"backends": sections, "models": models})
    busy = (await begin(one)).headers["x-weir-backend"]
    (free,) = backends.keys() - {busy}
    backends[free].replies = [say("Hello.")]
    await reaches(two, "weir_backend_active_requests", 1)
    for _ in range(8):
        assert (await two.chat()).headers["x-weir-backend"] == free
        await asyncio.sleep(0.05)
        await reaches(two, "weir_backend_active_requests", 1)


async def test_any_worker_gives_the_metrics_and_the_dashboard_of_all(rig):
    backend = await rig.backend(say("First."), say("Second."))
    one, two = await pair(rig, config_for(backend, admin={"capture": True}))
    ids = [(await each.chat()).headers["x-request-id"] for each in (one, two, one)]
    for worker in (one, two):
        await reaches(worker, "weir_requests_total", 3)
        assert await metric(worker, "gen_ai_server_request_duration_seconds_count") == 3
        assert [await metric(worker, name) for name in ("weir_backend_up", "weir_store_up")] == [1, 1]
        overview = (await worker.send("GET", "/ui/data/overview")).json
        assert (overview["total"]["ok"], [each["total"]["count"] for each in overview["backends"]]) == (3, [3])
        listed = (await worker.send("GET", "/ui/data/requests")).json["requests"]
        assert [each["id"] for each in listed] == ids[::-1]
        for entry, words in zip(listed, ("Second.", "Second.", "First."), strict=True):
            detail = (await worker.send("GET", f"/ui/data/requests/{entry['number']}")).json
            assert (detail["id"], detail["capture"]["after"][0]["content"]) == (entry["id"], words)
            assert words in (await worker.send("GET", f"/ui/data/wire/{entry['number']}")).json["written"]["text"]
        assert (await worker.send("GET", "/ui/data/requests/7")).status == 404


@pytest.mark.parametrize("store", ["memory", "redis"], indirect=True)
async def test_a_dead_worker_is_replaced_and_what_it_held_is_given_back(rig, store):
    backend = await rig.backend(say("Early."), raw(HANG), say("Free."))
    config = config_for(backend, store=store | {"lease": 600}, models=CACHED, keys=keys(concurrency=1))
    doomed, other = await pair(rig, config | limited(backend, concurrency=1))
    await doomed.chat(headers=KEY)
    held = asyncio.create_task(doomed.chat(headers=KEY, temperature=0, seed=1))
    await until(lambda: len(backend.requests) == 2)
    assert (await other.chat(headers=KEY)).status == 429
    await reaches(other, "weir_requests_total", 2)
    os.kill(doomed.pid, signal.SIGKILL)
    with pytest.raises(aiohttp.ClientError):
        await held
    await until(lambda: events(other, "worker stopped"))
    assert events(other, "worker stopped")[0]["cause"] == "A worker was ended by signal 9."
    assert await metric(other, "weir_requests_total") == 2
    assert (await asyncio.wait_for(other.chat(headers=KEY, temperature=0, seed=1), 25)).content == "Free."
    await until(lambda: len(events(other, "worker ready")) == 3)
    with frozen(other.pid):
        assert (await doomed.chat(headers=KEY, seed=2)).content == "Free."


async def test_a_lease_that_has_grown_is_given_back_too(redis):
    store = RedisStore(StoreSettings(**redis.section()))
    holdings, small = Holdings(store), lease(cost=1, budget=99)
    assert (await holdings.admit(small)).admitted
    assert await holdings.grow(small, small._replace(cost=5), 99)
    await holdings.give_back()
    counts = await store.admit(lease())
    await store.close()
    assert (counts.leases, counts.held_cost) == (0, 0)


async def test_a_frozen_worker_is_killed(rig):
    hasty = "from gateway import cli; from gateway.server.workers import supervisor as s; s._BEAT = 0.2; cli.main()"
    weir = await rig.process(config_for(await rig.backend()) | TWO, command=[sys.executable, "-c", hasty])
    first = events(weir, "worker ready")[0]
    with frozen(first["pid"]):
        await until(lambda: first["worker"] in [line["worker"] for line in events(weir, "worker stopped")])
    assert "stopped answering" in events(weir, "worker stopped")[0]["cause"]
    assert (await weir.chat()).content == "Hello."


async def test_a_reload_reaches_all_and_a_replacement_gets_the_last_good_config(rig):
    old, new = await rig.backend(say("Old.")), await rig.backend(say("New."))
    one, two = await pair(rig, config_for(old))
    path = one.output.parent / "weir.yaml"
    path.write_text(json.dumps(config_for(new) | TWO))
    await until(lambda: events(one, "config reloaded"))
    assert [(await each.chat()).content for each in (one, two)] == ["New.", "New."]
    path.write_text(json.dumps(config_for(old, workers=3)))
    await until(lambda: events(one, "config not reloaded"))
    assert "`workers` needs a restart" in events(one, "config not reloaded")[0]["problem"]
    os.kill(one.pid, signal.SIGTERM)
    await until(lambda: len(events(one, "worker ready")) == 3)
    with frozen(two.pid):
        assert (await one.chat()).content == "New."


@pytest.mark.parametrize("everyone", [False, True], ids=["to the parent", "to every process"])
async def test_sigterm_drains_every_worker(rig, everyone):
    go_on = asyncio.Event()
    workers = await pair(rig, config_for(await rig.backend(raw(chunk(content="a"), go_on, chunk("stop"), DONE))))
    streams, weir = [await begin(each) for each in workers * 3], workers[0]
    for pid in [weir.process.pid, *(each.pid for each in workers if everyone)]:
        os.kill(pid, signal.SIGTERM)
    await until(lambda: events(weir, "stopping"))
    assert events(weir, "stopping")[0]["open_requests"] == 6
    go_on.set()
    assert [(await finish(stream)).done for stream in streams] == [True] * 6
    assert await weir.process.wait() == 0
    assert (len(events(weir, "request")), events(weir, "worker stopped")) == (6, [])
    assert all(is_gone(each.pid) for each in workers)
    assert len(weir.lines) == len(weir.output.read_text().splitlines())


async def test_no_worker_outlives_its_parent(rig):
    workers = await pair(rig, config_for(await rig.backend()))
    workers[0].process.kill()
    await until(lambda: all(is_gone(each.pid) for each in workers))


def serve_once(tmp_path, config, **env):
    (tmp_path / "weir.yaml").write_text(json.dumps(config | TWO | {"listen": "127.0.0.1:0"}))
    command = [*WEIR, "serve", "--config", tmp_path / "weir.yaml"]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120, check=False)


def test_what_stops_the_workers_from_starting_is_said_once(tmp_path):
    config = {"backends": {"b": {"url": "127.0.0.1:1"}}, "models": {"m": {"targets": [{"backend": "b"}]}}}
    result = serve_once(tmp_path, config, OTEL_TRACES_EXPORTER="nonesuch")
    assert (result.returncode, result.stderr) == (
        2,
        "OTEL_TRACES_EXPORTER: the exporter 'nonesuch' is not installed.\n",
    )


async def test_a_unix_socket_and_an_admin_port_are_shared_and_ctrl_c_ends_all(rig, tmp_path):
    config = config_for(await rig.backend(), admin={"listen": "127.0.0.1:0"}) | TWO
    weir = await rig.process(config, env={"WEIR_LISTEN": f"unix:{tmp_path}/api"})
    weir.url = "http://localhost"
    async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(f"{tmp_path}/api")) as local:
        assert (await replace(weir, http=local).chat()).content == "Hello."
        assert (await local.get("http://localhost/metrics")).status == 404
    await reaches(weir, 'weir_requests_total{error_type=""', 1)
    for pid in [*(line["pid"] for line in events(weir, "worker ready")), weir.process.pid]:
        os.kill(pid, signal.SIGINT)
    assert (await weir.process.wait(), list(tmp_path.iterdir()), events(weir, "worker stopped")) == (0, [], [])


ENGINE = """
import os, sys
from aiohttp import web

async def chat(request):
    message = {"role": "assistant", "content": str(os.getpid())}
    return web.json_response({"choices": [{"index": 0, "finish_reason": "stop", "message": message}]})

async def until_input_ends(app):
    import asyncio
    asyncio.get_running_loop().add_reader(0, os._exit, 0)

app = web.Application()
app.router.add_post("/v1/chat/completions", chat)
app.on_startup.append(until_input_ends)
web.run_app(app, path=sys.argv[1].removeprefix("--socket="), print=None)
"""
LOCAL = {"backends": {"b": {"type": "local"}}, "models": {"m": {"targets": [{"backend": "b", "model": "a/b"}]}}}


def scripted_engine(folder: Path, script):
    (folder / "local_engine").mkdir()
    (folder / "local_engine" / "__init__.py").touch()
    (folder / "local_engine" / "__main__.py").write_text(script)
    return {"PYTHONPATH": f"{folder}:{ROOT}"}


async def test_one_engine_serves_all_workers_and_outlives_any(rig, tmp_path):
    one, two = await pair(rig, LOCAL, env=scripted_engine(tmp_path, ENGINE))
    (engine,) = {(await each.chat()).content for each in (one, two)}
    os.kill(one.pid, signal.SIGKILL)
    await until(lambda: len(events(one, "worker ready")) == 3)
    with frozen(two.pid):
        assert (await one.chat()).content == engine
    os.kill(int(engine), signal.SIGKILL)
    await until(lambda: events(one, "engine stopped"))
    await reaches(one, "weir_backend_up", 1)
    (restarted,) = {(await each.chat()).content for each in (one, two)}
    await until(lambda: len(events(one, "engine ready")) == 2)
    assert [str(line["pid"]) for line in events(one, "engine ready")] == [engine, restarted]
    assert (await two.send("GET", "/readyz")).status == 200
    assert (await one.stop())[0] == 0
    assert is_gone(restarted)


def test_an_engine_that_cannot_run_ends_the_gateway(tmp_path):
    script = "import sys; print('No such model.', file=sys.stderr); sys.exit(2)"
    result = serve_once(tmp_path, LOCAL, **scripted_engine(tmp_path, script))
    assert (result.returncode, set(result.stderr.splitlines())) == (1, {"No such model."})


def test_one_worker_loads_none_of_this():
    code = "import sys, gateway.server.server; print([m for m in sys.modules if 'workers' in m or 'merging' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT) == "[]\n"
