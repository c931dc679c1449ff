"""What the page is told of the traffic."""

import asyncio
import json

import pytest

from adapters.base import Load
from gateway.dashboard.explanations import EXPLANATIONS, TO_REPLIES
from gateway.history.journal import RECENT
from gateway.history.summaries import REPLY_REPAIRS
from gateway.history.sums import bin_of, counts, quantile
from gateway.history.timeline import Timeline
from gateway.history.traffic import TrafficStep, total
from gateway.record import Record
from normalizers.repairs import Repair, Repairs
from tests.gateway.dashboard.reading import LEAKY, data, detail, numbers, pair
from tests.harness import HANG, HI, RESET, WEATHER, chunk, fail, raw, say


def test_every_repair_has_a_sentence():
    assert set(EXPLANATIONS) == set(Repair)
    assert set(TO_REPLIES) == REPLY_REPAIRS
    assert all(each["text"].endswith(".") and each["text"].count("`") % 2 == 0 for each in EXPLANATIONS.values())


async def test_a_failover_counts_against_one_backend_and_its_repairs_against_the_other(rig, stream):
    weir = await pair(rig, fail(503, "Busy."), say("Four.<|im_end|>"))
    assert (await weir.chat(stream=stream)).status == 200
    await weir.chat(model="unknown")
    seen = await data(weir, "overview")
    first, second = seen["backends"]
    assert seen["total"].items() >= {"repaired": 1, "refused": 1, "prompt_tokens": 11, "completion_tokens": 7}.items()
    assert sum(step.get("repaired", 0) for step in seen["steps"]) == 1
    assert (first["total"]["failed"], first["faults"], first["last_fault"]) == (1, {"backend_error": 1}, "answered 503")
    assert (first["total"]["p50"], second["total"]["count"], second["total"]["repaired"]) == (None, 1, 1)
    assert bool(second["total"]["first_p50"]) == stream
    assert seen["repairs"] == [{"name": "end_of_turn", "mode": "on", "backend": "second", "model": "m", "count": 1}]
    request = await detail(weir)
    failed, answered = request["attempts"]
    assert (failed["backend"], failed["error"], answered["error"]) == ("first", "backend_error", "")
    assert 0 <= failed["began"] < failed["ended"] <= answered["began"] < answered["ended"] <= request["ended"]


async def test_a_backends_latency_is_that_of_its_own_attempt(rig):
    weir = await pair(rig, raw(0.1, b"Busy.", status=503), say("Hi"))
    await weir.chat(stream=True)
    seen, request = await data(weir, "overview"), await detail(weir)
    own, attempt = seen["backends"][1]["total"], request["attempts"][1]
    assert seen["total"]["p50"] == pytest.approx(request["ended"], rel=0.1)
    assert own["p50"] == pytest.approx(attempt["ended"] - attempt["began"], rel=0.1)
    assert own["first_p50"] == pytest.approx(request["first_content"] - attempt["began"], rel=0.1)


async def test_a_bad_request_is_not_the_backends_failure(rig):
    weir = await rig.weir(fail(400, "No."))
    await weir.chat()
    (backend,) = (await data(weir, "overview"))["backends"]
    assert (backend["total"]["count"], backend["faults"], backend["last_fault"]) == (1, {}, None)


async def test_an_open_breaker_a_queue_and_an_engines_load_show(rig):
    settings = {"breaker_failures": 1, "concurrency": 1}
    weir = await rig.weir(fail(503, "Busy."), raw(HANG), settings=settings, retries={"count": 0})
    await weir.chat()
    waiting = [asyncio.create_task(weir.chat()) for _ in range(3)]
    weir.service.backends[0].load_watch.report = Load(running=4, waiting=2, kv_usage=0.5, preemptions=0)
    async with asyncio.timeout(10):
        while (backend := (await data(weir, "overview"))["backends"][0])["queued"] < 2:
            continue
    assert (backend["state"], backend["active"]) == ("out_of_turn", 1)
    assert backend["engine"] == {"running": 4, "waiting": 2, "kv_usage": 0.5}
    for task in waiting:
        task.cancel()


async def test_a_stream_that_broke_has_failed_whatever_its_status(rig):
    weir = await rig.weir(raw(chunk(role="assistant", content="Hel"), RESET))
    await weir.chat(stream=True)
    assert (await detail(weir)).items() >= {"status": 200, "outcome": "failed"}.items()


@pytest.mark.parametrize(
    ("query", "places"),
    [
        ({}, [3, 2, 1]),
        ({"show": "errors"}, [3]),
        ({"show": "repaired"}, [2]),
        ({"backend": "b"}, [2, 1]),
        ({"repair": "text_tool_call"}, [2]),
        ({"repair": "text"}, []),
        ({"q": "404 NOBODY"}, [3]),
        ({"repair": "text_tool_call", "mode": "observe"}, []),
        ({"model": "m", "key": "", "span": "5m"}, [2, 1]),
        ({"user": "ann"}, []),
        ({"q": "same-id"}, [2, 1]),
        ({"q": "same-id", "show": "errors"}, []),
    ],
)
async def test_requests_can_be_filtered(rig, query, places):
    weir = await rig.weir(say("Hello."), say(LEAKY))
    for _ in range(2):
        await weir.post("/v1/chat/completions", {"x-request-id": "same-id"}, messages=HI, tools=[WEATHER])
    await weir.chat(model="nobody")
    listed = (await data(weir, "requests", **query))["requests"]
    assert [numbers(weir).index(each["number"]) + 1 for each in listed] == places


async def test_an_error_outlasts_a_busy_minute(rig):
    weir = await rig.weir()
    await weir.chat()
    await weir.chat(model="nobody")
    first = numbers(weir)[0]
    for number in range(RECENT):
        weir.service.telemetry.journal.add(Record("id", Repairs({}), number=number, ended=1))
    listed = await data(weir, "requests", show="errors")
    assert (listed["kept"], [each["model"] for each in listed["requests"]]) == (RECENT + 1, ["nobody"])
    assert (await weir.send("GET", f"/ui/data/requests/{first}")).error["code"] == "not_kept"


async def test_a_wildcards_models_are_told_apart_up_to_a_point(rig):
    weir = await rig.weir(models={"*": {"targets": [{"backend": "b"}]}})
    for number in range(50):
        await weir.chat(model=f"model-{number}", stop="END")
    counts = {each["model"]: each["count"] for each in (await data(weir, "overview"))["repairs"]}
    assert (counts["model-0"], counts["*"], len(counts)) == (1, 18, 33)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("overview?span=week", 400),
        ("requests?before=then", 400),
        ("requests/x", 404),
        (f"requests/{'9' * 5000}", 404),
        ("wire/{}", 404),
        ("recording/{}", 404),
    ],
    ids=["span", "page", "word", "huge", "uncaptured", "unrecorded"],
)
async def test_a_bad_question_gets_a_plain_error(rig, path, status):
    weir = await rig.weir()
    await weir.chat()
    reply = await weir.send("GET", f"/ui/data/{path.format(*numbers(weir))}")
    assert (reply.status, len(json.dumps(reply.error)) < 300) == (status, True)


def test_each_span_forgets_what_is_older_than_it():
    timeline = Timeline(TrafficStep)
    for second in range(0, 2 * 86400, 20):
        timeline.at(second).requests.outcomes["ok"] += 1

    def count(span, now):
        return total(timeline.steps(span, now)).requests.outcomes["ok"]

    assert [count(span, 2 * 86400 - 1) for span in ("5m", "1h", "24h")] == [15, 180, 4320]
    assert [count(span, 2 * 86400 + 3599) for span in ("5m", "1h")] == [0, 0]
    assert all(len(steps) <= 60 for steps in timeline._spans.values())


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_a_quantile_is_within_a_tenth(share):
    histogram, values = counts(), [0.001 * 1.01**power for power in range(1000)]
    for value in values:
        histogram[bin_of(value)] += 1
    assert quantile(histogram, share) == pytest.approx(values[int(1000 * share)], rel=0.1)
