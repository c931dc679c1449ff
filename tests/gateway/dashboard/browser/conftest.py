"""One Chromium for all these tests, which therefore run in one event loop."""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.gateway.dashboard.chromium import PROGRAM, chromium
from tests.harness import Rig

expect.set_options(timeout=30_000)


@pytest_asyncio.fixture(scope="package", loop_scope="package")
async def window():
    """Each test gets a tab of it, which opens much sooner than a window. Its gateway's port keeps its storage apart."""
    if not PROGRAM:
        pytest.skip("chromium is not on PATH. Get it with `apt-get install chromium`.")
    async with chromium() as browser:
        window = await browser.new_context(viewport={"width": 1200, "height": 800}, permissions=["clipboard-read"])
        await window.new_page()  # The window closes with its last tab.
        yield window


@pytest_asyncio.fixture(loop_scope="package")
async def rig(log):
    async with Rig() as rig:
        yield rig
    assert not [line for line in log if line["event"] == "bug"]


@pytest_asyncio.fixture(loop_scope="package")
async def page(window, rig):
    """It fails its test on a script error, a console message, a dialog or a request to a second origin.

    Chromium logs every failed load. A test that provokes one names a part of that line in `page.expected`.
    """
    page, complaints, origins = await window.new_page(), [], set()
    page.expected = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(f"{error}"))
    page.on("dialog", lambda dialog: complaints.append(f"a dialog: {dialog.message}"))
    page.on("request", lambda request: origins.add("/".join(request.url.split("/")[:3])))
    yield page
    print(page.url, (await page.locator("body").inner_text())[:2000])  # pytest shows it if the test has failed.
    await page.close()
    await window.set_offline(False)
    assert [line for line in complaints if not any(part in line for part in page.expected)] == []
    assert len(origins) == 1
