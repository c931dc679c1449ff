"""Runs a client with the lines of docs/reference/clients.md, apart from everything but a gateway on loopback."""

import asyncio
import os
import re
from pathlib import Path

from tests.gateway.fronts.apis import as_text
from tests.harness import say

_PAGE = Path(__file__).parents[3] / "docs/reference" / "clients.md"
_KEY = "weir-made-up-for-this-test"


def lines_for(client, weir):
    found = re.search(rf"^## {client}\n.*?^```\w+\n(.*?)^```", _PAGE.read_text(), re.DOTALL | re.MULTILINE)
    return found[1].replace("http://localhost:8080", weir.url)


async def scripted(rig, write_call, name="chat"):
    """A gateway whose model thinks and writes a call as text, and says `Done.` once it has the result."""

    async def reply(request, body):
        answered = any(message["role"] == "tool" for message in body["messages"])
        tools = {tool["function"]["name"] for tool in body.get("tools", ())}
        text = f"On it.\n{write_call(tools)}" if tools and not answered else "Done."
        return await say(f"<think>Hm.</think>{text}")(request, body)

    models = {name: {"targets": [{"backend": "b", "model": "Qwen/Qwen3-8B"}]}}
    return await rig.weir(reply, models=models, keys={"tester": {"secret": _KEY}})


async def run(rig, home, *command, cwd=None, **variables):
    """What it prints. All that it sends to another host goes to a proxy that refuses."""
    proxy = await rig.backend()
    proxy.unavailable = True
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "WEIR_KEY": _KEY, "NO_PROXY": "127.0.0.1"}
    environment |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy.url) | {"DO_NOT_TRACK": "1"} | variables
    pipes = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, cwd=cwd or home, env=environment, **pipes)
    try:
        out, errors = await asyncio.wait_for(process.communicate(), 150)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, (out.decode(), errors.decode())
    return out.decode().strip()


def weather_call(tools):
    return as_text("get_weather", city="Oslo")


def last_turn(weir):
    """The assistant's turn and the result of its call, as the backend last saw them."""
    messages = next(s.body["messages"] for s in reversed(weir.backend.requests) if s.body.get("tools"))
    turn, result = (next(m for m in messages if m["role"] == role) for role in ("assistant", "tool"))
    assert result["tool_call_id"] == turn["tool_calls"][0]["id"]
    assert (turn["reasoning_content"], turn["content"]) == ("Hm.", "On it.")
    return turn["tool_calls"][0]["function"]["name"], result["content"]
