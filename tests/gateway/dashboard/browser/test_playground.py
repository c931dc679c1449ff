"""The playground, as a conversation."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.chromium import SIDEWAYS
from tests.gateway.dashboard.reading import ADMIN, CAPTURE, KEYS, LEAKY, USER, data, reconfigure
from tests.harness import DONE, HANG, HI, WEATHER, chunk, fail, raw, say

pytestmark = pytest.mark.asyncio(loop_scope="package")
SEED = 2**63 - 1  # Too long for a number of JavaScript's.


async def enter(page, weir, key=None):
    await page.goto(f"{weir.admin_url}/ui#/playground")
    if key:
        page.expected.append("401")
        await page.get_by_label("Admin key").fill(key)
        await page.keyboard.press("Enter")
    await expect(page.locator("select")).to_have_value("m")


async def send(page, text=None):
    if text is not None:
        await page.get_by_label("Message").fill(text)
    await page.get_by_role("button", name="Send").click()


@pytest.mark.parametrize("width", [1200, 340], ids=["desk", "phone"])
async def test_a_conversation_with_a_tool(rig, page, width):
    weir = await rig.weir(say(LEAKY), say("It is 4 °C."), say("Yes."))
    await page.set_viewport_size({"width": width, "height": 700})
    await enter(page, weir)
    await expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
    if width < 900:
        await page.get_by_text("Parameters and tools").click()
    await page.get_by_label("Offer tools").check()
    for label, value in {"System": "Be brief.", "Temperature": "0", "Other fields": f'{{"seed": {SEED}}}'}.items():
        await page.get_by_label(label).fill(value)
    await send(page, "Weather?")
    await page.get_by_label("Result of get_weather").fill('{"celsius": 4}')
    await expect(page.locator(".answer .chip")).to_contain_text(["reasoning_tags", "text_tool_call"])
    await send(page)
    await expect(page.locator(".answer footer").nth(1)).to_contain_text("7 tokens")
    await send(page, "Cold?")
    await expect(page.locator(".answer .content dd")).to_have_text(["It is 4 °C.", "Yes."])
    await expect(page.locator(".answer").last).to_be_in_viewport()
    assert await page.evaluate(SIDEWAYS) == 0

    body = weir.backend.body
    assert (body["temperature"], body["seed"], body["tools"], "top_p" in body) == (0, SEED, [WEATHER], False)
    said = ["Be brief.", "Weather?", None, '{"celsius": 4}', "It is 4 °C.", "Cold?"]
    assert [message["content"] or None for message in body["messages"]] == said
    assert body["messages"][2]["tool_calls"][0]["id"] == body["messages"][3]["tool_call_id"]
    await page.get_by_role("button", name="New chat").click()
    await send(page, "Hi.")
    await expect(page.locator(".answer dd")).to_have_text(["Yes."])
    assert weir.backend.body["messages"][1:] == HI


async def test_it_streams_on_the_admin_port_with_a_clients_key(rig, page):
    go_on = asyncio.Event()
    slow = raw(chunk(role="assistant", content="Let me look."), go_on, chunk(content="<|im_end|>"), chunk("stop"), DONE)
    weir = await rig.weir(slow, admin={"listen": "127.0.0.1:0", **CAPTURE}, keys={"app": KEYS["app"]})
    await enter(page, weir)
    await page.get_by_label("Key", exact=True).fill(USER)
    await send(page)
    await expect(page.locator(".answer dd")).to_have_text(["Let me look."])
    go_on.set()
    await page.get_by_role("link", name="Open this request").click()
    await expect(page.locator(".side del")).to_have_text("<|im_end|>")
    assert USER not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_a_double_click_sends_once_and_stop_needs_no_message(rig, page):
    weir = await rig.weir(raw(chunk(role="assistant", content="One"), HANG))
    await enter(page, weir)
    await page.get_by_role("button", name="Send").dblclick()
    await expect(page.locator(".answer dd")).to_have_text(["One"])
    await expect(page.get_by_label("Message")).to_be_empty()
    assert (len(weir.backend.requests), weir.backend.hung_up.is_set()) == (1, False)
    await page.get_by_role("button", name="Stop").click()
    await asyncio.wait_for(weir.backend.hung_up.wait(), 20)
    await expect(page.locator(".answer dd")).to_have_text(["One", "stopped by you"])


async def test_a_failure_is_explained_and_loses_nothing(rig, page):
    weir, page.expected = await rig.weir(fail(400, "Too hot."), say("Hello.")), ["400"]
    await enter(page, weir)
    await page.get_by_label("Other fields").fill("{seed")
    await send(page, "Hi.")
    await expect(page.locator("textarea:invalid")).to_have_value("{seed")
    await page.get_by_label("Other fields").fill("")
    await send(page)
    await expect(page.locator(".answer .error dd")).to_contain_text("Too hot.")
    await expect(page.get_by_label("Message")).to_have_value("Hi.")
    await page.get_by_role("button", name="Try again").click()
    await expect(page.locator(".answer dd")).to_have_text(["Hello."])
    assert [seen.body["messages"] for seen in weir.backend.requests] == [HI, HI]


async def test_the_models_follow_the_config_and_the_draft_outlasts_a_reload(rig, page):
    weir = await rig.weir()
    await enter(page, weir)
    await send(page, "Hi.")
    await expect(page.get_by_role("link", name="Open this request")).to_be_visible()
    await page.get_by_label("Message").fill("Half a thought")
    reconfigure(weir, models=["m", "new"])
    await page.locator("select").select_option("new")
    await page.reload()
    await expect(page.locator("select")).to_have_value("new")
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")
    await expect(page.locator(".thread")).to_contain_text("Hello.")


async def test_it_notices_a_lost_connection_and_a_removed_key(rig, page):
    weir, page.expected = await rig.weir(keys=KEYS), ["ERR_INTERNET_DISCONNECTED"]
    await enter(page, weir, ADMIN)
    await page.get_by_label("Message").fill("Half a thought")
    await page.context.set_offline(True)
    await expect(page.locator("#live")).to_have_text("Offline")
    await page.context.set_offline(False)
    await expect(page.locator("#live")).to_have_text("Live")
    reconfigure(weir, keys={"next": {"secret": "next-admin-key", "admin": True}})
    await page.get_by_label("Admin key").fill("next-admin-key")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")


async def test_a_key_left_in_the_hidden_field_is_not_sent(rig, page):
    weir, page.expected = await rig.weir(keys={"app": KEYS["app"]}), ["401"]
    await enter(page, weir)
    await page.get_by_label("Key", exact=True).fill(USER)
    reconfigure(weir, keys=KEYS)
    await page.get_by_label("Admin key").fill(ADMIN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    await send(page)
    await expect(page.locator(".answer dd")).to_have_text(["Hello."])
    assert (await data(weir, "requests", ADMIN, q="ops"))["found"] == 1


async def test_the_admin_keys_limits_hold_with_allow_anonymous(rig, page):
    weir = await rig.weir(keys={"ops": KEYS["ops"] | {"requests_per_minute": 1}}, allow_anonymous=True)
    page.expected = ["429"]
    await enter(page, weir, ADMIN)
    await send(page)
    await page.get_by_role("button", name="Try again").click()
    await expect(page.locator(".answer .error dd")).to_contain_text("limit of 1 requests a minute")
