"""Requests in the Responses and Messages APIs, translated and relayed."""

import json

import pytest

from gateway.commands.replay import replay
from tests.adapters.hosted.vendors import CLAUDE_CALLS, VENDORS, claude, claude_event, either, through
from tests.gateway.fronts.apis import PATHS, TOOLS, ask, send, summarize
from tests.gateway.recording.studio import CALL_IN_TEXT
from tests.harness import HI, answer, say

_ITEM = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
_RESPONSE = {"id": "resp_1", "status": "completed", "output": [_ITEM], "usage": {"input_tokens": 3, "output_tokens": 2}}
_EVENTS = [
    claude_event("response.created", response=_RESPONSE | {"status": "in_progress", "output": []}),
    claude_event("response.output_item.added", output_index=0, item=_ITEM | {"content": []}),
    claude_event("response.output_text.delta", output_index=0, delta="Done."),
    claude_event("response.completed", response=_RESPONSE),
]
# Each with a field that only its vendor understands.
RELAYS = {
    "messages": ("anthropic", VENDORS["anthropic"].says, {"messages": HI, "max_tokens": 9, "container": "a"}),
    "responses": ("openai", either(_RESPONSE, _EVENTS), {"input": "Hi.", "tools": [{"type": "web_search"}]}),
}


async def loop(client, api, stream):
    first = await ask(client, api, tools=TOOLS[api], stream=stream)
    if api == "responses":
        calls = [item["call_id"] for item in first.body["output"] if item["type"] == "function_call"]
        results = [{"type": "function_call_output", "call_id": call, "output": "Mild."} for call in calls]
        more = {"previous_response_id": first.body["id"], "input": results}
    else:
        calls = [block["id"] for block in first.body["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call, "content": "Mild."} for call in calls]
        turns = [{"role": "assistant", "content": first.body["content"]}, {"role": "user", "content": results}]
        more = {"messages": [*HI, *turns]}
    second = await ask(client, api, tools=TOOLS[api], stream=stream, **more)
    return [(summarize(api, got.body), got.body["usage"], got.repairs) for got in (first, second)]


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize(("kind", "calls"), [("vllm", say(CALL_IN_TEXT)), ("gemini", VENDORS["gemini"].calls)])
async def test_a_translated_tool_loop_replays(studio, api, kind, calls, stream):
    live = await loop(await through(studio.rig, kind, calls, VENDORS[kind].says, **studio.setting()), api, stream)
    assert await loop(await studio.player(2), api, stream) == live
    assert (live[0][0][3], live[1][0][1]) == ("tool_calls", "Done.")


async def relayed(studio, api, *replies):
    kind, reply, body = RELAYS[api]
    client = await through(studio.rig, kind, *(replies or [reply]), settings={"relay": True}, **studio.setting())
    return client, {"model": "m", **body}


@pytest.mark.parametrize("api", PATHS)
async def test_a_relayed_reply_replays_byte_for_byte(studio, api, stream):
    client, body = await relayed(studio, api)
    live = await send(client, PATHS[api], body | {"stream": stream})
    replayed = await send(await studio.player(1), PATHS[api], body | {"stream": stream})
    assert (replayed.status, replayed.text, replayed.repairs) == (200, live.text, live.repairs)
    assert (await studio.recording())["attempts"][0]["relayed"] == api


@pytest.mark.parametrize("api", PATHS)
async def test_a_relayed_reply_is_translated_for_a_client_that_streams_otherwise(studio, api, stream):
    client, body = await relayed(studio, api)
    body = {name: value for name, value in body.items() if name not in ("container", "tools")}
    await send(client, PATHS[api], body | {"stream": stream})
    assert summarize(api, (await ask(await studio.player(1), api, **body, stream=not stream)).body)[1] == "Done."


async def test_relayed_requests_that_differ_only_to_the_vendor_are_told_apart(studio):
    client, body = await relayed(studio, "messages", *(claude([{"type": "text", "text": text}]) for text in "AB"))
    for container in "ab":
        await send(client, PATHS["messages"], body | {"container": container})
    player = await studio.player(2)
    got = [await send(player, PATHS["messages"], body | {"container": container}) for container in "bbac"]
    assert [each.body["content"][0]["text"] for each in got[:3]] == ["B", "B", "A"]
    assert '`container` is "c" here and "a" there' in got[3].error["message"]


async def test_a_vendors_refusal_replays_in_its_own_words(studio):
    refusal = {"type": "error", "error": {"type": "invalid_request_error", "message": "No."}, "request_id": "r"}
    client, body = await relayed(studio, "messages", answer(refusal, 400))
    await send(client, PATHS["messages"], body)
    got = await send(await studio.player(1), PATHS["messages"], body)
    assert (got.status, got.body) == (400, refusal)


async def test_a_count_of_tokens_replays_but_answers_no_chat(studio):
    client, _ = await relayed(studio, "messages", answer({"input_tokens": 42}))
    path, body = "/v1/messages/count_tokens", {"model": "m", "messages": HI}
    await send(client, path, body)
    player = await studio.player(1)
    assert (await send(player, path, body)).body == {"input_tokens": 42}
    assert (await player.chat()).error["code"] == "recording_not_found"


async def test_the_command_shows_a_relayed_reply_and_claims_no_repair(studio, capsys):
    client, body = await relayed(studio, "messages", claude(CLAUDE_CALLS, "tool_use"))
    await send(client, PATHS["messages"], body | {"stream": True})
    assert await replay(*await studio.files(), as_json=False) == 0
    out = capsys.readouterr().out
    assert f"get_weather {json.dumps({'city': 'Lima'})}" in out
    assert out.endswith("weir repairs nothing in it.\n")
