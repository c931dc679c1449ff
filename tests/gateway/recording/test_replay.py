"""A replay gives what the server gave."""

import json

import pytest

from adapters.openai.reply import ChunkDecoder
from tests.adapters.hosted.vendors import KEY, VENDORS, called, through
from tests.adapters.hosted.vendors import result as tool_result
from tests.gateway.recording.studio import CALL_IN_TEXT, FROZEN, ask, result, tool_loop
from tests.harness import DONE, HANG, HI, RESET, WEATHER, answer, chunk, events_on, fail, raw, say, sse


async def test_a_tool_loop_replays_although_its_call_ids_are_made_up_anew(studio, stream):
    client = await studio.recorder(say(CALL_IN_TEXT), say("It is mild.<|im_end|>junk"))
    live = await tool_loop(client, stream)
    replayed = await tool_loop(await studio.player(2), stream)
    assert list(map(result, replayed)) == list(map(result, live))
    assert (replayed[0].calls, replayed[1].content) == ([("get_weather", {"city": "Oslo"})], "It is mild.")
    assert replayed[0].message["tool_calls"][0]["id"] != live[0].message["tool_calls"][0]["id"]
    assert len(client.backend.requests) == 2


@pytest.mark.parametrize("kind", VENDORS)
async def test_every_type_of_backend_replays_with_its_signatures_streamed_or_not(studio, kind, stream):
    client = await through(studio.rig, kind, VENDORS[kind].calls, VENDORS[kind].says, **studio.setting())
    live = await tool_loop(client, stream)
    player = await studio.player(2)
    assert list(map(result, await tool_loop(player, stream))) == list(map(result, live))
    calls, said = await tool_loop(player, not stream)
    assert (calls.calls, calls.finish, said.content) == (live[0].calls, "tool_calls", "Done.")


async def test_what_weir_learned_from_a_failure_holds_in_the_replay(studio):
    refusal = fail(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
    live = await (await studio.recorder(refusal, say(CALL_IN_TEXT))).chat(tools=[WEATHER])
    replayed = await (await studio.player(1)).chat(tools=[WEATHER])
    assert result(replayed) == result(live)
    assert {"tool_prompt", "text_tool_call"} <= set(replayed.repairs)
    assert (live.headers["x-weir-attempts"], replayed.headers["x-weir-attempts"]) == ("2", "1")


async def test_the_profile_and_the_opened_reasoning_come_from_the_recording(studio):
    probes = {
        "/props": {"model_path": "/models/Qwen3-8B.gguf"},
        "/apply-template": {"prompt": "<|im_start|>assistant\n<think>\n"},
    }
    client = await studio.recorder(say("Hm.</think>Yes."), kind="llamacpp", model="alias", probes=probes)
    live = await client.chat()
    assert (live.message["reasoning_content"], live.content) == ("Hm.", "Yes.")
    assert result(await (await studio.player(1)).chat()) == result(live)


async def test_a_users_own_profile_travels_in_the_recording(studio):
    own = {"like": "chatml", "models": "acme", "end_tokens": ["<|done|>"], "reasoning_tags": ["<why>", "</why>"]}
    profiles = {"acme": own | {"dialects": ["qwen_xml"]}}
    text = "<why>Ask.</why><tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>"
    client = await studio.recorder(say(f"{text}\n</tool_call><|done|>junk"), model="acme-7b", profiles=profiles)
    live = await client.chat(tools=[WEATHER])
    assert {"reasoning_tags", "text_tool_call", "end_of_turn"} <= set(live.repairs)
    assert result(await (await studio.player(1)).chat(tools=[WEATHER])) == result(live)


async def test_the_replaying_config_may_pin_a_profile_or_turn_a_repair_off(studio):
    assert (await (await studio.recorder(say("Yes.<|im_end|>"))).chat()).content == "Yes."
    for config in ({"target": {"profile": "closed"}}, {"repairs": {"end_of_turn": "off"}}):
        assert (await (await studio.player(1, **config)).chat()).content == "Yes.<|im_end|>"


async def test_a_replay_after_a_failover_is_of_the_backend_that_answered(studio):
    down, up = await studio.rig.backend(fail(503, "Busy.")), await studio.rig.backend(VENDORS["anthropic"].says)
    backends = {"a": {"type": "vllm", "url": down.url}, "b": {"type": "anthropic", "url": up.url, "api_key": KEY}}
    models = {"m": {"targets": [{"backend": "a"}, {"backend": "b", "model": "claude-sonnet-4-5"}]}}
    live = await (await studio.rig.gateway(backends=backends, models=models, **studio.setting())).chat(stream=True)
    assert [attempt["type"] for attempt in (await studio.recording())["attempts"]] == ["vllm", "anthropic"]
    assert result(await (await studio.player()).chat(stream=True)) == result(live)
    assert live.content == "Done."


_FAILURES = {
    "refusal": (fail(400, "No.", code="odd", param="seed"), "odd"),
    "rate limit": (fail(429, "Slow down.", {"Retry-After": "30"}), "rate_limit_exceeded"),
    "outage": (raw(b"<html>Bad gateway</html>", status=502), "backend_error"),
    "no answer": (raw(RESET), "broken_reply"),
    "reset": (raw(chunk(content="Once"), RESET), "broken_reply"),
    "early end": (raw(chunk(content="Once")), "broken_reply"),
    "error event": (raw(chunk(content="Once"), 0.02, sse({"error": {"message": "Out of memory."}})), "backend_error"),
    "silence": (raw(chunk(content="Once"), HANG), "backend_timeout"),
}


@pytest.mark.parametrize(("reply", "code"), _FAILURES.values(), ids=_FAILURES)
async def test_a_failure_replays_as_that_failure(studio, reply, code):
    live = await (await studio.recorder(reply, timeouts={"idle": 0.2})).chat(stream=True)
    replayed = await (await studio.player(1)).chat(stream=True)
    assert (result(replayed), replayed.error["code"]) == (result(live), code)
    for header in ("Retry-After", "x-should-retry"):
        assert replayed.headers.get(header) == live.headers.get(header)


@pytest.mark.parametrize("rest", [[chunk(content="STOP and on")], [chunk("stop"), DONE]], ids=["cut", "done"])
async def test_a_reply_on_which_weir_hung_up_replays_as_whole(studio, rest):
    live = await (await studio.recorder(raw(chunk(content="One "), *rest, HANG))).chat(stream=True, stop=["STOP"])
    assert (await studio.recording())["attempts"][0]["exchanges"][0]["end"] == "interrupted"
    assert result(await (await studio.player()).chat(stream=True, stop=["STOP"])) == result(live)
    assert (live.content, live.done) == ("One ", True)


async def test_the_same_request_gets_its_recordings_in_turn(studio):
    client = await studio.recorder(say("One."), *[fail(503, "Busy.")] * 3, say("Three."))
    live = [await client.chat() for _ in range(3)]
    player = await studio.player(3)
    assert [reply.status for reply in live] == [200, 503, 200]
    assert [result(await player.chat()) for _ in range(6)] == list(map(result, live)) * 2


async def test_a_recording_that_was_streamed_alike_comes_first(studio):
    client = await studio.recorder(say("Whole."), say("Streamed."))
    await client.chat(), await client.chat(stream=True)
    player = await studio.player(2)
    replies = [await player.chat(stream=stream) for stream in (True, True, False, False)]
    assert [reply.content for reply in replies] == ["Streamed.", "Streamed.", "Whole.", "Whole."]


async def test_another_spelling_of_the_request_matches(studio):
    client = await studio.recorder()
    history = [*HI, called("a", "b"), tool_result("a", "Sun."), tool_result("b", "Rain.")]
    await client.chat(messages=history, tools=[WEATHER], temperature=1, stop=["X"], user="run-1")
    again = [*HI, called("c", "d", content="", refusal=None), tool_result("c", "Sun."), tool_result("d", "Rain.")]
    again[1]["tool_calls"][0] |= {"index": 0, "function": {"name": "get_weather", "arguments": '{"city":"Oslo"}'}}
    body = {"messages": again, "tools": [WEATHER], "temperature": 1.0, "stop": "X", "user": "run-2", "seed": None}
    body, player = json.loads(json.dumps(body, sort_keys=True)), await studio.player(1)
    assert (await player.chat(**body)).content == "Hello."
    crossed = [*again[:2], tool_result("d", "Sun."), tool_result("c", "Rain.")]
    for change in ({"messages": crossed}, {"temperature": 0.5}, {"tools": None}, {"seed": 1}, {"model": "other"}):
        assert (await player.chat(**body | change)).error["code"] == "recording_not_found"


async def test_a_target_may_name_the_recorded_model(studio):
    await studio.of("Hi.")
    player = await studio.player(target={"model": "Qwen/Qwen2.5-7B-Instruct"})
    assert (await player.chat(model="any")).content == "Hello."


async def test_completions_replay_also_after_a_repair_to_the_request(studio):
    body = {"prompt": "Once", "best_of": 2, "temperature": 0}
    live = await (await studio.recorder(say(" upon"))).post("/v1/completions", **body)
    assert result(await (await studio.player(1)).post("/v1/completions", **body)) == result(live)
    assert (live.content, live.repairs) == (" upon", ["greedy_best_of"])


async def test_embeddings_replay_in_the_batches_in_which_they_were_made(studio):
    async def embed(request, body):
        return await answer({"embedding": {"values": [len(body["content"]["parts"][0]["text"])]}})(request, body)

    settings, inputs = {"api_key": KEY, "project": "p"}, ["x" * size for size in range(1, 12)]
    client = await studio.recorder(embed, kind="gemini", model="gemini-embedding-001", settings=settings)
    live = await client.post("/v1/embeddings", input=inputs)
    assert [row["embedding"] for row in live.json["data"]] == [[size] for size in range(1, 12)]
    assert len(client.backend.requests) == 11
    assert (await (await studio.player(1)).post("/v1/embeddings", input=inputs)).json == live.json


async def test_before_a_real_backend_it_records_only_what_is_missing(studio):
    backend = await studio.rig.backend(say("One."), say("Two."))
    backends = {"tape": {"type": "replay", "path": str(studio.folder)}, "real": {"type": "vllm", "url": backend.url}}
    models = {"m": {"targets": [{"backend": "tape"}, {"backend": "real"}]}}
    client = await studio.rig.gateway(backends=backends, models=models, **studio.setting())
    assert (await client.chat()).headers["x-weir-backend"] == "real"
    await studio.files(1)
    again, other = await client.chat(), await client.chat(messages=ask("More."))
    assert (again.content, again.headers["x-weir-backend"], other.content) == ("One.", "tape", "Two.")
    await studio.rig.aclose()
    assert len(list(studio.folder.iterdir())) == 2


async def test_a_tape_can_be_decoded_after_its_request_has_ended(studio, monkeypatch):
    await (await through(studio.rig, "anthropic", **studio.setting())).chat(stream=True)
    player, records = await studio.player(1, admin={"capture": True}), []
    monkeypatch.setattr(player.service.telemetry.recorder, "add", records.append)
    await player.chat(stream=True)
    (attempt,) = records[0].attempts
    decoder = attempt.deployment.adapter.decoder(attempt.exchanges[0].request)
    assert not isinstance(decoder, ChunkDecoder)
    assert "Done." in [getattr(event, "text", "") for event in events_on(attempt.exchanges[0], decoder)]


async def test_the_recorded_models_are_listed(studio):
    await studio.of("Hi.")
    listing = await (await studio.player()).send("GET", "/v1/models")
    assert [model["id"] for model in listing.json["data"]] == ["m"]


async def test_version_1_of_the_format_still_plays(studio):
    """The files are a promise to users. Never change them."""
    player = await studio.player(path=FROZEN)
    reply = await player.chat(messages=ask("Weather in Tromsø?"), tools=[WEATHER], stream=True)
    assert (reply.message["reasoning_content"], reply.calls) == ("Ask.", [("get_weather", {"city": "Tromsø"})])
    assert (reply.finish, reply.done, "tool_prompt" in reply.repairs) == ("tool_calls", True, True)
    broken = await player.chat(messages=ask("Tell a story."), stream=True)
    assert (broken.content, broken.error["code"], broken.done) == ("Once", "broken_reply", False)
    vectors = await player.post("/v1/embeddings", input=["one", "two"])
    assert [row["embedding"] for row in vectors.json["data"]] == [[0.5, 1], [0.25, 2]]
