"""Remakes the pictures in `docs/images`: `python -m tests.gateway.dashboard.screenshots`.

A real gateway relays traffic to three scripted backends, for the five minutes that the charts cover.
"""

import asyncio
import math
import random
import time

import structlog

from tests.gateway.dashboard.chromium import chromium
from tests.harness import DONE, WEATHER, Rig, chunk, fail, raw, sse
from tests.processes import ROOT

SECONDS = 300
ANSWER = "It is 19 °C in Lisbon, with a clear sky and a light wind from the north-west."
THOUGHT = "<think>The user asks about the weather in Lisbon. I have a tool for that, so I should call it.</think>\n\n"
CALL = 'Let me look that up.\n<tool_call>\n{"name": "get_weather", "arguments": {"city": "Lisbon"}}\n</tool_call>'
QUESTION = [{"role": "user", "content": "What is the weather in Lisbon?"}]


def model(text, wait, pace, failing=0.0):
    """Streams what `text` makes of the request, word by word."""

    async def reply(request, body):
        if random.random() < failing:
            await asyncio.sleep(wait)
            return await fail(503, "The engine is out of KV cache blocks.")(request, body)
        words = text(body).split(" ")
        steps = [step for at, word in enumerate(words) for step in (chunk(content=" " * bool(at) + word), pace)]
        usage = {"prompt_tokens": random.randint(40, 160), "completion_tokens": len(words)}
        ending = (chunk("stop"), sse({"choices": [], "usage": usage}), DONE)
        return await raw(wait * random.lognormvariate(0, 0.3), chunk(role="assistant"), *steps, *ending)(request, body)

    return reply


def leaky(body):
    return f"{THOUGHT}{CALL}<|im_end|>" if body.get("tools") else ANSWER + "<|im_end|>" * (random.random() < 0.3)


async def gateway(rig, **config):
    scripts = {
        "gpu-1": ("vllm", model(lambda body: ANSWER, 0.12, 0.012)),
        "gpu-2": ("vllm", model(lambda body: ANSWER, 0.15, 0.014, failing=0.15)),
        "workstation": ("llamacpp", model(leaky, 0.6, 0.035)),
    }
    backends = {name: {"type": kind, "url": (await rig.backend(reply)).url} for name, (kind, reply) in scripts.items()}
    large = [{"backend": name, "model": "meta-llama/Llama-3.3-70B-Instruct"} for name in ("gpu-1", "gpu-2")]
    models = {
        "chat": {"targets": large, "balance": "least_busy"},
        "agent": {"targets": [{"backend": "workstation", "model": "Qwen3-8B"}]},
    }
    return await rig.gateway(backends=backends, models=models, admin={"capture": True}, **config)


async def traffic(weir, seconds):
    began = time.monotonic()
    async with asyncio.TaskGroup() as requests:
        while (now := time.monotonic() - began) < seconds:
            agent = {"model": "agent", **({"tools": [WEATHER]} if random.random() < 0.6 else {})}
            fields = random.choices([{"model": "chat"}, agent, {"model": "chta"}], [70, 29, 1])[0]
            requests.create_task(weir.chat(messages=QUESTION, stream=True, **fields))
            await asyncio.sleep(random.uniform(0.5, 1.5) / (5 + 1.5 * math.sin(now / 35) + now / 150))


async def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    folder = ROOT / "docs/images"
    async with Rig() as rig, chromium() as browser:
        weir = await gateway(rig)
        page = await browser.new_page(viewport={"width": 1200, "height": 790}, device_scale_factor=1.25)
        page.set_default_timeout(120_000)
        flowing = asyncio.create_task(traffic(weir, SECONDS + 10))
        await asyncio.sleep(SECONDS)
        await page.goto(f"{weir.admin_url}/ui")
        await page.wait_for_selector(".backends")
        await page.screenshot(path=folder / "dashboard.png")
        await flowing
        await page.set_viewport_size({"width": 1200, "height": 740})
        await page.goto(f"{weir.admin_url}/ui#/requests?repair=text_tool_call")
        await page.locator(".requests .row-link").first.click()
        await page.wait_for_selector(".sides")
        await page.screenshot(path=folder / "dashboard-request.png")


if __name__ == "__main__":
    asyncio.run(main())
