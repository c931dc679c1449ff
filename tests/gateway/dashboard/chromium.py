"""The Chromium on PATH, driven by Playwright."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SIDEWAYS = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=PROGRAM, args=_QUIET)
        try:
            yield browser
        finally:
            await browser.close()
