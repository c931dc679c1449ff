"""The page in a real Chromium."""

import json
import random
import re

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.chromium import SIDEWAYS
from tests.gateway.dashboard.reading import ADMIN, CAPTURE, KEYS, LEAKY, USER, numbers, page_of, pair
from tests.harness import DONE, WEATHER, chunk, fail, raw, say

HOSTILE = "<img/src=x><svg/onload=alert(1)><script>alert(2)</script></pre>`<b>`"

pytestmark = pytest.mark.asyncio(loop_scope="package")


async def test_the_overview_fills_while_it_is_open(rig, page):
    weir = await pair(rig, fail(503, "Busy."), say("Four.<|im_end|>"))
    await page.goto(f"{weir.url}/ui")
    await expect(page.get_by_text("No requests in the last 5 minutes")).to_be_visible()
    await page.get_by_role("link", name="second").focus()
    await weir.chat(stream=True)
    await expect(page.locator(".finding > b")).to_have_text(["second", "first", "second"])
    await expect(page.locator(".chart-head b")).to_have_text(["1", re.compile(r"\d m?s"), "18"])
    await expect(page.locator(".ranking")).to_contain_text("end-of-turn token leaked")
    await expect(page.locator(".backends").get_by_role("link", name="second")).to_be_focused()
    assert await page.locator(".chart .bars.repair").evaluate("bars => bars.getBBox().height") == 100

    await page.get_by_role("link", name="Failing most").click()
    await page.locator(".requests tbody tr").click()
    await expect(page.locator(".attempts li")).to_contain_text(["answered 503", "second"])
    await expect(page.locator(".notice")).to_contain_text("--capture")


async def test_repairs_are_highlighted_on_both_sides(rig, page):
    weir = await rig.weir(say(LEAKY), admin=CAPTURE)
    await weir.chat(tools=[WEATHER], stop="END", stream=True)
    await page.goto(page_of(weir))
    sent, got = page.locator(".side").nth(0), page.locator(".side").nth(1)
    await expect(sent.locator(".content dd")).to_have_text(LEAKY)
    await expect(sent.locator("del")).to_contain_text(["<think>", "</think><tool_call>", "<|im_end|>", "stop"])
    await expect(got.locator("mark")).to_have_text(["Hm.", "get_weather", '{"city": "Oslo"}'])
    await expect(got.locator("ins")).to_have_text([re.compile("^call_"), "tool_calls"])

    await page.get_by_text("how weir rewrote it").click()
    await expect(page.locator("pre del")).to_contain_text(['"model": "m"', '"stop": "END"'])
    await page.get_by_role("button", name="unchanged lines").first.click()
    await expect(page.locator("pre").first).to_contain_text("Current weather in a city.")


async def test_the_diff_finds_a_longest_common_subsequence(rig, page):
    def longest(a, b):
        row = [0] * (len(b) + 1)
        for item in a:
            above = row[:]
            for at, other in enumerate(b):
                row[at + 1] = above[at] + 1 if item == other else max(above[at + 1], row[at])
        return row[-1]

    chance = random.Random(0)
    cases = [["".join(chance.choices("abc", k=chance.randrange(14))) for _ in "ab"] for _ in range(500)]
    await page.goto(f"{(await rig.weir()).url}/ui")
    script = """async (cases) => {
      const { shared } = await import("/ui/static/lib/diff.js");
      return cases.map(([a, b]) => shared(a, b).join(" "));
    }"""
    for (a, b), found in zip(cases, await page.evaluate(script, cases), strict=True):
        pairs = [tuple(map(int, each.split(","))) for each in found.split()]
        assert [a[x] for x, _ in pairs] == [b[y] for _, y in pairs]
        assert all(list(side) == sorted(set(side)) for side in zip(*pairs, strict=True))
        assert len(pairs) == longest(a, b)


async def test_hostile_text_stays_text_and_fits_a_phone(rig, page):
    long = HOSTILE + "W" * 500 + "\ud800"
    call = {"index": 0, "id": HOSTILE, "function": {"name": HOSTILE, "arguments": json.dumps({HOSTILE: 1})}}
    reply = raw(chunk(role="assistant", content=long), chunk(tool_calls=[call]), chunk(HOSTILE), DONE)
    listing = {"/v1/models": {"data": [{"id": HOSTILE}]}}
    replies = (fail(503, long, code=HOSTILE), reply, fail(400, long), reply)
    weir = await rig.weir(*replies, probes=listing, models={"*": {"targets": [{"backend": "b"}]}}, admin=CAPTURE)
    body = {"model": HOSTILE + "W" * 300, "messages": [{"role": "user", "content": long}], "stream": True, "user": long}
    for _ in range(2):
        await weir.post("/v1/chat/completions", {"x-request-id": HOSTILE}, **body)

    async def check(*places):
        for place in places:
            await expect(page.locator(place).first).to_contain_text(HOSTILE)
        assert await page.locator("main :is(img, script, [onload], pre b)").count() == 0
        assert await page.evaluate(SIDEWAYS) == 0

    await page.set_viewport_size({"width": 340, "height": 700})
    for address, places in {
        "": [".ranking"],
        "repairs": [".ranking"],
        "requests": [".requests"],
        "usage": [".by-user", ".by-model"],
        f"requests?backend={HOSTILE}": [".token"],
        f"requests/{numbers(weir)[1]}": [".notice"],
        f"requests/{numbers(weir)[0]}": [
            "h1",
            ".titled code",
            ".attempts .said",
            ".content dd",
            ".call dd",
            ".finish dd",
        ],
    }.items():
        await page.goto(f"{weir.url}/ui#/{address}")
        await check(*places)
    for fold in await page.locator("summary").all():
        await fold.click()
    await check("details:first-of-type pre", "details:last-of-type pre")
    await page.get_by_role("link", name="Playground").click()
    await check("select")
    await page.get_by_role("button", name="Send").click()
    await check(".answer .content dd", ".answer .call dd")


async def test_the_keyboard_reaches_everything(rig, page):
    weir = await rig.weir()
    for name in ("m", "nobody", "m"):
        await weir.chat(model=name)
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".chart").first).to_be_visible()

    async def press(*keys):
        for key in keys:
            await page.keyboard.press(key)

    await press(*["Tab"] * 8, "ArrowRight")
    await expect(page.get_by_text("per 1 min").first).to_be_visible()
    await press(*["Tab"] * 4, "Home")
    await expect(page.get_by_role("slider").first).to_have_attribute("aria-valuetext", re.compile("^0 requests at"))
    await press("3")
    await expect(page.locator("tbody tr")).to_have_count(3)
    await press("j", "ArrowDown", "j", "k", "Enter")
    await expect(page.locator("h1")).to_have_text("nobody")
    await press("Escape")
    await expect(page.locator("tbody tr")).to_have_count(3)
    await press("/", *"nobody")  # A status could also be part of a random id.
    await expect(page.locator("tbody tr")).to_have_count(1)
    await press("Escape", "5")
    await expect(page.locator("select")).to_have_value("m")
    await press("Tab", "Control+Enter")
    await expect(page.locator(".answer .content dd")).to_have_text("Hello.")


async def test_the_theme_follows_the_system_until_it_is_chosen(rig, page):
    async def is_dark():
        colour = await page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    await page.goto(f"{(await rig.weir()).url}/ui")
    assert not await is_dark()
    await page.emulate_media(color_scheme="dark")
    assert await is_dark()
    await page.get_by_role("button", name="light and dark").click()
    await page.reload()
    assert not await is_dark()


async def test_signing_in_and_out(rig, page):
    weir, page.expected = await rig.weir(keys=KEYS), ["401", "403"]
    await page.goto(f"{weir.url}/ui#/repairs")
    key = page.get_by_label("Admin key")
    await expect(key).to_be_focused()
    for wrong, complaint in [("wrong", "does not know"), (USER, "admin: true"), ("clé", "ASCII")]:
        await key.fill(wrong)
        await key.press("Enter")
        await expect(page.locator(".complaint")).to_contain_text(complaint)
    await key.fill(ADMIN)
    await key.press("Enter")
    await expect(page.locator("h1")).to_have_text("Repairs")
    await page.reload()
    await page.get_by_role("button", name="Sign out").click()
    await expect(key).to_be_visible()


async def test_it_says_when_it_is_closed_or_cut_off(rig, page):
    weir, page.expected = await rig.weir(), ["401", "ERR_INTERNET_DISCONNECTED"]
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator("#live")).to_have_text("Live")
    await page.context.set_offline(True)
    await page.get_by_role("link", name="Requests").click()
    await expect(page.get_by_role("alert")).to_contain_text("weir is not answering")
    await page.context.set_offline(False)
    await expect(page.get_by_text("No requests yet")).to_be_visible()
    await expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
    await page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.1"})
    await page.reload()
    await expect(page.get_by_text("The dashboard is closed")).to_be_visible()
