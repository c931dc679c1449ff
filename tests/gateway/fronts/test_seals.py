"""Signatures travel in each API's own field, and return only to their issuer."""

import json

import pytest

from tests.adapters.hosted.vendors import VENDORS, signature, through
from tests.gateway.fronts.apis import PATHS, TOOLS, ask
from tests.harness import HI


def _answered(api, body, keeps_thoughts=True):
    if api == "responses":
        items = [item for item in body["output"] if keeps_thoughts or item["type"] != "reasoning"]
        results = [
            {"type": "function_call_output", "call_id": i["call_id"], "output": "Sun."} for i in items if "call_id" in i
        ]
        return {"input": [*HI, *items, *results]}
    blocks = [block for block in body["content"] if keeps_thoughts or block["type"] != "thinking"]
    results = [{"type": "tool_result", "tool_use_id": b["id"], "content": "Sun."} for b in blocks if "id" in b]
    return {"messages": [*HI, {"role": "assistant", "content": blocks}, {"role": "user", "content": results}]}


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("kind", ["anthropic", "bedrock", "gemini", "openrouter"])
async def test_a_signature_comes_back(rig, api, kind, stream):
    vendor, settings = VENDORS[kind], {"relay": False} if kind == "anthropic" else None
    weir = await through(rig, kind, vendor.calls, vendor.says, settings=settings)
    include = {"include": ["reasoning.encrypted_content"]} if api == "responses" else {}
    body = (await ask(weir, api, tools=TOOLS[api], stream=stream, **include)).body

    async def returned(gateway, keeps_thoughts):
        got = await ask(gateway, api, tools=TOOLS[api], **_answered(api, body, keeps_thoughts))
        sent = json.dumps(gateway.backend.body)
        assert got.status == 200 and "weir" not in sent
        return sent.count(signature(kind))

    assert await returned(weir, keeps_thoughts=False) == await returned(weir, keeps_thoughts=True) == 1
    vendor.check(weir.backend.body)
    weir.service.store._values.clear()
    comes_too_late = (api, kind) == ("messages", "openrouter")
    assert await returned(weir, keeps_thoughts=True) == (0 if comes_too_late else 1)
    assert await returned(await through(rig, "gemini" if kind == "bedrock" else "bedrock"), keeps_thoughts=True) == 0
