"""A gateway that records into a folder, and one that replays from it."""

import asyncio
import base64
import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.harness import HI, WEATHER, Rig

CALL_IN_TEXT = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
FROZEN = Path(__file__).parent / "version-1"


async def until(condition):
    async with asyncio.timeout(20):
        while not (result := condition()):  # noqa: ASYNC110 - another thread makes it true.
            await asyncio.sleep(0.005)
    return result


def ask(text):
    return [{"role": "user", "content": text}]


def result(reply):
    """All that a client sees, but for the ids and times that are new in each run."""
    message = json.loads(re.sub(r"call_[0-9a-f]{24}", "call_made_up", json.dumps(reply.message)))
    return reply.status, message, reply.finish, reply.usage, reply.error, reply.done, reply.repairs


async def tool_loop(client, stream):
    first = await client.chat(tools=[WEATHER], stream=stream)
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Mild."} for call in first.message["tool_calls"]]
    second = await client.chat(messages=[*HI, first.message, *results], tools=[WEATHER], stream=stream)
    return first, second


def pieces(exchange):
    chunks = exchange.get("chunks", [])
    return [base64.b64decode(chunk["base64"]) if "base64" in chunk else chunk["text"].encode() for chunk in chunks]


@dataclass
class Studio:
    rig: Rig
    folder: Path

    def setting(self, **more):
        return {"recording": {"folder": str(self.folder), **more}}

    async def recorder(self, *replies, **options):
        return await self.rig.weir(*replies, **self.setting() | options)

    async def files(self, count=1):
        return await until(lambda: len(found := sorted(self.folder.glob("weir-*.json"))) == count and found)

    async def recording(self):
        return json.loads((await self.files())[0].read_bytes())

    async def player(self, count=None, path=None, target=None, **config):
        """Waits for `count` recordings first."""
        if count:
            await self.files(count)
        backends = {"tape": {"type": "replay", "path": str(path or self.folder)}}
        models = {"*": {"targets": [{"backend": "tape", **(target or {})}]}}
        return await self.rig.gateway(**{"backends": backends, "models": models} | config)

    async def of(self, *texts):
        """Records the question and its answer for each text, and returns the files."""
        client = await self.recorder()
        for text in texts:
            await client.chat(messages=ask(text))
        return await self.files(len(texts))
