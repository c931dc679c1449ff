"""Breakers, health checks, queues and fallbacks, through a gateway."""

import asyncio

import pytest

from tests.harness import DONE, HANG, WEATHER, answer, chunk, fail, raw, say


async def pair(rig, first, second=None, model=None, probes=None, **policy):
    a, b = await rig.backend(*first, probes=probes), await rig.backend(second or say("b"))
    backends = {"a": {"type": "vllm", "url": a.url, **policy}, "b": {"type": "vllm", "url": b.url}}
    models = {"m": {"targets": [{"backend": "a"}, {"backend": "b"}], **(model or {})}}
    return await rig.gateway(backends=backends, models=models), a, b


async def answerers(weir, count):
    replies = [await weir.chat() for _ in range(count)]
    return " ".join(reply.headers["x-weir-backend"] + reply.headers["x-weir-attempts"] for reply in replies)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_a_breaker_spares_a_failing_backend_and_lets_it_back(rig):
    weir, *_ = await pair(rig, [fail(500, "No."), fail(500, "No."), say("a")], breaker_failures=2, breaker_cooldown=1)
    assert await answerers(weir, 3) == "b2 b2 b1"
    await asyncio.sleep(1.05)
    assert await answerers(weir, 2) == "a1 a1"


@pytest.mark.parametrize("mistake", [fail(400, "Bad."), fail(500, "Failed to parse tool call arguments as JSON")])
async def test_a_clients_mistakes_never_count_against_a_backend(rig, mistake):
    weir, *_ = await pair(rig, [mistake], breaker_failures=1)
    assert await answerers(weir, 3) == "a1 a1 a1"


async def test_a_backend_that_hangs_is_taken_out(rig):
    hung, other = await rig.backend(raw(HANG)), await rig.backend()
    backends = {"a": {"url": hung.url, "breaker_failures": 1}, "b": {"url": other.url}}
    models = {"m": {"targets": [{"backend": "a"}, {"backend": "b"}]}}
    weir = await rig.gateway(backends=backends, models=models, timeouts={"total": 1})
    assert [(await weir.chat()).status for _ in range(2)] == [504, 200]


async def test_the_last_target_is_tried_whatever_its_breaker_says(rig):
    weir = await rig.weir(
        *[fail(500, "No.")] * 3, say("Back."), settings={"breaker_failures": 1, "breaker_cooldown": 60}
    )
    assert [(await weir.chat()).status for _ in range(2)] == [502, 200]


async def test_health_checks_find_an_outage_with_no_request_and_its_end(rig, log):
    weir, a, _ = await pair(rig, [say("a")], health_interval=0.05)
    a.unavailable = True
    await until(lambda: any(line["event"] == "backend unhealthy" for line in log))
    assert await answerers(weir, 1) == "b1"
    a.unavailable = False
    await until(lambda: any(line["event"] == "backend healthy" for line in log))
    assert await answerers(weir, 1) == "a1"


async def test_the_retry_budget_leaves_one_retry(rig):
    weir = await rig.weir(fail(503, "Busy."), retries={"count": 5, "delay": 0.001})
    attempts = [int((await weir.chat()).headers["x-weir-attempts"]) for _ in range(10)]
    assert (attempts[0], attempts[-1]) == (6, 2)


async def test_the_least_busy_target_gets_the_request(rig):
    weir, a, b = await pair(rig, [raw(HANG)], raw(HANG), {"balance": "least_busy"})
    for _ in range(10):
        rig.callback(asyncio.create_task(weir.chat()).cancel)
    await until(lambda: len(a.requests + b.requests) == 10)
    assert len(a.requests) == 5


async def test_a_conversation_returns_to_its_target(rig):
    weir, *_ = await pair(rig, [say("a")], model={"balance": "prefix"})

    async def homes(topic):
        turns = [{"role": "user", "content": topic}, {"role": "assistant", "content": "So."}] * 3
        return frozenset([(await weir.chat(messages=turns[:length])).content for length in (1, 3, 5)])

    assert {await homes(f"Topic {number}") for number in range(12)} == {frozenset("a"), frozenset("b")}


async def test_a_full_backend_queues_in_order_and_then_refuses(rig):
    go_on = asyncio.Event()
    weir = await rig.weir(raw(go_on, chunk("stop", content="a")), settings={"concurrency": 1, "queue": 3})
    (queue,), tasks = (backend.queue for backend in weir.service.snapshot.router.backends.values()), []
    for number in range(4):
        tasks.append(asyncio.create_task(weir.chat(seed=number)))
        await until(lambda: queue.load == len(tasks))
    refused = await weir.chat()
    assert (refused.status, refused.error["code"], refused.headers["Retry-After"]) == (503, "backend_overloaded", "1")
    tasks.pop(2).cancel()
    await until(lambda: queue.load == 3)
    go_on.set()
    await asyncio.gather(*tasks)
    assert ([seen.body["seed"] for seen in weir.backend.requests], queue.load) == ([0, 1, 3], 0)


async def test_a_request_that_waits_too_long_goes_to_the_next_target(rig):
    weir, a, _ = await pair(rig, [raw(HANG)], concurrency=1, queue_timeout=0.05)
    rig.callback(asyncio.create_task(weir.chat()).cancel)
    await a.called.wait()
    assert await answerers(weir, 1) == "b1"


@pytest.mark.parametrize(("words", "sent_to"), [("The maximum context length is 9.", ["m", "large"]), ("Bad.", ["m"])])
async def test_only_an_overflow_goes_to_the_larger_model(rig, stream, words, sent_to):
    models = {"m": {"targets": [{"backend": "b"}], "on_overflow": "large"}, "large": {"targets": [{"backend": "b"}]}}
    weir = await rig.weir(answer({"error": words}, 400), say("Fits."), models=models)
    reply = await weir.chat(stream=stream)
    assert ([seen.body["model"] for seen in weir.backend.requests], reply.status == 200) == (sent_to, len(sent_to) == 2)


@pytest.mark.parametrize(("order", "failures"), [("uv", 0), ("vu", 1)])
async def test_a_target_that_cannot_honour_a_request_is_passed_over(rig, order, failures):
    unable, able = await rig.backend(), await rig.backend(*[fail(503, "Busy.")] * failures, say("Able."))
    backends = {"u": {"type": "ollama", "url": unable.url}, "v": {"type": "vllm", "url": able.url}}
    weir = await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": name} for name in order]}})
    assert ((await weir.chat(logit_bias={"1": 5})).content, unable.requests) == ("Able.", [])


async def test_when_the_last_target_is_down_the_one_before_has_the_last_word(rig):
    limited, down = await rig.backend(fail(429, "Later.", {"Retry-After": "60"})), await rig.backend(fail(500, "No."))
    backends = {"a": {"url": limited.url}, "b": {"url": down.url, "breaker_failures": 1, "breaker_cooldown": 60}}
    weir = await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": "a"}, {"backend": "b"}]}})
    await weir.chat()
    reply = await weir.chat()
    assert (reply.status, reply.headers["Retry-After"], reply.headers["x-weir-attempts"]) == (429, "60", "2")


async def test_a_backends_name_is_safe_in_a_header(rig):
    backend = await rig.backend()
    weir = await rig.gateway(
        backends={"é\r\nx": {"url": backend.url}}, models={"m": {"targets": [{"backend": "é\r\nx"}]}}
    )
    assert (await weir.chat()).headers["x-weir-backend"] == "%C3%A9%0D%0Ax"


async def test_a_refusal_of_one_model_leaves_the_backends_others_in_turn(rig):
    async def by_model(request, body):
        return await (fail(403, "Forbidden.") if body["model"] == "barred" else say("a"))(request, body)

    a, b = await rig.backend(by_model), await rig.backend(say("b"))
    backends = {"a": {"url": a.url, "breaker_failures": 2, "breaker_cooldown": 600}, "b": {"url": b.url}}
    weir = await rig.gateway(backends=backends, models={"*": {"targets": [{"backend": "a"}, {"backend": "b"}]}})
    replies = [await weir.chat(model=model) for model in ("barred", "barred", "open", "barred")]
    assert [reply.content + reply.headers["x-weir-attempts"] for reply in replies] == ["b2", "b2", "a1", "b1"]


async def test_a_model_that_ignores_one_prompts_tool_choice_is_not_ill(rig):
    weir = await rig.weir(say("No call."), kind="openai", model="gpt-4o", settings={"breaker_failures": 1})
    assert (await weir.chat(tools=[WEATHER], tool_choice="required")).error["code"] == "tool_choice_ignored"
    assert weir.service.backends[0].healthy


async def test_a_stream_that_ends_empty_and_lingers_is_asked_again(rig):
    weir = await rig.weir(raw(DONE, HANG), say("Hello."))
    assert (await weir.chat(stream=True)).content == "Hello."
