"""A replica that accepts requests and answers none, and those that only look like one."""

import asyncio
from itertools import count

import pytest

from gateway.backends import stalls
from tests.gateway.backends.replica import MODEL, STORY, Replica, fleet, hurry, vllm_metrics
from tests.gateway.backends.test_backends import until
from tests.harness import fail

LONG = [{"role": "user", "content": "word " * 200_000}]


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    hurry(monkeypatch)


def hung(**fields):
    return Replica(gate=asyncio.Event(), **fields)


async def fifteen_seconds():
    for _ in range(30):
        await asyncio.sleep(stalls.TICK)


@pytest.mark.parametrize("kind", ["vllm", "llamacpp"])
async def test_its_requests_move_on_and_it_gets_no_more_until_it_answers(rig, stream, kind):
    first = hung(kind=kind)
    weir = await fleet(rig, first, Replica(kind))
    backend = weir.service.backends[0]
    moved, spared = await weir.chat(stream=stream), await weir.chat(stream=stream)
    assert [(each.content, each.headers["x-weir-attempts"]) for each in (moved, spared)] == [(STORY, "2"), (STORY, "1")]
    assert backend.status()[:2] == ("stalled", "accepts requests, and has answered none for 10 s")
    async with weir.http.get(f"{weir.url}/metrics") as page:
        assert 'weir_backend="a",weir_replica="",weir_state="stalled"} 1' in await page.text()
    first.gate.set()
    await until(lambda: not backend.stalled)
    assert ((await weir.chat()).headers["x-weir-backend"], backend.breaker.failures) == ("a", 0)


async def test_the_record_says_what_a_request_waits_for_and_what_it_passed_over(rig, monkeypatch):
    first, second, records = hung(), hung(passes_trials=True), []
    weir = await fleet(rig, first, second, settings={"concurrency": 1})
    context = weir.service.context
    monkeypatch.setattr(weir.service, "context", lambda record: records.append(record) or context(record))
    tasks = [asyncio.create_task(weir.chat())]
    await until(lambda: second.bodies)
    tasks.append(asyncio.create_task(weir.chat()))
    await until(lambda: weir.service.backends[1].queue.waiting)
    assert [record.waits_for for record in records] == ["first_output", "queue"]
    assert [(each.backend, each.reason[:16]) for each in records[1].passed_over] == [("a", "accepts requests")]
    status = weir.service.backends[1].status()
    assert (status.state, status.waiting, status.longest_wait > 0) == ("busy", 2, True)
    second.gate.set()
    await asyncio.gather(*tasks)
    assert [record.waits_for for record in records] == [None, None]


async def test_those_in_its_queue_move_on_too(rig):
    first = hung()
    weir = await fleet(rig, first, Replica(), settings={"concurrency": 1})
    replies = await asyncio.gather(*(weir.chat() for _ in range(5)))
    assert ({reply.headers["x-weir-backend"] for reply in replies}, weir.service.backends[0].queue.load) == ({"b"}, 0)


async def test_an_embedding_server_gets_a_trial_of_its_own_kind(rig):
    first = hung()
    weir = await fleet(rig, first, Replica())
    assert (await weir.post("/v1/embeddings", input="Secret")).headers["x-weir-backend"] == "b"
    assert first.trials[0]["input"] == "Hi"


async def test_a_reranker_gets_a_trial_on_its_own_route(rig):
    first = hung()
    weir = await fleet(rig, first, Replica())
    assert (await weir.post("/v1/rerank", query="Secret", documents=["Secret"])).headers["x-weir-backend"] == "b"
    assert first.trials[0] == {"model": MODEL, "query": "Hi", "documents": ["Hi"]}


@pytest.mark.parametrize("sign", ["trial", "tokens", "cache", "slots"])
async def test_a_silent_server_that_shows_a_sign_of_life_is_left_alone(rig, sign):
    ticks = count(1)
    first = {
        "trial": hung(passes_trials=True),
        "tokens": hung(metrics=lambda: vllm_metrics(generated=next(ticks))),
        "cache": hung(metrics=lambda: vllm_metrics(cache=next(ticks) / 1000)),
        "slots": hung(kind="llamacpp", slots=[{}], metrics=lambda: first.slots[0].update(id_task=next(ticks)) or ""),
    }[sign]
    weir = await fleet(rig, first, Replica())
    task = asyncio.create_task(weir.chat())
    await until(lambda: first.bodies)
    await fifteen_seconds()
    assert (weir.service.backends[0].stalled, bool(first.trials)) == (False, sign == "trial")
    first.gate.set()
    assert (await task).headers["x-weir-attempts"] == "1"


@pytest.mark.parametrize(
    ("kind", "body"), [("vllm", {"messages": LONG, "stream": True}), ("openai", {})], ids=["prefill", "unstreamed"]
)
async def test_a_request_that_explains_the_silence_is_not_cut(rig, kind, body):
    first = hung(kind=kind, metrics=vllm_metrics)
    weir = await fleet(rig, first, Replica(), settings={"health_interval": 60})
    task = asyncio.create_task(weir.chat(**body))
    await until(lambda: weir.service.backends[0].stalled)
    await fifteen_seconds()
    assert (await weir.chat()).headers["x-weir-backend"] == "b"
    first.gate.set()
    assert (await task).headers["x-weir-attempts"] == "1"


async def test_nothing_explains_a_silence_that_takes_in_health_checks(rig):
    weir = await fleet(rig, hung(frozen=True), Replica())
    assert (await weir.chat(messages=LONG)).headers["x-weir-backend"] == "b"


@pytest.mark.parametrize(("others", "settings"), [(0, {}), (1, {"health_interval": 0}), (1, {"type": "openai"})])
async def test_a_lone_an_unchecked_and_a_hosted_backend_get_no_trial_for_one_request(rig, others, settings):
    first = hung()
    weir = await fleet(rig, first, *[Replica()] * others, settings=settings)
    task = asyncio.create_task(weir.chat())
    await until(lambda: first.bodies)
    await fifteen_seconds()
    watch = weir.service.backends[0].stall_watch
    assert 0 < watch.silent_for < watch.heard_ago
    first.gate.set()
    assert ((await task).headers["x-weir-attempts"], first.trials, watch.silent_for) == ("1", [], 0)


async def test_a_hosted_backend_on_which_several_wait_is_examined(rig):
    weir = await fleet(rig, hung(kind="openai"), Replica())
    replies = await asyncio.gather(*(weir.chat(stream=True) for _ in range(3)))
    assert [reply.headers["x-weir-backend"] for reply in replies] == ["b"] * 3


async def test_if_all_others_fail_a_stalled_replica_is_waited_for(rig):
    slow, broken = await hung().start(rig), await rig.backend(fail(500, "No."))
    backends = {"a": {"type": "vllm", "url": slow.url}, "b": {"url": broken.url, "breaker_failures": 99}}
    weir = await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": "a"}, {"backend": "b"}]}})
    task = asyncio.create_task(weir.chat())
    await until(lambda: len(slow.bodies) == 2)
    later = asyncio.create_task(weir.chat())
    await until(lambda: len(slow.bodies) == 3)
    assert len(broken.requests) == 6, "Each had its retries first."
    slow.gate.set()
    assert [(await each).content for each in (task, later)] == [STORY] * 2
