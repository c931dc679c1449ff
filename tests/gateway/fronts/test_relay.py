"""A request for its API's own vendor."""

import json
from itertools import chain

import pytest

from adapters.client import TransportLimits
from adapters.registry import TYPES
from gateway import capture
from gateway.serving.relay import RelayDecoder, RelayPipeline
from normalizers.events import Verbatim
from normalizers.request.kinds import RelayedRequest
from tests.adapters.hosted.test_recordings import FOLDER
from tests.adapters.hosted.vendors import either, through
from tests.gateway.fronts.apis import LEAST, PATHS, TOOLS, anthropic_sdk, as_text, ask, send, summarize
from tests.gateway.fronts.samples import BUILTIN
from tests.gateway.fronts.vendors import ANN, BOB, FAILURES, FRAMES, KEYS, KINDS, SECRET, WHOLE, mixed
from tests.harness import HANG, HI, RESET, answer, events_on, fail, raw, say

each_api = pytest.mark.parametrize("api", PATHS)
OWN = {"responses": {"prompt": {"id": "pmpt_1"}}, "messages": {"container": "cntr_1"}}
BETAS = {
    "responses": {"OpenAI-Beta": "a=1"},
    "messages": {"anthropic-beta": "a-1,b-2", "anthropic-version": "2030-01-01"},
}
BREAKS = [RESET, HANG, b"", b"event: message_stop\n", b'data: {"type": "resp', b"data: {]\n\n", b"data: [DONE]\n\n"]
BREAKS += [b"upstream connect error\n\n", b'data: {"error": {"message": "Down"}}\n\n']


def relay(weir, api, headers=None, **body):
    return send(weir, PATHS[api], {"model": "m", **LEAST[api], **body}, headers)


def _adapter(kind, **section):
    settings = TYPES[kind].settings.model_validate({"type": kind, "api_key": SECRET, **section})
    return TYPES[kind](settings, None, TransportLimits(1, 1000, 10000), "")


@pytest.mark.parametrize(
    ("kind", "section", "api"),
    [
        ("openai", {}, "responses"),
        ("openai", {"relay": False}, ""),
        ("openai", {"url": "http://127.0.0.1:1"}, ""),
        ("groq", {}, ""),
        ("anthropic", {}, "messages"),
        ("anthropic", {"relay": False}, ""),
        ("azure", {"url": "http://127.0.0.1:1"}, ""),
    ],
)
def test_who_is_taken_to_speak_an_api(kind, section, api):
    assert _adapter(kind, **section).own_api == api


async def test_azure_can_be_declared_to(rig):
    weir = await through(
        rig, "azure", answer(WHOLE["responses"]), settings={"relay": True, "api_version": "2024-10-21"}
    )
    assert (await relay(weir, "responses")).body == WHOLE["responses"]
    assert weir.backend.requests[0].path == "/openai/v1/responses"


@each_api
async def test_request_and_reply_pass_unchanged_and_are_metered(rig, log, api, stream):
    keys = {"ann": KEYS["ann"] | {"budget": {"tokens": 18, "per": "day"}}}
    weir, vendor, _ = await mixed(rig, api, keys=keys)
    fields = {"tools": [BUILTIN[api]], "novel": {"a": 1}, "stream": stream, **OWN[api]}
    fields["max_tokens" if api == "messages" else "max_output_tokens"] = 16  # A higher limit would be lowered.
    got = await relay(weir, api, ANN | BETAS[api], **fields)
    assert got.text == (b"".join(FRAMES[api]).decode() if stream else json.dumps(WHOLE[api]))
    (seen,) = vendor.requests
    assert (seen.path, seen.body, got.repairs) == (PATHS[api], {"model": "theirs", **LEAST[api], **fields}, [])
    assert all(seen.headers.getall(name) == [value] for name, value in BETAS[api].items())
    assert SECRET in str(seen.headers) and ANN["x-api-key"] not in str(seen.headers)
    assert [log[-1][name] for name in ("prompt_tokens", "completion_tokens", "finish_reason")] == [11, 7, "stop"]
    assert (await relay(weir, api, ANN)).status == 429


@each_api
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_only_whole_frames_leave_at_any_split(api, ending):
    data, adapter = b"".join(FRAMES[api]).replace(b"\n", ending), _adapter(KINDS[api], url="http://127.0.0.1:1")
    request = RelayedRequest({"model": "m", "stream": True}, route=api, original={}, headers={})
    for pieces in [[bytes([byte]) for byte in data], *([data[:at], data[at:]] for at in range(1, len(data)))]:
        decoder, pipeline = (
            RelayDecoder(adapter.decoder(request), True, adapter.limits),
            RelayPipeline(True, adapter.redact),
        )
        batches = [*(pipeline.feed(decoder.feed(piece)) for piece in (*pieces, b"")), pipeline.close()]
        writes = [event.data for event in chain(*batches) if isinstance(event, Verbatim)]
        assert b"".join(writes) == data and all(write.endswith(ending * 2) for write in writes)


@each_api
@pytest.mark.parametrize(("status", "told"), [(400, 400), (404, 404), (529, 529), (401, 502)])
async def test_an_error_body_passes_without_secrets(rig, api, status, told):
    body = {"type": "error", "error": {"type": "odd_error", "message": f"No, {SECRET}."}, "request_id": "req_1"}
    weir, vendor, _ = await mixed(rig, api, answer(body, status))
    got = await relay(weir, api, stream=True)
    assert (got.status, got.text) == (told, json.dumps(body).replace(SECRET, "[secret]"))
    assert (len(vendor.requests) > 1) == (status == 529)


@each_api
async def test_what_is_no_reply_gets_weirs_error(rig, api):
    for reply, stream in (
        (raw(b"<html>Down</html>", status=502), False),
        (answer(WHOLE[api]), True),
        (raw(*FRAMES[api]), False),
        (answer({}), False),
    ):
        weir, *_ = await mixed(rig, api, reply)
        assert (await relay(weir, api, stream=stream)).status == 502


@each_api
@pytest.mark.parametrize("end", BREAKS)
async def test_a_broken_stream_ends_in_the_failure_event(rig, log, api, end):
    weir, vendor, _ = await mixed(rig, api, raw(*FRAMES[api][:3], 0.02, end), timeouts={"idle": 0.15})
    got = await relay(weir, api, stream=True)
    assert got.text.startswith(b"".join(FRAMES[api][:3]).decode()) and len(vendor.requests) == 1
    assert got.kinds[3:] == (["error"] if api == "messages" else ["error", "response.failed"])
    assert log[-1]["completion_tokens"] > 0
    if api == "responses":
        assert (got.events[-1]["response"]["id"], got.events[-1]["sequence_number"]) == ("resp_1", 4)


@each_api
@pytest.mark.parametrize("count", [1, 3], ids=["before content", "after content"])
async def test_the_vendors_own_failure_event_passes_once(rig, log, api, count):
    frames = [*FRAMES[api][:count], FAILURES[api]]
    weir, vendor, _ = await mixed(rig, api, raw(*frames, HANG))
    assert (await relay(weir, api, stream=True)).text == b"".join(frames).decode()
    assert (len(vendor.requests) > 1, log[-1]["error"]) == (count == 1, "backend_error")


@each_api
async def test_pings_fall_between_frames(rig, api):
    first, last = b"".join(FRAMES[api][:4]), b"".join(FRAMES[api][4:])
    reply = raw(0.08, first + last[:20], 0.08, last[20:])
    weir, *_ = await mixed(rig, api, reply, keep_alive={"first": 0.02, "every": 0.02})
    text = (await relay(weir, api, stream=True)).text
    ping = ": keep-alive\n\n" if api == "responses" else 'event: ping\ndata: {"type":"ping"}\n\n'
    assert text.startswith(ping) and first.decode() + ping in text
    assert text.replace(ping, "") == (first + last).decode()


@each_api
async def test_failover_between_a_relay_and_a_translation(rig, api, stream):
    failure = raw(FRAMES[api][0], FAILURES[api]) if stream else fail(529, "Overloaded")
    weir, vendor, _ = await mixed(
        rig, api, failure, either(WHOLE[api], FRAMES[api]), others=[say("Hi."), fail(500, "Down")]
    )
    got = await ask(weir, api, model="vendor-first", tools=[BUILTIN[api]], stream=stream)
    assert (summarize(api, got.body)[1], got.repairs) == ("Hi.", ["builtin_tool"])
    got = await relay(weir, api, model="open-first", tools=[BUILTIN[api]], stream=stream)
    assert ("Hello." in got.text, got.repairs, vendor.body["tools"]) == (True, [], [BUILTIN[api]])


@each_api
async def test_only_a_target_that_translates_refuses_what_it_cannot(rig, api):
    weir, _, other = await mixed(rig, api)
    assert (await relay(weir, api, model="open-first", **OWN[api])).body == WHOLE[api]
    assert ((await relay(weir, api, model="open", **OWN[api])).status, other.requests) == (400, [])


async def test_a_turn_from_another_backend_is_made_fit_for_anthropic(rig):
    weir, vendor, _ = await mixed(
        rig, "messages", others=[say("<think>Hm.</think>" + as_text("get_weather", city="Oslo"))]
    )
    thought, use = (await ask(weir, "messages", model="open", tools=TOOLS["messages"])).body["content"]
    signed = {"role": "assistant", "content": [{"type": "thinking", "thinking": "a", "signature": "theirs"}]}
    turn = {"role": "assistant", "content": [thought, {"type": "text", "text": "\n"}, use | {"id": "functions.a:0"}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "functions.a:0"}]}
    thinking = {"type": "enabled", "budget_tokens": 1024}
    got = await relay(weir, "messages", messages=[*HI, signed, *HI, turn, result], thinking=thinking)
    _, kept, _, turn, result = vendor.body["messages"]
    assert (kept, turn["content"]) == (signed, [use | {"id": result["content"][0]["tool_use_id"]}])
    assert turn["content"][0]["id"].isidentifier() and "thinking" not in vendor.body
    assert set(got.repairs) == {"history_reasoning", "history_call_ids", "history_content", "field_dropped"}


@pytest.mark.parametrize(
    ("signatures", "thinks"),
    [(["weir:"], False), (["weir:", None], False), (["theirs", "weir:"], True), ([None], True)],
)
async def test_a_budget_goes_for_as_long_as_a_loop_lasts_that_began_elsewhere(rig, signatures, thinks):
    weir, vendor, _ = await mixed(rig, "messages")
    messages = [*HI, {"role": "assistant", "content": [{"type": "text", "text": "\n"}]}, *HI]
    for at, signature in enumerate(signatures):
        thought = [{"type": "thinking", "thinking": "a", "signature": signature}] if signature else []
        use = {"type": "tool_use", "id": f"c{at}", "name": "get_weather", "input": {}}
        result = [{"type": "tool_result", "tool_use_id": f"c{at}"}, {"type": "text", "text": "A reminder."}]
        messages += [{"role": "assistant", "content": [*thought, use]}, {"role": "user", "content": result}]
    edits = [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]
    fields = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "context_management": {"edits": edits}}
    await relay(weir, "messages", messages=messages, **fields)
    assert ("thinking" in vendor.body, vendor.body["messages"][:2]) == (thinks, HI * 2)
    assert vendor.body["context_management"]["edits"] == (edits if thinks else edits[1:])
    await relay(weir, "messages", messages=[*messages, {"role": "assistant", "content": "So."}, *HI], **fields)
    assert fields.items() <= vendor.body.items()


async def test_any_stop_reason_passes(rig):
    body = WHOLE["messages"] | {"stop_reason": "schema_enforcement_failed"}
    weir, *_ = await mixed(rig, "messages", answer(body))
    assert (await relay(weir, "messages")).body == body


async def test_a_thread_goes_on_only_for_its_key_on_its_backend(rig, stream):
    weir, vendor, other = await mixed(rig, "messages", keys=KEYS)
    await relay(weir, "messages", ANN, thread={"type": "create"}, stream=stream)
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    for key, model in ((BOB, "m"), (ANN, "open")):
        got = await relay(weir, "messages", key, model=model, thread=thread)
        assert (got.status, got.error["details"]) == (400, {"error_code": "thread_not_found"})
    assert (len(vendor.requests), other.requests) == (1, [])
    assert ((await relay(weir, "messages", ANN, thread=thread)).status, vendor.body["thread"]) == (200, thread)


async def test_anthropic_counts_tokens_and_weir_estimates_when_it_cannot(rig, log):
    weir, vendor, _ = await mixed(rig, "messages", answer({"input_tokens": 99}), fail(500, "Down"))
    async with anthropic_sdk(weir) as client:
        assert (await client.beta.messages.count_tokens(model="m", messages=HI, betas=["a-1"])).input_tokens == 99
        assert (vendor.requests[0].path, vendor.body["model"]) == ("/v1/messages/count_tokens", "theirs")
        assert "a-1" in vendor.requests[0].headers["anthropic-beta"] and "prompt_tokens" not in log[-1]
        assert 0 < (await client.messages.count_tokens(model="vendor-first", messages=HI)).input_tokens < 20
    assert (await send(weir, "/v1/messages/count_tokens?beta=true", {"model": "m", "messages": HI})).status == 500
    assert vendor.requests[-1].path.endswith("?beta=true")


@pytest.mark.skipif(not FOLDER.is_dir(), reason="WEIR_RECORDINGS names no folder of recordings")
async def test_real_exchanges_pass_unchanged_and_their_requests_translate(rig, log):
    recordings = [json.loads(path.read_text("utf-8")) for path in sorted(FOLDER.glob("anthropic/*.json"))]
    accepted = [each for each in recordings if each["request"] and each["status"] == 200]
    assert accepted
    weir, vendor, _ = await mixed(rig, "messages", *(raw(each["body"].encode()) for each in accepted))
    for each in accepted:
        async with weir.http.post(weir.url + PATHS["messages"], json=each["request"] | {"model": "m"}) as response:
            assert (await response.text()).rstrip() == each["body"].rstrip()
        assert vendor.body == each["request"] | {"model": "theirs"}
        assert log[-1]["prompt_tokens"] == each["expect"]["usage"]["prompt_tokens"]
        assert (await ask(weir, "messages", **each["request"] | {"model": "open", "tool_choice": None})).status == 200


@each_api
async def test_a_relayed_reply_is_captured(rig, api, stream, monkeypatch):
    weir, *_ = await mixed(rig, api, admin={"capture": True})
    records = []
    monkeypatch.setattr(weir.service.telemetry, "ended", records.append)
    got = await relay(weir, api, stream=stream)
    (attempt,), record = records[0].attempts, records[0]
    captured = events_on(attempt.exchanges[0], attempt.deployment.adapter.decoder(attempt.exchanges[0].request))
    assert [capture.summarize(events)[0]["content"] for events in (captured, record.capture.events)] == ["Hello."] * 2
    assert b"".join(record.capture.written).decode() == got.text
