"""Who uses what."""

import pytest
from playwright.async_api import expect

from tests.gateway.dashboard.reading import NONE, bearer
from tests.harness import HI

pytestmark = pytest.mark.asyncio(loop_scope="package")


async def test_usage_by_key_user_and_model_with_what_is_left(rig, page):
    price = {"input": 10_000, "output": 20_000}  # A request of 11 and 7 tokens costs 0.25.
    models = {
        "dear": {"targets": [{"backend": "b", "price": price}]},
        "free": {"targets": [{"backend": "b", "price": {"input": 0, "output": 0}}]},
    }
    keys = {
        "app": {"secret": "app", "budget": {"money": 1000, "per": "month"}},
        "trial": {"secret": "trial", "budget": {"tokens": 18, "per": "day"}},
    }
    weir = await rig.weir(models=models, keys=keys)
    asked = [("app", "ann", "dear"), ("app", "ann", "dear"), ("app", "bob", "free"), *[("trial", None, "dear")] * 2]
    replies = [
        await weir.post("/v1/chat/completions", bearer(key), model=model, user=user, messages=HI)
        for key, user, model in asked
    ]
    assert [reply.status for reply in replies] == [200, 200, 200, 200, 429]
    await page.goto(f"{weir.url}/ui#/usage")
    for table, cells in {
        "by-key": ["app", "", "3", "33", "21", "0.5", "trial", "", "1", "11", "7", "0.25"],
        "by-user": ["annkey app", "", "2", "22", "14", "0.5", "bobkey app", "", "1", "11", "7", NONE],
        "by-model": ["dear", "", "3", "33", "21", "0.75", "free", "", "1", "11", "7", NONE],
    }.items():
        await expect(page.locator(f".{table} td")).to_have_text(cells)
    await expect(page.get_by_text("these begin again when weir restarts")).to_be_visible()
    budgets = ["999.50 of 1,000.00 left this month", "0 of 18 tokens left today · used up"]
    await expect(page.locator(".months td:nth-child(2)")).to_have_text(budgets)
    await expect(page.locator(".months td:nth-child(3)")).to_have_text(["3", "1"])
    for table, name, count in [("by-user", "ann", 2), ("by-key", "trial", 1)]:
        await page.locator(f".{table}").get_by_role("link", name=name).click()
        await expect(page.locator(".requests tbody tr")).to_have_count(count)
        await page.go_back()
