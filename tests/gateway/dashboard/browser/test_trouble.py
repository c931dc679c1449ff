"""What the page says while something is wrong, and that its figures are true."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from gateway.backends import backend
from gateway.dashboard import health
from tests.gateway.backends.replica import STORY, Replica, fleet, hurry
from tests.gateway.backends.test_discovery import ONE, TWO, Name, pods
from tests.gateway.dashboard.reading import CAPTURE, NONE, page_of, pair
from tests.harness import DONE, HANG, HI, WEATHER, chunk, fail, raw, say

pytestmark = pytest.mark.asyncio(loop_scope="package")


async def test_a_request_in_flight_can_be_found_and_cancelled(rig, page):
    weir = await rig.weir(raw(HANG))
    asking = asyncio.create_task(weir.post("/v1/chat/completions", {"x-request-id": "hung"}, messages=HI, user="ann"))
    await page.goto(f"{weir.url}/ui")
    await page.get_by_role("link", name="1 in flight").click()
    cells = [re.compile(r"\d m?s"), "mhung", "b", "the backend's first output", re.compile("ann$")]
    await expect(page.locator(".flying td")).to_have_text(cells)
    await page.locator(".flying tbody tr").click()
    await expect(page.locator(".attempts .badge")).to_have_text("in flight")
    await page.get_by_role("button", name="Cancel this request").click()
    await expect(page.locator(".titled .badge")).to_have_text("Cancelled")
    assert (await asking).status == 410


async def test_a_lone_backend_that_never_answers_is_not_healthy(rig, page, monkeypatch):
    monkeypatch.setattr(health, "SILENT_AFTER", 0.1)
    weir = await rig.weir(raw(HANG))
    asking = asyncio.gather(weir.chat(), weir.chat(), return_exceptions=True)
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".backends .badge")).to_have_text("Seems stalled")
    await expect(page.locator(".backends")).to_contain_text(re.compile(r"2 waiting, the longest for [\d.]+ s"))
    await expect(page.locator(".troubles li")).to_have_text(re.compile("^Seems stalledb has sent nothing.*2 waiting"))
    asking.cancel()


@pytest.mark.parametrize("case", ["a lone one, in the middle of a stream", "one of two, with no health checks"])
async def test_a_backend_that_weir_does_not_examine_shows_its_silence(rig, page, monkeypatch, case):
    monkeypatch.setattr(health, "SILENT_AFTER", 0.1)
    if case.startswith("a lone"):
        weir = await rig.weir(raw(chunk(role="assistant", content="One"), HANG))
    else:
        targets = [{"backend": "b", "model": name} for name in ("one", "two")]
        weir = await rig.weir(raw(HANG), settings={"health_interval": 0}, models={"m": {"targets": targets}})
    asking = asyncio.create_task(weir.chat(stream=True))
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".backends td").nth(1)).to_contain_text("Seems stalledIt has sent nothing for")
    asking.cancel()


async def test_each_replica_shows_its_state_and_the_reason(rig, page, monkeypatch):
    name = Name()
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", name.getaddrinfo)
    monkeypatch.setattr(backend, "LOOKUP_INTERVAL", 0.01)
    monkeypatch.setenv("no_proxy", "pods.test")
    hurry(monkeypatch)
    weir, (hung, *_) = await pods(rig, name)
    hung.gate = asyncio.Event()
    while not hung.bodies:
        assert (await weir.chat(stream=True)).content == STORY
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".backends .badge")).to_have_text("1 of 2 in trouble")
    await expect(page.locator(".replicas .row-link")).to_have_text([ONE, TWO])
    await expect(page.locator(".replicas .badge")).to_have_text(["Stalled", "Healthy"])
    await expect(page.locator(".replicas .reason")).to_have_text("It accepts requests, and has answered none for 10 s.")
    await expect(page.locator(".troubles a")).to_have_text([f"pods at {ONE}"])
    await page.locator(".replicas").get_by_role("link", name=ONE).click()
    await expect(page.locator(".requests .tried")).to_have_text([f"pods at {ONE}", f"pods at {TWO}"])


async def test_a_full_backend_is_busy(rig, page):
    weir = await rig.weir(raw(chunk(role="assistant", content="One"), HANG), settings={"concurrency": 1})
    asking = asyncio.gather(weir.chat(stream=True), weir.chat(stream=True), return_exceptions=True)
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".backends td").nth(1)).to_contain_text(re.compile("Busy.*concurrency.*1 queued"))
    asking.cancel()


async def test_a_target_that_was_passed_over_is_on_the_time_line(rig, page):
    weir = await pair(rig, fail(503, "Busy."), say("Hello."))
    async with asyncio.timeout(60):
        while (await weir.chat()).headers["x-weir-attempts"] != "1":
            continue
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".backends .badge").first).to_have_text("Out of turn")
    await page.goto(page_of(weir, 0))
    await expect(page.locator(".attempts b")).to_have_text(["first", "second"])
    await expect(page.locator(".passed")).to_contain_text(re.compile(r"passed overIt has failed \d+ times in a row"))


async def test_a_resumed_stream_shows_both_halves(rig, page):
    weir = await fleet(rig, Replica(cut_after=2), Replica(), model={"resume": True}, admin=CAPTURE)
    assert (await weir.chat(stream=True)).content == STORY
    await page.goto(page_of(weir))
    await expect(page.locator(".parts h3")).to_have_text(["a began", "b went on"])
    await expect(page.locator(".parts .content dd")).to_have_text(["One two", STORY.removeprefix("One two")])
    await expect(page.get_by_text("No difference")).to_be_visible()
    await expect(page.locator(".attempts")).to_contain_text("It took over the stream after 2 tokens.")
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".place b")).to_have_text("a")
    await expect(page.locator(".backends td:nth-child(4)")).to_have_text([NONE, NONE])  # Neither gave a whole reply.
    await expect(page.locator(".finding > b").last).to_have_text("None")


async def test_an_observed_repair_is_counted_apart(rig, page):
    weir = await rig.weir(say("Four.<|im_end|>"), repairs={"end_of_turn": "observe"})
    await weir.chat()
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".legend").first).to_contain_text("Clean 1Repaired 0")
    await expect(page.locator(".backends td").last).to_have_text("0%100% observed")
    await expect(page.locator(".finding > b").last).to_have_text("None")
    await page.get_by_role("link", name="Repairs", exact=True).click()
    await expect(page.locator("section h2")).to_have_text(["Only observed"])
    await page.locator(".place").click()
    await expect(page.locator(".requests .chip")).to_have_text("end_of_turn · only observed")


async def test_a_clients_mistake_does_not_count_against_the_backend(rig, page):
    weir = await rig.weir()
    assert (await weir.post("/chat/completions", messages=HI)).repairs == ["client_path"]
    await page.goto(f"{weir.url}/ui")
    await expect(page.locator(".ranking .chip")).to_have_text("client_path")
    await expect(page.locator(".finding > b").last).to_have_text("None")
    await expect(page.locator(".backends td").last).to_have_text("0%")


async def test_a_repairs_link_lists_as_many_requests_as_it_counted(rig, page):
    leaky = say("Four.<|im_end|>")
    first, second = await rig.backend(leaky, fail(503, "Busy.")), await rig.backend(leaky)
    both = [{"backend": "first"}, {"backend": "second"}]
    weir = await rig.gateway(
        backends={"first": {"type": "vllm", "url": first.url}, "second": {"type": "vllm", "url": second.url}},
        models={"m": {"targets": both}, "other": {"targets": both[1:]}},
    )
    for model in ("m", "m", "m", "other", "other", "other"):
        await weir.chat(model=model)
    for place, count in [("second other", 3), ("second m", 2), ("first m", 1)]:
        await page.goto(f"{weir.url}/ui#/repairs")
        await page.get_by_role("link", name=f"{place} {count}").click()
        await expect(page.locator(".requests tbody tr")).to_have_count(count)


async def test_a_small_repair_shows_at_the_end_of_a_long_reply(rig, page):
    words = [chunk(content=f" word{number}") for number in range(20_000)]
    padded = b"".join(words).replace(b'{"choices"', b'{"model": "' + b"m" * 100 + b'", "choices"')
    ending = (chunk(content="<|im_end|>"), chunk("stop"), DONE)
    weir = await rig.weir(raw(chunk(role="assistant", content="<think>Hm.</think>"), padded, *ending), admin=CAPTURE)
    await weir.chat(stream=True)
    await page.goto(page_of(weir))
    await expect(page.locator(".content del")).to_contain_text(["<think>", "</think>", "<|im_end|>"])
    await expect(page.locator(".content del").last).to_be_in_viewport()
    await expect(page.locator(".content ins")).to_have_count(0)


async def test_a_repair_with_thousands_of_small_edits_is_still_compared(rig, page):
    text = "".join(f"line {number} .\n" for number in range(2000))
    call = f"<tool_call><function=get_weather><parameter=city>\n{text}</parameter></function></tool_call>"
    weir = await rig.weir(say(call), model="Qwen/Qwen3-Coder-30B-A3B-Instruct", admin=CAPTURE)
    assert json.dumps((await weir.chat(tools=[WEATHER])).calls).count("line") == 2000
    await page.goto(page_of(weir))
    await expect(page.locator(".arguments mark").first).to_be_visible()
    moved = "".join(await page.locator(".arguments mark").all_text_contents())
    assert re.findall(r"\d+", moved) == re.findall(r"\d+", text)


async def test_the_list_says_when_it_holds_still(rig, page):
    weir = await rig.weir()
    await weir.chat()
    await page.goto(f"{weir.url}/ui#/requests")
    await page.locator(".requests tbody tr").hover()
    await expect(page.locator("#live")).to_have_text("Paused")
    await asyncio.gather(*(weir.chat() for _ in range(30)))
    await expect(page.get_by_text("Paused while you scroll")).to_be_visible()
    await page.mouse.move(0, 0)
    await expect(page.locator(".requests tbody tr")).to_have_count(31)
    await expect(page.locator("#live")).to_have_text("Live")
    await page.mouse.wheel(0, 300)
    await expect(page.locator("#live")).to_have_text("Paused")
    await page.locator("#live").click()
    await expect(page.locator("#live")).to_have_text("Live")


async def test_the_list_shows_ids_and_has_pages(rig, page):
    weir = await rig.weir()
    for number in range(105):
        await weir.post("/v1/chat/completions", {"x-request-id": f"id-{number}"}, model="nobody", messages=HI)
    await page.goto(f"{weir.url}/ui#/requests")
    await expect(page.locator(".tally")).to_have_text("1 to 100 of 105 requests")
    await page.get_by_role("link", name="Older").click()
    await page.mouse.move(0, 0)
    await weir.chat()
    await expect(page.locator(".tally")).to_have_text("102 to 106 of 106 requests")
    await expect(page.locator(".requests .id")).to_have_text([f"id-{number}" for number in range(4, -1, -1)])
    await page.get_by_role("link", name="Newest").click()
    await expect(page.locator(".tally")).to_have_text("1 to 100 of 106 requests")


async def test_long_names_can_be_read_and_each_text_keeps_its_direction(rig, page):
    model, hebrew = "organisation/" + "a-very-long-name-" * 8 + "end", "שלום עולם!"
    weir = await rig.weir(say(hebrew), models={model: {"targets": [{"backend": "b"}]}}, admin=CAPTURE)
    await weir.chat(model=model, stop="END")
    cut = """[...document.querySelectorAll("main *")]
      .filter((each) => each.textContent.endsWith("-end") && each.clientWidth)
      .filter((each) => each.scrollWidth > each.clientWidth + 1).length"""
    for address in (*(f"{weir.url}/ui#/{each}" for each in ("", "requests", "usage")), page_of(weir)):
        await page.goto(address)
        await expect(page.get_by_text(model).first).to_be_visible()
        assert await page.evaluate(cut) == 0
    edges = """(text) => [0, text.firstChild.length - 1].map((at) => {
      const range = new Range();
      range.setStart(text.firstChild, at), range.setEnd(text.firstChild, at + 1);
      return range.getBoundingClientRect().left;
    })"""
    first_letter, exclamation_mark = await page.locator(".content dd").first.evaluate(edges)
    assert exclamation_mark < first_letter
