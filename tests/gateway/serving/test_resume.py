"""A stream that is cut after content goes on from another replica."""

import json

import pytest

from tests.gateway.backends.replica import MODEL, STORY, TURN, Replica, encode, fleet, hurry
from tests.harness import HI, WEATHER

RESUME = {"resume": True}
SERVERS = {
    "ids": {},
    "ids-ahead-of-text": {"lag": 2},
    "ids-not-taken": {"takes_ids": False},
    "text": {"tells_ids": False},
    "llamacpp": {"kind": "llamacpp"},
}
ARGUMENTS = json.dumps({"city": "Oslo"})
TEXT_CALL = f'<tool_call>{{"name": "get_weather", "arguments": {ARGUMENTS}}}</tool_call>'
REPLIES = {
    "text": ({}, {}),
    "limit": ({}, {"max_tokens": 5}),
    "stop": ({}, {"stop": ["five six"]}),
    "completion": ({}, {"prompt": f"Hi{TURN}"}),
    "tagged-reasoning": ({"says": "<think>Let me see </think>It is so"}, {}),
    "parsed-reasoning": ({"says": "<think>Let me see</think>It is so", "parses": True}, {}),
    "text-call": ({"says": f"I will look{TEXT_CALL}"}, {"tools": [WEATHER]}),
    "parsed-call": ({"says": f"I will look<call>{ARGUMENTS}", "parses": True}, {"tools": [WEATHER]}),
}


async def ask(weir, **body):
    body = {"stream": True, "stream_options": {"include_usage": True}, **body}
    return await (weir.post("/v1/completions", **body) if "prompt" in body else weir.chat(**body))


def gist(reply, body):
    counts = None if "stop" in body else reply.usage  # The replica ignores it, so weir hangs up and may estimate.
    return reply.message.get("role"), reply.message.get("reasoning_content"), reply.content, reply.calls, counts


def resumed(log):
    return sum("resume" in line.get("repairs", ()) for line in log)


@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
@pytest.mark.parametrize(("script", "body"), REPLIES.values(), ids=REPLIES)
async def test_the_reply_is_the_same_wherever_it_is_cut(rig, log, server, script, body):
    first, second = Replica(**server, **script), Replica(**server, **script)
    weir = await fleet(rig, first, second, model=RESUME, settings={"breaker_failures": 999})
    whole = await ask(weir, **body)
    assert resumed(log) == 0
    for place in range(len(encode(first.says))):
        first.cut_after = place
        reply = await ask(weir, **body)
        assert (reply.error, reply.done, reply.finish) == (None, True, whole.finish), place
        assert gist(reply, body) == gist(whole, body), place
        assert (len({chunk["id"] for chunk in reply.chunks}), "token_ids" in reply.text) == (1, False)
    assert resumed(log) >= 2


@pytest.mark.parametrize("how", ["drop", "end", "error", "silence"])
async def test_each_way_to_be_cut(rig, log, monkeypatch, how):
    hurry(monkeypatch)
    second = Replica()
    weir = await fleet(rig, Replica(cut_after=2, how=how), second, model=RESUME)
    assert (await ask(weir)).content == STORY
    assert second.bodies[0]["prompt"] == encode(f"Hi.{TURN}One two")
    (line,) = (line for line in log if line["event"] == "request")
    assert (line["backend"], line["attempts"], line["repairs"], len(line["failures"])) == ("b", 2, ["resume"], 1)


@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
async def test_a_reply_can_be_cut_twice(rig, server):
    replicas = [Replica(**server, cut_after=cut) for cut in (3, 3, None)]
    reply = await ask(await fleet(rig, *replicas, model=RESUME))
    assert (reply.content, reply.usage["completion_tokens"]) == (STORY, len(encode(STORY)))


async def test_a_reply_outlasts_a_restart_of_each_replica_in_turn(rig, monkeypatch):
    hurry(monkeypatch)
    first, second = Replica(cut_after=2, how="silence"), Replica(cut_after=2, how="silence")
    reply = await ask(await fleet(rig, first, second, model=RESUME))
    assert (reply.content, len(first.bodies), len(second.bodies)) == (STORY, 2, 1)


async def test_a_reply_that_had_used_up_its_limit_gets_no_more(rig):
    weir = await fleet(rig, Replica(cut_after=3, lag=1), Replica(lag=1), model=RESUME)
    reply = await ask(weir, max_tokens=3)
    assert (reply.content, reply.finish, reply.usage["completion_tokens"]) == ("One two three", "length", 3)


async def test_min_tokens_counts_both_parts(rig):
    second = Replica()
    await ask(await fleet(rig, Replica(cut_after=2), second, model=RESUME), min_tokens=5, max_completion_tokens=9)
    assert (second.bodies[0]["min_tokens"], second.bodies[0]["max_tokens"]) == (3, 7)


@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
async def test_a_turn_that_the_client_began_goes_on(rig, server):
    weir = await fleet(rig, Replica(**server, cut_after=4), Replica(**server), model=RESUME)
    reply = await ask(weir, messages=[*HI, {"role": "assistant", "content": "One"}], continue_final_message=True)
    assert (reply.error, reply.content) == (None, STORY.removeprefix("One"))


async def test_a_lone_address_is_asked_again_as_it_may_be_a_balancers(rig):
    assert (await ask(await fleet(rig, Replica(cut_after=2), model=RESUME))).content == STORY


@pytest.mark.parametrize(
    ("path", "body", "ending"),
    [
        ("/v1/messages", {"messages": HI, "max_tokens": 99}, "message_stop"),
        ("/v1/responses", {"input": "Hi."}, "response.completed"),
    ],
)
async def test_the_other_fronts_are_resumed_too(rig, path, body, ending):
    weir = await fleet(rig, Replica(cut_after=2), Replica(), model=RESUME)
    events = (await weir.post(path, stream=True, **body)).chunks
    deltas = [event["delta"] for event in events if event["type"].endswith(("text.delta", "block_delta"))]
    assert "".join(each if isinstance(each, str) else each["text"] for each in deltas) == STORY
    assert events[-1]["type"] == ending


@pytest.mark.parametrize(
    ("body", "second", "model"),
    [
        ({}, {}, {"resume": False}),
        ({}, {}, {"repairs": {"resume": "observe"}}),
        ({}, {}, {"repairs": {"resume": "off"}}),
        ({"structured_outputs": {"regex": ".*"}}, {}, {}),
        ({"frequency_penalty": 0.5}, {}, {}),
        ({"n": 2}, {}, {}),
        ({"return_token_ids": True}, {}, {}),
        ({}, {"kind": "openai"}, {}),
        ({}, {"kind": "llamacpp"}, {}),
        ({}, {"weights": "Qwen/Qwen2.5-14B-Instruct"}, {}),
        ({}, {"after_turn": "<think></think>"}, {}),
        ({}, {}, {"targets": [{"backend": "a", "model": MODEL}, {"backend": "b", "model": "other"}]}),
    ],
)
async def test_where_it_cannot_be_exact_the_stream_ends_in_an_error(rig, body, second, model):
    first, second = Replica(tells_ids=False, cut_after=2, how="silence"), Replica(**second)
    weir = await fleet(rig, first, second, model=RESUME | model, timeouts={"idle": 0.2})
    reply = await ask(weir, **body)
    assert (reply.content, reply.error["code"], reply.done, second.bodies) == ("One two", "backend_timeout", False, [])


async def test_ids_that_a_server_ignores_are_not_trusted(rig):
    first, second = Replica(cut_after=2, how="silence"), Replica(takes_ids=False, after_turn="<think></think>")
    reply = await ask(await fleet(rig, first, second, model=RESUME, timeouts={"idle": 0.2}), tools=[WEATHER])
    assert (reply.content, reply.error["code"]) == ("One two", "backend_timeout")


async def test_a_request_that_is_not_streamed_is_sent_as_it_came(rig):
    first = Replica()
    await (await fleet(rig, first, Replica(), model=RESUME)).chat()
    assert first.bodies == [{"model": MODEL, "messages": HI}]


async def test_half_a_reply_is_not_recorded(rig, tmp_path):
    weir = await fleet(rig, Replica(cut_after=2), Replica(), model=RESUME, recording={"folder": str(tmp_path)})
    await ask(weir)
    await ask(weir, seed=1)
    await rig.aclose()
    (recording,) = tmp_path.rglob("*.json")
    assert json.loads(recording.read_text())["request"]["seed"] == 1
