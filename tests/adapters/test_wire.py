"""OpenAI's protocol, as servers really send it."""

import json

import pytest

from adapters.framing import Frames
from tests.harness import DONE, answer, chunk, fail, raw, sse


def frames_of(pieces):
    frames = Frames(1000, 10_000)
    return [frame for piece in (*filter(None, pieces), b"") for frame in frames.feed(piece)]


@pytest.mark.parametrize(
    ("data", "wanted"),
    [
        (b"data: 1\n\ndata:2\r\n\r\ndata: 3\r\rdata: 4", [b"1", b"2", b"3", b"4"]),
        (b"\xef\xbb\xbf: wait\n\nevent: message\nid: 7\nretry: 1\ndata: [1,\r\ndata:2]\n\n", [b"[1,\n2]"]),
        (b"data: : PROCESSING\n\nevent: ping\ndata: {}\n\ndata:\n\ndata: 1\n\n", [b"1"]),
        ('data: "é\u2028\u2029\x85"\n\n'.encode(), ['"é\u2028\u2029\x85"'.encode()]),
        (b"error: no\n\nevent: error\ndata: {}\n\n", [b'{"error":"no"}', b'{"error":"{}"}']),
        (b'\n \n{\n"a": 1\n}', [b'{\n"a": 1\n}', b"[DONE]"]),
        (b'{"a":1}\n{"a":2}\n', [b'{"a":1}', b'{"a":2}']),
    ],
    ids=range(7),
)
def test_frames_are_the_same_wherever_the_bytes_are_torn(data, wanted):
    for at in range(len(data)):
        assert frames_of([data[:at], data[at:]]) == wanted
    assert frames_of([bytes([byte]) for byte in data]) == wanted


def choice(**fields):
    return sse({"choices": [{"index": 0, **fields}]})


WHOLE = {"choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "backend",
    [
        raw(
            sse({"id": "", "created": 0, "choices": []}),
            chunk("stop", content="Hi."),
            choice(content_filter_results={}),
        ),
        raw(chunk("", role="", content="Hi"), chunk("", content="."), DONE),
        raw(chunk("eos_token", content=[{"type": "text", "text": "Hi."}])),
        raw(chunk("tool_calls", content="Hi.", tool_calls=[], function_call={"name": "", "arguments": ""})),
        raw(choice(text="Hi.", finish_reason="stop")),
        raw(chunk("stop", content="Hi."), DONE, b"data: junk\n\n"),
        raw(b" " + chunk(content="Hi"), b"keepalive\nx-note: a b\n " + chunk("stop", content=".")),
        raw(json.dumps(WHOLE).encode() + b"\n\n" + DONE),
        answer(WHOLE | {"choices": [WHOLE["choices"][0] | {"index": 1}], "error": None, "message": "ok"}),
        answer(WHOLE),
        answer({"data": WHOLE, "success": True}),
    ],
    ids=range(11),
)
async def test_odd_but_whole_replies_are_read(rig, stream, backend):
    reply = await (await rig.weir(backend)).chat(stream=stream)
    assert (reply.message["role"], reply.content, reply.finish, reply.calls) == ("assistant", "Hi.", "stop", [])
    assert "function_call" not in reply.message


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "Hm.", "content": "Hi."},
        {"reasoning": "Hm.", "reasoning_content": "Hm.", "content": "Hi."},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
                {"type": "text", "text": "Hi."},
            ]
        },
    ],
)
async def test_reasoning_has_one_name(rig, stream, delta):
    message = (await (await rig.weir(raw(chunk("stop", **delta)))).chat(stream=stream)).message
    assert (message["reasoning_content"], message["content"], "reasoning" in message) == ("Hm.", "Hi.", False)


@pytest.mark.parametrize(
    "delta",
    [
        {"tool_calls": {"function": {"name": "f", "arguments": {"a": 1}}}},
        {"tool_calls": [{"index": "0", "function": {"id": 7, "name": "f", "arguments": '{"a": 1}'}}]},
        {"function_call": {"name": "f", "arguments": '{"a": 1}'}},
    ],
)
async def test_odd_calls_are_read(rig, stream, delta):
    reply = await (await rig.weir(raw(chunk("stop", **delta)))).chat(stream=stream)
    assert (reply.calls, reply.finish) == ([("f", {"a": 1})], "tool_calls")
    assert list(reply.message["tool_calls"][0]) == ["id", "type", "function"]


async def test_a_custom_tools_input_need_not_be_json(rig):
    call = {"id": "a", "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}
    weir = await rig.weir(answer({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}))
    reply = await weir.chat(tools=[{"type": "custom", "custom": {"name": "patch"}}])
    assert (reply.message["tool_calls"], reply.finish) == ([call], "tool_calls")


@pytest.mark.parametrize(("said", "meant"), [("MAX_TOKENS", "length"), ("SAFETY", "content_filter"), ("novel", "stop")])
async def test_an_invented_finish_reason_is_mapped_and_kept(rig, said, meant):
    reply = await (await rig.weir(raw(chunk(said, role="assistant", content="a")))).chat()
    assert (reply.finish, reply.json["choices"][0]["native_finish_reason"]) == (meant, said)
    assert "finish_reason" in reply.repairs


@pytest.mark.parametrize(
    ("backend", "status", "code", "words", "attempts"),
    [
        (answer({"object": "error", "message": "Bad n.", "code": 400}, 400), 400, None, "Bad n.", 1),
        (answer({"detail": [{"loc": ["body", "n"], "msg": "Too big"}]}, 422), 422, None, "body.n: Too big", 1),
        (answer([{"error": {"message": {"why": "nested"}}}], 400), 400, None, "nested", 1),
        (answer({"error": json.dumps({"error": {"message": "Inner.", "code": 400}})}), 400, None, "Inner.", 1),
        (raw(b"<html><style>p{}</style><h1>Bad Gateway</h1>", status=502), 502, "backend_error", ": Bad Gateway", 3),
        (raw(b"<html>Sign in</html>"), 502, "broken_reply", "web page", 3),
        (fail(500, "the request exceeds the available context size"), 400, "context_length_exceeded", "exceeds", 1),
        (
            raw(sse({"error": {"message": "Too long.", "type": "exceed_context_size_error"}})),
            400,
            "context_length_exceeded",
            "Too long.",
            1,
        ),
        (fail(500, "Failed to parse tool call arguments as JSON"), 400, None, "arguments", 1),
        (
            fail(500, "'System role not supported' ... Error: Jinja Exception: No user query found"),
            400,
            None,
            "No user query",
            1,
        ),
        (fail(400, "Bad call.", code="tool_use_failed"), 502, "backend_error", "Bad call.", 3),
        (fail(400, "1 validation error for list[function-wrap] Invalid JSON: EOF"), 502, "backend_error", "EOF", 3),
        (fail(429, "No credit.", code="insufficient_quota"), 429, "insufficient_quota", "No credit.", 1),
        (fail(402, "Pay."), 502, "backend_unauthorized", "Pay.", 1),
        (fail(404, "No such model."), 502, "backend_not_found", "No such model.", 1),
        (raw(chunk("MALFORMED_FUNCTION_CALL"), DONE), 502, "broken_reply", "malformed_function_call", 3),
    ],
    ids=range(16),
)
async def test_the_status_says_whose_fault_it_is(rig, stream, backend, status, code, words, attempts):
    weir = await rig.weir(backend)
    reply = await weir.chat(stream=stream)
    assert (reply.status, reply.error["code"], len(weir.backend.requests)) == (status, code, attempts)
    assert words in reply.error["message"]


@pytest.mark.parametrize(
    ("kind", "given", "sent"),
    [
        ("vllm", "", "/v1/chat/completions"),
        ("vllm", "/v1/v1/", "/v1/chat/completions"),
        ("llamacpp", "/proxy//", "/proxy/v1/chat/completions"),
        ("llamacpp", "/proxy/v1/chat/completions", "/proxy/v1/chat/completions"),
        ("openai", "/", "/v1/chat/completions"),
        ("openai", "/api/v4", "/api/v4/chat/completions"),
        ("openai", "/v1beta/openai/chat/completions?version=1", "/v1beta/openai/chat/completions?version=1"),
        ("openai", "/models", "/models/chat/completions"),
        ("vllm", "/v1/models", "/v1/chat/completions"),
        ("ollama", "/v1", "/api/chat"),
        ("ollama", "/proxy/api/chat", "/proxy/api/chat"),
    ],
)
async def test_a_backends_url_is_forgiven(rig, kind, given, sent):
    backend = await rig.backend()
    backends = {"b": {"type": kind, "url": backend.url + given}}
    await (await rig.gateway(backends=backends, models={"m": {"targets": [{"backend": "b"}]}})).chat()
    assert backend.requests[0].path == sent


@pytest.mark.parametrize(
    "sign",
    [
        sse({"code": 500, "msg": "boom"}),
        sse({"errors": ["boom"]}),
        sse({"type": "error"}),
        sse({"choices": None, "base_resp": {"status_code": 1002}}),
        sse({"error": {}}),
        b"event: error\n\n",
        b"Internal Server Error\n",
        b'ent":"lost"}}]}\n\n',
        chunk("server_error"),
        chunk("timeout"),
    ],
    ids=range(10),
)
async def test_no_sign_of_failure_is_outweighed_by_done(rig, stream, sign):
    reply = await (await rig.weir(raw(chunk(content="Half"), 0.02, sign, DONE))).chat(stream=stream)
    assert (reply.error["type"], reply.finish, reply.done) == ("server_error", None, False)


@pytest.mark.parametrize(
    ("status", "words", "code"),
    [
        (400, "[{'msg': 'Bad', 'input': 'Invalid API key; my context window'}]", None),
        (500, "CUDA out of memory. Try a smaller maximum context length.", "backend_error"),
        (503, "Resizing the context window.", "backend_error"),
        (400, "Input length (5000) exceeds the maximum allowed length (4096)", "context_length_exceeded"),
        (422, "`inputs` must have less than 512 tokens", "context_length_exceeded"),
        (500, "[json.exception.parse_error.101] invalid string: surrogate", None),
        (400, "Billing hard limit has been reached", "backend_unauthorized"),
        (400, "the input token count is 9 but model only supports up to 8", "context_length_exceeded"),
        (500, "input is too large to process", "context_length_exceeded"),
    ],
)
async def test_only_the_backends_own_verdict_counts(rig, status, words, code):
    assert (await (await rig.weir(fail(status, words))).chat()).error["code"] == code


async def test_a_key_is_removed_from_anywhere_in_a_page(rig):
    page = b"<p>" + b"x" * 1990 + b" sk-0123456789abcdef"
    weir = await rig.weir(raw(page, status=401), settings={"api_key": "sk-0123456789abcdef"})
    assert "sk-0" not in (await weir.chat()).text


@pytest.mark.parametrize(
    ("indexes", "repairs"), [((0, 1, 2), ["choice_index"]), ((1, 1, 1), ["choice_index"]), ((0, 0, 0), [])]
)
@pytest.mark.parametrize("pause", [[], [0.02]], ids=["together", "apart"])
async def test_one_choice_is_choice_0(rig, log, indexes, repairs, pause):
    deltas = [{"role": "assistant", "content": "a"}, {"content": "b"}, {"content": "c"}]
    steps = [
        step
        for index, delta in zip(indexes, deltas, strict=True)
        for step in (choice(index=index, delta=delta), *pause)
    ]
    reply = await (await rig.weir(raw(*steps, chunk("stop"), DONE))).chat(stream=True)
    assert (reply.content, log[-1]["repairs"]) == ("abc", repairs)
