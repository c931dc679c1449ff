"""From the page to a shell: the first command, and a request's link, curl command and recording."""

import asyncio
import json
import os

import aiohttp
import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.reading import ADMIN, CAPTURE, KEYS, LEAKY, USER, bearer, numbers, page_of
from tests.harness import HI, WEATHER, answer, say
from tests.processes import ROOT, WEIR, free_port

pytestmark = pytest.mark.asyncio(loop_scope="package")
BACKEND_KEY = "backend-key-0123456789"


async def copied(page, button):
    await button.click()
    await expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return await page.evaluate("navigator.clipboard.readText()")


async def output_of(*command, script=""):
    pipe = asyncio.subprocess.PIPE
    env = os.environ | {"WEIR_KEY": USER, "no_proxy": "*"}
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=ROOT)
    output, errors = await process.communicate(script.encode())
    assert process.returncode == 0, errors
    return json.loads(output)


@pytest.mark.parametrize("setting", ["plain", "wildcard", "keys", "admin port", "socket"])
async def test_a_first_visit_leads_to_a_command_that_works(rig, page, setting, tmp_path_factory):
    apart = {"admin": {"listen": "127.0.0.1:0"}}
    config = {
        "plain": {},
        "wildcard": {"models": {"*": {"targets": [{"backend": "b"}]}}},
        "keys": {"keys": {"app": KEYS["app"]}},
        "admin port": {"listen": f"127.0.0.1:{free_port()}", **apart},
        "socket": {"listen": f"unix:{tmp_path_factory.mktemp('s')}/weir", **apart},
    }[setting]
    weir = await rig.weir(probes={"/v1/models": {"data": [{"id": "m"}]}}, **config)
    await page.goto(weir.admin_url)
    base = "http://localhost" if setting == "socket" else weir.url
    await expect(page.locator(".welcome pre")).to_contain_text([f"{base}/v1", '"model":"m"'])
    command = await copied(page, page.get_by_role("button", name="Copy").last)
    assert (await output_of("sh", script=command))["choices"][0]["message"]["content"] == "Hello."
    await expect(page.locator(".welcome")).to_be_hidden()


async def test_the_icon_that_a_browser_asks_for_is_not_traffic(rig, page):
    weir = await rig.weir()
    async with weir.http.get(f"{weir.url}/favicon.ico") as response:
        assert response.status == 200
    await page.goto(weir.url)
    await expect(page.locator(".welcome")).to_be_visible()
    assert numbers(weir) == []


async def test_a_link_never_leads_to_another_request(rig, page):
    before, after = await rig.weir(), await rig.weir()
    for weir in (before, after, after):
        await weir.chat()
    page.expected = ["404"]
    await page.goto(page_of(before).replace(before.url, after.url))
    await expect(page.get_by_text("This request is no longer kept")).to_be_visible()
    await page.goto(page_of(after))
    assert await copied(page, page.get_by_role("button", name="Copy link")) == page_of(after)


@pytest.mark.parametrize("length", [1, 4000], ids=["short", "longer than an argument"])
async def test_curl_sends_the_same_request_again(rig, page, length):
    weir = await rig.weir(admin=CAPTURE, keys={"app": KEYS["app"]})
    text = 'It\'s `date` $(date) "$HOME" !! %s \\n\nEOF\né 🌊' * length
    await weir.post("/v1/messages", bearer(USER), messages=[{"role": "user", "content": text}], max_tokens=9)
    await page.goto(page_of(weir))
    command = await copied(page, page.get_by_role("button", name="Copy as curl"))
    assert (await output_of("sh", script=command))["content"][0]["text"] == "Hello."
    first, second = weir.backend.requests
    assert (second.body, USER in command) == (first.body, False)


async def test_curl_keeps_the_method_and_the_query_of_any_route(rig, page):
    weir = await rig.weir(say("Hello."), say("Hello."), answer({"results": []}), admin=CAPTURE)
    requests = [
        ("POST", "/api/chat", {"model": "m", "messages": HI, "stream": False}),
        ("POST", "/v1/rerank?model=m&top=1&note=a%20%5Bb%5D", {"query": "q", "documents": ["d"]}),
        ("GET", "/v1/models", None),
    ]
    for method, target, body in requests:
        seen = len(weir.backend.requests)
        first = await weir.send(method, target, json=body)
        await page.goto(page_of(weir, 0))
        await expect(page.locator(".facts")).to_contain_text(target.partition("?")[0])
        command = await copied(page, page.get_by_role("button", name="Copy as curl"))
        assert (first.status, (await output_of("sh", script=command)).keys()) == (200, first.json.keys())
        sent = [(each.path, each.body) for each in weir.backend.requests[seen:]]
        assert sent[:1] == sent[1:]


async def test_a_request_that_a_command_cannot_repeat_says_why(rig, page):
    weir = await rig.weir(admin=CAPTURE)
    form = aiohttp.FormData({"model": "nobody"})
    form.add_field("file", b"RIFF", filename="hi.wav")
    for path, body, why in [
        ("/v1/audio/transcriptions", form, "is a form"),
        ("/v1/chat/completions", b"{\x1b[201~\x03", "not JSON text"),
        ("/v1/nowhere", b"{}", "read no body"),
        ("/v1/completions", b'{"prompt": "caf\xe9", "model": "nobody"}', "not JSON text"),
    ]:
        await weir.send("POST", path, data=body)
        await page.goto(page_of(weir, 0))
        await expect(page.locator(".facts")).to_contain_text(path)
        await page.get_by_role("button", name="Copy as curl").click()
        await expect(page.locator(".complaint")).to_contain_text(why)
    await expect(page.locator(".handover")).to_contain_text("no recording to download, since no backend was called")
    await expect(page.get_by_role("button", name="Download recording")).to_have_count(0)


async def test_weir_replay_takes_the_download_and_no_secret_leaves(rig, page, tmp_path):
    settings, page.expected = {"api_key": BACKEND_KEY}, ["401"]
    weir = await rig.weir(say(f"{BACKEND_KEY} {LEAKY[18:]}"), settings=settings, keys=KEYS, admin=CAPTURE)
    messages = [{"role": "system", "content": f"{USER} {BACKEND_KEY}"}, *HI]
    reply = await weir.post("/v1/chat/completions", bearer(USER), messages=messages, tools=[WEATHER], stream=True)
    await page.goto(page_of(weir))
    await page.get_by_label("Admin key").fill(ADMIN)
    await page.keyboard.press("Enter")
    command = await copied(page, page.get_by_role("button", name="Copy as curl"))
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Download recording").click()
    file = tmp_path / (await download.value).suggested_filename
    await (await download.value).save_as(file)
    await expect(page.locator(".handover")).to_contain_text(f"weir replay {file.name}")
    replayed = await output_of(*WEIR, "replay", "--json", str(file))
    (said,) = replayed["after"]["choices"]
    assert [(call["name"], json.loads(call["arguments"])) for call in said["calls"]] == reply.calls != []
    assert "0123456789" not in command + file.read_text() + json.dumps(replayed)
