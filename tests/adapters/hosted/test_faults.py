"""Whose fault a refusal is: one prompt's, one model's or the account's."""

import pytest

from tests.adapters.hosted.vendors import KEY
from tests.harness import fail, say

FLAGGED = fail(403, "No.", code=403, metadata={"reasons": ["violence"], "flagged_input": "Go on."})
NO_ACCESS = fail(403, "Project `p` does not have access to model `a`", code="model_not_found")


def coded(status, code):
    return fail(status, "No.", details={"error_code": code})


async def with_spare(rig, kind, *replies):
    """The models `a` and `b` share a backend, and a spare. `lone` has no spare."""
    first, spare = await rig.backend(*replies), await rig.backend(say("Spare."))
    fallback = {"backend": "spare", "model": "gpt-4o"}
    client = await rig.gateway(
        backends={
            "first": {"type": kind, "url": first.url, "api_key": KEY, "breaker_failures": 2},
            "spare": {"type": "openai", "url": spare.url},
        },
        models={
            **{name: {"targets": [{"backend": "first", "model": name}, fallback]} for name in "ab"},
            "lone": {"targets": [{"backend": "first", "model": "a"}]},
        },
    )
    return client, first


@pytest.mark.parametrize(
    ("kind", "refusal", "status", "code", "fails_over"),
    [
        ("openrouter", FLAGGED, 400, "flagged_input", False),
        ("anthropic", coded(403, "organization_media_urls_disabled"), 400, "organization_media_urls_disabled", False),
        ("openai", NO_ACCESS, 502, "backend_not_found", True),
        ("openai", fail(403, "Forbidden."), 502, "backend_unauthorized", True),
        ("openai", fail(429, "No.", code="project_spend_limit_exceeded"), 429, "insufficient_quota", True),
        ("openai", fail(429, "No.", code="billing_not_active"), 429, "insufficient_quota", True),
        ("openai", fail(429, "No.", code="novel", type="insufficient_quota"), 429, "insufficient_quota", True),
        ("anthropic", coded(429, "contract_spend_limit_reached"), 429, "insufficient_quota", True),
        ("anthropic", coded(400, "organization_on_hold"), 502, "backend_unauthorized", True),
        ("anthropic", coded(400, "claude_code_key_creator_not_member"), 502, "backend_unauthorized", True),
        ("anthropic", coded(400, "cmek_key_disabled"), 502, "backend_unauthorized", True),
    ],
)
async def test_the_status_and_the_failover(rig, kind, refusal, status, code, fails_over):
    client, first = await with_spare(rig, kind, refusal)
    reply = await client.chat(model="lone")
    assert (reply.status, reply.error["code"], len(first.requests)) == (status, code, 1)
    assert ((await client.chat(model="a")).content == "Spare.") == fails_over


async def test_a_limit_that_passes_is_tried_again(rig):
    client, first = await with_spare(rig, "anthropic", coded(429, "ramp_limit_exceeded"))
    assert (await client.chat(model="lone")).error["code"] == "rate_limit_exceeded"
    assert len(first.requests) > 1


@pytest.mark.parametrize("refusal", [FLAGGED, NO_ACCESS])
async def test_one_prompt_or_model_does_not_take_the_backend_out(rig, refusal):
    client, _ = await with_spare(rig, "openrouter", *[refusal] * 3, say("First."))
    for _ in range(3):
        await client.chat(model="a")
    assert (await client.chat(model="b")).content == "First."


async def test_an_unexplained_403_takes_out_that_target_alone(rig):
    client, first = await with_spare(rig, "openai", *[fail(403, "Forbidden.")] * 2, say("First."))
    assert [(await client.chat(model="a")).content for _ in range(3)] == ["Spare."] * 3
    assert len(first.requests) == 2
    assert (await client.chat(model="b")).content == "First."
