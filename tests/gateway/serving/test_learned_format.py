"""A format that only the server's template shows is learned beside the requests."""

import asyncio

import pytest

from gateway.backends import template
from gateway.commands.explain import explain
from tests.gateway.recording.studio import result
from tests.harness import WEATHER, say
from tests.normalizers.templates import INVENTED

TEMPLATE = INVENTED["object"]
OSLO = [("get_weather", {"city": "Oslo"})]
TURN = say(TEMPLATE.turn("One moment.", "Hm.", OSLO))


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(template, "_FIRST_WAIT", 30)


def server(before_probe=None):
    """`before_probe` is awaited before a probe conversation is rendered."""

    async def apply(chat):
        if before_probe and "zqquestion" in str(chat):
            await before_probe()
        return {"prompt": TEMPLATE.render(chat)}

    return {"kind": "llamacpp", "model": "bot", "probes": {"/apply-template": apply}}


async def test_the_first_reply_is_read_in_it_and_it_is_learned_once(rig):
    weir = await rig.weir(TURN, **server())
    reply = await weir.chat(tools=[WEATHER])
    assert (reply.content, reply.message["reasoning_content"], reply.calls) == ("One moment.", "Hm.", OSLO)
    rendered = weir.backend.probed.count("/apply-template")
    assert (await weir.chat(tools=[WEATHER], stream=True)).calls == OSLO
    assert weir.backend.probed.count("/apply-template") == rendered < 16


async def test_a_template_that_hangs_holds_no_request_up(rig, monkeypatch):
    monkeypatch.setattr(template, "_FIRST_WAIT", 0)
    going_on = asyncio.Event()
    weir = await rig.weir(TURN, **server(going_on.wait))
    assert (await weir.chat(tools=[WEATHER])).calls == []
    going_on.set()


async def test_of_a_template_that_writes_without_end_little_is_held(rig):
    under_way, most = 0, 0

    async def apply(chat):
        nonlocal under_way, most
        under_way += 1
        most = max(most, under_way)
        await asyncio.sleep(0.01)
        under_way -= 1
        return {"prompt": TEMPLATE.render(chat) + "x" * 300_000}

    weir = await rig.weir(TURN, **server() | {"probes": {"/apply-template": apply}})
    assert (await weir.chat(tools=[WEATHER])).calls == []
    assert most <= 5  # One more asks whether the prompt opens the reasoning.


async def test_a_study_that_failed_is_made_again(rig, monkeypatch):
    monkeypatch.setattr(template, "_FIRST_RETRY", 0)
    faults = [RuntimeError()]

    async def fail_once():
        if faults:
            raise faults.pop()

    weir = await rig.weir(TURN, **server(fail_once))
    await weir.chat(tools=[WEATHER])
    assert (await weir.chat(tools=[WEATHER])).calls == OSLO


async def test_a_profile_from_the_config_is_used_as_it_is(rig):
    models = {"m": {"targets": [{"backend": "b", "profile": "generic"}]}}
    assert (await (await rig.weir(TURN, models=models, **server())).chat(tools=[WEATHER])).calls == []


async def test_a_recording_keeps_what_was_learned(studio):
    live = await (await studio.recorder(TURN, **server())).chat(tools=[WEATHER])
    assert live.calls == OSLO
    assert result(await (await studio.player(1)).chat(tools=[WEATHER])) == result(live)


async def test_explain_shows_it(rig, capsys):
    weir = await rig.weir(**server())
    await explain(weir.service.snapshot.config, "m")
    shown = " ".join(capsys.readouterr().out.split())
    assert """from template calls '<|do|>{"op": "get_weather", "with": {"city": "Oslo"}}<|done|>'""" in shown
    assert "reasoning '<mull>...</mull>' headers '<|as|>assistant' end of turn '<|over|>'" in shown
