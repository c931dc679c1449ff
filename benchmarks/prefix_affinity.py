"""How much of each prompt two llama-servers find in their caches, under each way of balancing.

python -m benchmarks.prefix_affinity [MODEL]      needs llama-server on PATH
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import openai

from tests.processes import weir
from tests.real import servers

CONVERSATIONS, TURNS, AT_ONCE = 16, 5, 2
WORDS = [
    "river",
    "stone",
    "market",
    "window",
    "letter",
    "garden",
    "engine",
    "winter",
    "bridge",
    "harbour",
    "lamp",
    "map",
]


async def converse(client: openai.AsyncOpenAI, seed: int, slots: asyncio.Semaphore, tokens: Counter[str]) -> None:
    chance, messages = random.Random(seed), []
    for _ in range(TURNS):
        messages.append({"role": "user", "content": " ".join(chance.choices(WORDS, k=60))})
        async with slots:
            reply = await client.chat.completions.create(model="m", messages=messages, max_tokens=8, temperature=0)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})
        tokens.update(prompt=reply.usage.prompt_tokens, cached=reply.usage.prompt_tokens_details.cached_tokens)


async def load(url: str) -> Counter[str]:
    slots, tokens = asyncio.Semaphore(AT_ONCE), Counter[str]()
    async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
        await asyncio.gather(*(converse(client, seed, slots, tokens) for seed in range(CONVERSATIONS)))
    return tokens


def measure(balance: str, model: str) -> None:
    with ExitStack() as stack:  # New servers for each run, so that no cache is warm.
        backends = {name: {"url": stack.enter_context(servers.llama_server(model=model)).url} for name in "ab"}
        models = {"m": {"balance": balance, "targets": [{"backend": name} for name in backends]}}
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "weir.yaml")
        config.write_text(json.dumps({"backends": backends, "models": models}))
        gateway, began = stack.enter_context(weir("--config", config)), time.monotonic()
        tokens = asyncio.run(load(gateway.url))
        share, computed = tokens["cached"] / tokens["prompt"], tokens["prompt"] - tokens["cached"]
        print(f"{balance:12}{tokens['prompt']:14}{share:8.0%}{computed:10}{time.monotonic() - began:9.1f}", flush=True)


if __name__ == "__main__":
    print("balance      prompt tokens  cached  computed  seconds")
    for way in ("least_busy", "prefix"):
        measure(way, sys.argv[1] if sys.argv[1:] else servers.SMALL)
