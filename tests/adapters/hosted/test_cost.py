"""What a vendor's counts cost."""

import pytest

from tests.adapters.hosted.vendors import KEY
from tests.harness import HI, answer

WRITES = {
    "cache_creation_input_tokens": 300_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 200_000, "ephemeral_1h_input_tokens": 100_000},
}
AWS_WRITES = {
    "cacheWriteInputTokens": 300_000,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 100_000}, {"ttl": "5m", "inputTokens": 200_000}],
}
OWN_TURN = {"input_tokens": 1000, "output_tokens": 10}
ITERATIONS = [
    {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3000},
    {"type": "advisor_message", "input_tokens": 2000, "output_tokens": 100},
    {"type": "message", **OWN_TURN},
]


def reply(kind, usage):
    if kind == "bedrock":
        return {"output": {"message": {"content": [{"text": "Hi."}]}}, "stopReason": "end_turn", "usage": usage}
    return {"type": "message", "content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn", "usage": usage}


@pytest.mark.parametrize(
    ("kind", "usage", "prices", "cost"),
    [
        ("anthropic", WRITES | {"output_tokens": 40}, {}, 2.251),
        ("bedrock", AWS_WRITES | {"outputTokens": 40}, {}, 2.251),
        ("bedrock", AWS_WRITES | {"outputTokens": 40}, {"cache_write": 0, "cache_write_1h": 1}, 0.101),
        ("anthropic", OWN_TURN | {"iterations": ITERATIONS}, {}, 0.99275),
    ],
)
async def test_cache_writes_and_turns_that_are_billed_apart(rig, log, kind, usage, prices, cost):
    backend = await rig.backend(answer(reply(kind, usage)))
    target = {"backend": "b", "model": "anthropic.claude-opus-5", "price": {"input": 5, "output": 25, **prices}}
    client = await rig.gateway(
        backends={"b": {"type": kind, "url": backend.url, "api_key": KEY}}, models={"m": {"targets": [target]}}
    )
    assert (await client.post("/v1/messages", messages=HI, max_tokens=50)).status == 200
    assert [line["cost"] for line in log if "cost" in line] == [pytest.approx(cost)]
