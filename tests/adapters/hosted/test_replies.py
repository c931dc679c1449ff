"""What the client gets from the translating adapters, and from Azure."""

import json

import pytest
from botocore.eventstream import EventStreamBuffer

from adapters.client import TransportLimits
from adapters.registry import TYPES
from normalizers.request.kinds import ChatRequest
from tests.adapters.hosted.vendors import (
    CITIES,
    CLAUDE_CALLS,
    CONVERSE_CALLS,
    GEMINI_CALLS,
    KEY,
    THOUGHT,
    TRANSLATED,
    VENDORS,
    aws_event,
    called,
    claude,
    claude_event,
    claude_frames,
    converse,
    converse_frames,
    gemini,
    gemini_frames,
    result,
    through,
)
from tests.harness import DONE, HI, WEATHER, answer, chunk, fail, raw, sse

each_vendor = pytest.mark.parametrize("kind", TRANSLATED)
FRAMES = {
    "anthropic": claude_frames(CLAUDE_CALLS, "tool_use"),
    "gemini": gemini_frames(GEMINI_CALLS, "STOP"),
    "bedrock": converse_frames(CONVERSE_CALLS, "tool_use"),
}
ENDINGS = {
    "anthropic": lambda reason: claude([{"type": "text", "text": "So"}], reason),
    "gemini": lambda reason: gemini([{"text": "So"}], reason),
    "bedrock": lambda reason: converse([{"text": "So"}], reason),
}
ONE_CALL = {
    "anthropic": lambda name, args, why: claude([{"type": "tool_use", "id": "a", "name": name, "input": args}], why),
    "bedrock": lambda name, args, why: converse([{"toolUse": {"toolUseId": "a", "name": name, "input": args}}], why),
}


@each_vendor
async def test_a_correct_reply_needs_no_repair(rig, kind, stream, log):
    client = await through(rig, kind, VENDORS[kind].calls)
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    reply = await client.chat(tools=[WEATHER], stream=stream, **usage)
    assert reply.calls == [("get_weather", city) for city in CITIES]
    assert (reply.message["reasoning_content"], reply.content, reply.finish) == (THOUGHT, "", "tool_calls")
    assert [reply.usage[f"{name}_tokens"] for name in ("prompt", "completion", "total")] == [11, 7, 18]
    assert reply.usage["prompt_tokens_details"]["cached_tokens"] == 4
    assert reply.usage.get("completion_tokens_details") == ({"reasoning_tokens": 3} if kind == "gemini" else None)
    assert [line.get("repairs") or [] for line in log if "status" in line] == [[]]


@each_vendor
def test_the_events_are_the_same_at_every_split(kind, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda size: "0")
    settings = TYPES[kind].settings.model_validate({"url": "http://127.0.0.1:1", "api_key": KEY})
    adapter = TYPES[kind](settings, None, TransportLimits(1, 1 << 20, 1 << 20), "m")
    data = b"".join(FRAMES[kind])

    def events(*pieces):
        decoder = adapter.decoder(ChatRequest({"model": "m", "stream": True}))
        return [event for piece in (*pieces, b"") for event in decoder.feed(piece)]

    whole = events(data)
    assert len(whole) > 5
    assert all(events(data[:at], data[at:]) == whole for at in range(1, len(data)))


def test_the_scripted_event_stream_is_what_botocore_reads():
    buffer = EventStreamBuffer()
    buffer.add_data(aws_event("messageStop", {"stopReason": "end_turn"}))
    [message] = buffer
    assert (message.headers[":event-type"], json.loads(message.payload)) == ("messageStop", {"stopReason": "end_turn"})


@pytest.mark.parametrize(
    ("kind", "said", "finish"),
    [
        ("anthropic", "max_tokens", "length"),
        ("anthropic", "model_context_window_exceeded", "length"),
        ("anthropic", "refusal", "content_filter"),
        ("anthropic", "something_new", "stop"),
        ("anthropic", "schema_enforcement_failed", None),
        ("gemini", "MAX_TOKENS", "length"),
        ("gemini", "RECITATION", "content_filter"),
        ("gemini", "MALFORMED_FUNCTION_CALL", None),
        ("bedrock", "guardrail_intervened", "content_filter"),
        ("bedrock", "malformed_tool_use", None),
    ],
)
async def test_finish_reasons(rig, kind, said, finish, stream):
    reply = await (await through(rig, kind, ENDINGS[kind](said))).chat(stream=stream)
    assert reply.finish == finish
    assert (said in reply.error["message"]) if finish is None else (reply.content == "So")


async def test_a_malformed_call_is_tried_again(rig, stream):
    client = await through(rig, "gemini", gemini([], "MALFORMED_FUNCTION_CALL"), VENDORS["gemini"].says)
    assert (await client.chat(stream=stream)).content == "Done."


async def test_the_matched_stop_string_and_the_grounds_of_a_refusal_are_passed_on(rig):
    stopped, refused = (
        claude([], "stop_sequence", stop_sequence="X"),
        claude([], "refusal", stop_details={"explanation": "No."}),
    )
    client = await through(rig, "anthropic", stopped, refused)
    assert (await client.chat(stop=["X"])).json["choices"][0]["stop_reason"] == "X"
    assert (await client.chat(stream=True)).message["refusal"] == "No."


@each_vendor
async def test_weir_enforces_a_stop_string_that_the_backend_was_spared(rig, kind, stream):
    reply = await (await through(rig, kind)).chat(stop=["n"], include_stop_str_in_output=True, stream=stream)
    assert (reply.content, reply.finish) == ("Don", "stop")


async def test_arguments_that_vertex_streams_by_path(rig):
    def piece(path, **value):
        return {"functionCall": {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}}

    parts = [
        {"functionCall": {"name": "get_weather", "willContinue": True}},
        piece("$.city", stringValue="Os", willContinue=True),
        piece("$.days[0].at", numberValue=1),
        piece("$.city", stringValue="lo"),
        piece("$.days[1]['a.b']", nullValue=None),
    ]
    client = await through(rig, "gemini", gemini([*parts, {"functionCall": {}}]), gemini(parts))
    whole, cut = [await client.chat(tools=[WEATHER], stream=True) for _ in range(2)]
    assert whole.calls == [("get_weather", {"city": "Oslo", "days": [{"at": 1}, {"a.b": None}]})]
    assert (cut.error["code"], cut.calls) == ("broken_reply", [])


async def test_a_blocked_prompt(rig):
    client = await through(rig, "gemini", answer({"promptFeedback": {"blockReason": "OTHER"}}))
    assert (await client.chat()).finish == "content_filter"


async def test_feedback_beside_an_answer_is_no_block(rig):
    candidate = {"content": {"parts": [{"text": "So"}]}, "finishReason": "STOP"}
    whole = {"promptFeedback": {"blockReason": "BLOCKED_REASON_UNSPECIFIED"}, "candidates": [candidate]}
    assert (await (await through(rig, "gemini", answer(whole))).chat()).finish == "stop"


async def test_geminis_choices_and_logprobs(rig):
    token = {"token": "A", "logProbability": -0.5}
    scored = {"logprobsResult": {"chosenCandidates": [token], "topCandidates": [{"candidates": [token]}]}}
    candidates = [{"index": n, "content": {"parts": [{"text": "A"}]}, "finishReason": "STOP", **scored} for n in (0, 1)]
    client = await through(rig, "gemini", answer({"candidates": candidates}))
    choices = (await client.chat(n=2, logprobs=True, top_logprobs=1)).json["choices"]
    entry = {"token": "A", "logprob": -0.5, "bytes": None}
    assert [choice["logprobs"]["content"] for choice in choices] == [[entry | {"top_logprobs": [entry]}]] * 2


@pytest.mark.parametrize("kind", ONE_CALL)
@pytest.mark.parametrize(("reason", "arguments"), [("tool_use", "{}"), ("max_tokens", "")])
async def test_a_call_without_arguments_is_completed_unless_it_was_cut_off(rig, kind, reason, arguments, stream):
    client = await through(rig, kind, ONE_CALL[kind]("get_weather", {}, reason))
    reply = await client.chat(tools=[WEATHER], stream=stream)
    assert reply.message["tool_calls"][0]["function"]["arguments"] == arguments
    assert reply.repairs == []


@pytest.mark.parametrize("kind", ONE_CALL)
async def test_the_answer_tool_is_content_only_when_json_was_asked_for(rig, kind, stream):
    client = await through(rig, kind, ONE_CALL[kind]("weir_answer", {"a": 1}, "tool_use"))
    reply = await client.chat(response_format={"type": "json_object"}, tools=[WEATHER], stream=stream)
    assert (json.loads(reply.content), reply.calls, reply.finish) == ({"a": 1}, [], "stop")
    assert (await client.chat(tools=[WEATHER], stream=stream)).calls == [("weir_answer", {"a": 1})]


@each_vendor
async def test_a_stream_that_ends_before_its_finish_reason_is_an_error(rig, kind):
    for count in range(len(FRAMES[kind]) - (kind != "gemini")):
        client = await through(rig, kind, raw(b"".join(FRAMES[kind][:count]) or b"\n"), retries={"count": 0})
        reply = await client.chat(tools=[WEATHER], stream=True)
        assert (reply.error["code"], reply.finish, reply.done) == ("broken_reply", None, False)


@pytest.mark.parametrize("at", [2, 30, -2, -200, None], ids=["length", "header", "checksum", "payload", "cut"])
async def test_a_damaged_event_stream_is_an_error(rig, at):
    data = bytearray(b"".join(FRAMES["bedrock"]))
    if at is None:
        del data[-3:]
    else:
        data[at] ^= 1
    reply = await (await through(rig, "bedrock", raw(bytes(data)))).chat(tools=[WEATHER], stream=True)
    assert (reply.error["code"], reply.finish) == ("broken_reply", None)


def claude_error(kind):
    return claude_event("error", error={"type": kind, "message": "Their words."})


def aws_error(kind):
    return aws_event(kind, {"message": "Their words."}, "exception")


@pytest.mark.parametrize(
    ("kind", "frame", "status", "calls"),
    [
        ("anthropic", claude_error("overloaded_error"), 503, 3),
        ("anthropic", claude_error("rate_limit_error"), 429, 3),
        ("anthropic", claude_error("invalid_request_error"), 400, 1),
        ("anthropic", claude_error("api_error"), 502, 3),
        ("gemini", sse({"error": {"code": 503, "message": "Their words.", "status": "UNAVAILABLE"}}), 503, 3),
        ("bedrock", aws_error("throttlingException"), 429, 3),
        ("bedrock", aws_error("validationException"), 400, 1),
        ("bedrock", aws_error("modelStreamErrorException"), 502, 3),
    ],
)
async def test_an_error_in_a_stream_is_retried_only_before_content(rig, kind, frame, status, calls):
    early = await through(rig, kind, raw(frame))
    assert ((await early.chat(stream=True)).status, len(early.backend.requests)) == (status, calls)
    late = await through(rig, kind, raw(*FRAMES[kind][: 1 if kind == "gemini" else 4], 0.02, frame))
    reply = await late.chat(stream=True)
    assert (reply.status, reply.done, reply.finish, len(late.backend.requests)) == (200, False, None, 1)
    assert "Their words." in reply.error["message"]


async def test_googles_unframed_error_in_mid_stream_keeps_its_words(rig):
    error = json.dumps({"error": {"code": 503, "message": "Their words.", "status": "UNAVAILABLE"}}, indent=2).encode()
    client = await through(rig, "gemini", raw(FRAMES["gemini"][0], error[:9], 0.02, error[9:]))
    reply = await client.chat(stream=True)
    assert (reply.error["message"].endswith("Their words."), reply.finish, reply.done) == (True, None, False)


TOO_LONG, NOT_OURS = "context_length_exceeded", "backend_unauthorized"
OVER_QUOTA = {"X-Amzn-ErrorType": "ServiceQuotaExceededException:http://internal.amazon.com/"}


@pytest.mark.parametrize(
    ("kind", "failure", "status", "code", "calls"),
    [
        ("anthropic", fail(529, "Overloaded"), 503, "backend_error", 3),
        ("anthropic", fail(500, "No.", {"x-should-retry": "false"}), 502, "backend_error", 1),
        ("anthropic", fail(400, "Your credit balance is too low to access the API."), 502, NOT_OURS, 1),
        ("anthropic", fail(400, "input length and `max_tokens` exceed context limit: 9 + 9 > 9"), 400, TOO_LONG, 1),
        ("gemini", fail(400, "API key expired. Please renew the API key."), 502, NOT_OURS, 1),
        ("gemini", fail(400, "The input token count (9) exceeds the maximum number of tokens"), 400, TOO_LONG, 1),
        ("xai", fail(400, "Incorrect API key provided: ke***ef."), 502, NOT_OURS, 1),
        ("bedrock", answer({"message": "Too many input tokens. Max input tokens: 8192"}, 400), 400, TOO_LONG, 1),
        ("bedrock", answer({"message": "The provided model identifier is invalid."}, 400), 502, "backend_not_found", 1),
        ("bedrock", answer({"message": "The model failed."}, 424), 502, "backend_error", 3),
        ("groq", fail(400, "Failed to call a function.", code="tool_use_failed"), 502, "backend_error", 3),
        ("groq", fail(400, "Failed to generate JSON.", code="json_validate_failed"), 502, "backend_error", 3),
        ("groq", fail(498, "Flex tier capacity exceeded."), 503, "backend_error", 3),
        ("mistral", fail(400, "Invalid model: m"), 502, "backend_not_found", 1),
        ("deepseek", fail(400, "Model Not Exist"), 502, "backend_not_found", 1),
        ("openrouter", fail(400, "m is not a valid model ID"), 502, "backend_not_found", 1),
        ("openai", fail(400, "invalid model ID"), 502, "backend_not_found", 1),
        ("bedrock", answer({"message": "Over quota."}, 400, OVER_QUOTA), 429, "rate_limit_exceeded", 3),
        ("azure", fail(400, "The response was filtered.", code="content_filter"), 400, "content_filter", 1),
    ],
)
async def test_whose_fault_it_is(rig, kind, failure, status, code, calls):
    client = await through(rig, kind, failure)
    reply = await client.chat()
    assert (reply.status, reply.error["code"], len(client.backend.requests)) == (status, code, calls)


@pytest.mark.parametrize(
    ("kind", "failure"),
    [
        ("anthropic", fail(429, "Slow.", {"retry-after": "48"})),
        ("gemini", fail(429, "Slow.", details=[{"@type": "Help"}, {"retryDelay": "48s"}])),
        ("azure", fail(429, "Slow.", {"retry-after-ms": "48000"})),
        ("azure", fail(429, "Slow.", {"retry-after-ms": "0", "retry-after": "48"})),
    ],
)
async def test_a_long_wait_goes_to_the_client(rig, kind, failure):
    client = await through(rig, kind, failure)
    reply = await client.chat()
    assert (reply.status, reply.headers["Retry-After"], len(client.backend.requests)) == (429, "48", 1)


@pytest.mark.parametrize("kind", [*TRANSLATED, "azure", "groq"])
async def test_a_key_is_not_echoed_and_follows_no_redirect(rig, kind, log):
    elsewhere = await rig.backend()
    client = await through(rig, kind, fail(401, f"Bad key {KEY}."), fail(307, "Moved.", {"Location": elsewhere.url}))
    rejected, redirected = await client.chat(), await client.chat()
    assert (rejected.status, redirected.status, elsewhere.requests) == (502, 502, [])
    assert "Bad key [secret]." in rejected.text
    assert KEY not in repr(log)


@pytest.mark.parametrize(
    ("words", "fields", "gone"),
    [
        ("This model doesn't support system messages.", {}, "system"),
        ("This model doesn't support the stopSequences field.", {"stop": ["X"]}, "inferenceConfig"),
        ("This model doesn't support tool use in streaming mode.", {"tools": [WEATHER]}, "toolConfig"),
    ],
)
async def test_bedrock_learns_what_a_model_lacks(rig, words, fields, gone):
    replies = answer({"message": words}, 400), VENDORS["bedrock"].says
    client = await through(rig, "bedrock", *replies, model="amazon.titan-text-express-v1")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi."}]
    assert (await client.chat(messages=messages, **fields)).content == "Done."
    assert [gone in seen.body for seen in client.backend.requests] == [True, False]


async def test_bedrock_learns_to_keep_results_apart_and_to_force_a_tool_without_its_name(rig):
    complaints = [
        "Conversation blocks and tool result blocks cannot be provided in the same turn.",
        "This model doesn't support the toolConfig.toolChoice.tool field.",
    ]
    replies = [*(answer({"message": words}, 400) for words in complaints), VENDORS["bedrock"].calls]
    client = await through(rig, "bedrock", *replies, model="cohere.some-model")
    choice = {"type": "function", "function": {"name": "get_weather"}}
    reply = await client.chat(messages=[*HI, called("a"), result("a"), *HI], tools=[WEATHER], tool_choice=choice)
    assert reply.finish == "tool_calls"
    assert [len(message["content"]) for message in client.backend.body["messages"]] == [1] * 5
    assert client.backend.body["toolConfig"]["toolChoice"] == {"any": {}}


async def test_azures_filter_verdicts_before_and_after_the_reply(rig):
    opening = sse({"id": "", "model": "", "created": 0, "choices": [], "prompt_filter_results": [{"prompt_index": 0}]})
    verdict = sse({"choices": [{"index": 0, "finish_reason": "content_filter", "content_filter_results": {"a": 1}}]})
    client = await through(
        rig, "azure", raw(opening, chunk(role="assistant", content="So"), chunk("stop"), verdict, DONE)
    )
    reply = await client.chat(stream=True)
    assert (reply.content, reply.finish) == ("So", "content_filter")
    assert "prompt_filter_results" in reply.text
    assert "content_filter_results" in reply.text
