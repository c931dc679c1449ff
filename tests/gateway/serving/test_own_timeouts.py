"""Timeouts on a backend, a model and a target."""

import pytest

from tests.harness import DONE, HANG, answer, chunk, raw, say

PLACES = ("backend", "model", "target")
SLOW = raw(0.3, chunk("stop", content="Slow."), DONE)


async def fleet(rig, first, second, top=None, **timeouts):
    a, b = await rig.backend(first), await rig.backend(second)
    backends = {"a": {"type": "vllm", "url": a.url, "timeouts": timeouts.get("backend")}, "b": {"url": b.url}}
    targets = [{"backend": "a", "timeouts": timeouts.get("target")}, {"backend": "b"}]
    models = {"m": {"targets": targets, "timeouts": timeouts.get("model")}}
    return await rig.gateway(backends=backends, models=models, timeouts=top, retries={"count": 0})


@pytest.mark.parametrize("place", ["backend", "target"])
@pytest.mark.parametrize("which", ["first_event", "total"])
async def test_one_targets_timeout_fails_over_and_does_not_bind_the_next(rig, stream, place, which):
    weir = await fleet(rig, raw(HANG), SLOW, **{place: {which: 0.05}})
    assert (await weir.chat(stream=stream)).content == "Slow."


async def test_a_backends_first_event_bounds_embeddings(rig):
    weir = await fleet(rig, raw(HANG), answer({"data": [{"embedding": [1.0]}]}), backend={"first_event": 0.05})
    assert (await weir.post("/v1/embeddings", input="Hi")).headers["x-weir-backend"] == "b"


@pytest.mark.parametrize(("which", "attempts"), [("first_event", "2"), ("total", "1")])
async def test_a_models_first_event_is_for_each_attempt_and_its_total_for_all(rig, which, attempts):
    weir = await fleet(rig, raw(HANG), raw(HANG), model={which: 1})
    reply = await weir.chat()
    assert (reply.status, reply.headers["x-weir-attempts"]) == (504, attempts)
    assert f"1 s (`timeouts.{which}`)" in reply.error["message"]


@pytest.mark.parametrize("place", PLACES)
async def test_idle_can_be_set_in_each_place(rig, place):
    weir = await fleet(rig, raw(chunk(content="Half"), HANG), say("No."), **{place: {"idle": 0.05}})
    assert "0.05 s (`timeouts.idle`)" in (await weir.chat(stream=True)).error["message"]


@pytest.mark.parametrize("which", ["first_event", "total"])
@pytest.mark.parametrize(("general", "special"), [("top", "backend"), ("backend", "model"), ("model", "target")])
async def test_the_more_special_place_may_allow_longer(rig, which, general, special):
    weir = await fleet(rig, SLOW, say("No."), **{general: {which: 0.05}, special: {which: 60}})
    assert (await weir.chat(stream=True)).content == "Slow."


async def test_the_configs_first_event_leaves_an_unstreamed_reply_alone(rig):
    weir = await fleet(rig, SLOW, say("No."), top={"first_event": 0.05})
    assert (await weir.chat()).content == "Slow."


async def test_a_backend_has_its_own_time_to_connect(rig):
    weir = await fleet(rig, say("a"), say("b"), backend={"connect": 0.5})
    assert [backend.adapter.limits.connect_timeout for backend in weir.service.backends] == [0.5, 5]
