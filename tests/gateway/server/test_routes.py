"""What a client sees of each route."""

import base64
import json
import struct

import openai
import pytest

from tests.harness import DONE, HI, USAGE, WEATHER, answer, chunk, raw, say, sse

CALL = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'


async def test_a_right_reply_is_relayed_with_no_repair(rig, stream):
    weir = await rig.weir(say("Hello."))
    reply = await weir.chat(stream=stream, top_k=5, seed=2**70)
    assert (reply.content, reply.finish, reply.repairs) == ("Hello.", "stop", [])
    assert weir.backend.body.items() >= {"model": "Qwen/Qwen2.5-7B-Instruct", "top_k": 5, "seed": 2**70}.items()


async def test_a_stream_has_its_parts_in_order(rig):
    weir = await rig.weir(raw(chunk(content="a"), 0.02, chunk("stop", content="b"), sse({"usage": USAGE})))
    reply = await weir.chat(stream=True, stream_options={"include_usage": True})
    *spoken, counted = reply.chunks
    assert [(each["choices"][0]["delta"], each["choices"][0]["finish_reason"]) for each in spoken] == [
        ({"role": "assistant", "content": ""}, None),
        ({"content": "a"}, None),
        ({"content": "b"}, None),
        ({}, "stop"),
    ]
    assert (counted["choices"], counted["usage"], reply.done) == ([], USAGE, True)
    assert len({(each["id"], each["created"], each["model"]) for each in reply.chunks}) == 1
    assert reply.headers["Content-Type"] == "text/event-stream; charset=utf-8"


async def test_usage_is_asked_for_but_only_passed_on_request(rig, log):
    weir = await rig.weir()
    reply = await weir.chat(stream=True)
    assert weir.backend.body["stream_options"] == {"include_usage": True}
    assert (reply.usage, log[-1]["completion_tokens"]) == (None, 7)


async def test_completions_are_served(rig, stream):
    async def backend(request, body):
        choices = [{"index": at, "text": text, "finish_reason": "length"} for at, text in enumerate("xy")]
        return await (raw(sse({"choices": choices}), DONE) if stream else answer({"choices": choices}))(request, body)

    reply = await (await rig.weir(backend)).post("/v1/completions", prompt=["a", "b"], stream=stream)
    bodies = reply.chunks or [reply.json]
    assert [(c["index"], c["text"]) for body in bodies for c in body["choices"] if c["text"]] == [(0, "x"), (1, "y")]
    assert {body["object"] for body in bodies} == {"text_completion"}


async def test_unknown_fields_come_back_from_every_level(rig, stream):
    call = {"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}, "mark": 1}
    part = {"role": "assistant", "tool_calls": [call], "citations": ["x"]}
    choice = {"index": 0, "delta" if stream else "message": part, "finish_reason": "tool_calls", "score": 0.5}
    body = {"choices": [choice], "timings": {"ms": 3}, "system_fingerprint": "fp", "service_tier": "on_demand"}
    reply = await (await rig.weir(raw(sse(body), DONE) if stream else answer(body))).chat(stream=stream)
    bodies = reply.chunks or [reply.json]
    assert (reply.message["citations"], reply.message["tool_calls"][0]["mark"]) == (["x"], 1)
    assert [each["choices"][0]["score"] for each in bodies if "score" in each["choices"][0]] == [0.5]
    assert [each["timings"] for each in bodies if "timings" in each] == [{"ms": 3}]
    assert all(each["system_fingerprint"] == "fp" and "service_tier" not in each for each in bodies)


async def test_odd_json_survives_both_ways(rig, stream):
    weir = await rig.weir(say("\ud83d \u2028 é"))
    messages = [{"role": "user", "content": "half \udc00"}]
    reply = await weir.chat(stream=stream, messages=messages, logit_bias={"5": float("-inf")})
    assert (weir.backend.body["messages"], weir.backend.body["logit_bias"]) == (messages, {"5": float("-inf")})
    assert reply.content == "\ud83d \u2028 é"
    assert not stream or "\u2028" not in reply.text


async def test_an_impossible_token_gets_a_logprob_that_json_can_hold(rig, stream):
    entry = {"token": "a", "logprob": float("-inf"), "top_logprobs": [{"token": "b", "logprob": -1}] * 20}
    choice = {"delta": {"content": "a"}, "logprobs": {"content": [entry]}, "finish_reason": "stop"}
    weir = await rig.weir(raw(sse({"choices": [choice]})))
    reply = await weir.chat(stream=stream, logprobs=True, top_logprobs=1)
    (found,) = [each["choices"][0] for each in reply.chunks or [reply.json] if each["choices"][0]["logprobs"]]
    top = [{"token": "b", "logprob": -1, "bytes": None}]
    assert found["logprobs"] == {
        "content": [{"token": "a", "logprob": -9999, "bytes": None, "top_logprobs": top}],
        "refusal": None,
    }
    assert found["delta" if stream else "message"]["content"] == "a"


async def test_the_sdk_assembles_a_repaired_stream(rig):
    weir = await rig.weir(say(f"<think>Hm.</think>Checking.\n{CALL}\n{CALL}<|im_end|>"))
    async with (
        openai.AsyncOpenAI(base_url=f"{weir.url}/v1", api_key="unused") as client,
        client.chat.completions.stream(model="m", messages=HI, tools=[WEATHER]) as stream,
    ):
        choice = (await stream.get_final_completion()).choices[0]
    assert (choice.message.content, choice.message.reasoning_content) == ("Checking.", "Hm.")
    assert [json.loads(call.function.arguments) for call in choice.message.tool_calls] == [{"city": "Oslo"}] * 2
    assert choice.finish_reason == "tool_calls"


async def test_a_search_can_be_replayed_as_a_stream(rig):
    models = {"m": {"targets": [{"backend": "b"}], "simulate_stream": True}}
    weir = await rig.weir(say("Best."), models=models)
    reply = await weir.chat(stream=True, use_beam_search=True, stream_options={"include_usage": True})
    assert (reply.content, reply.done, reply.usage, reply.repairs) == ("Best.", True, USAGE, ["simulated_stream"])
    assert (weir.backend.body["stream"], "stream_options" in weir.backend.body) == (False, False)
    assert (await weir.chat(stream=True)).repairs == []


VECTORS = [[0.5, -1.0], [2.0, 0.25]]
PACKED = [base64.b64encode(struct.pack("<2f", *vector)).decode() for vector in VECTORS]


@pytest.mark.parametrize("sent", [VECTORS, PACKED])
@pytest.mark.parametrize(("asked", "wanted"), [(None, VECTORS), ("float", VECTORS), ("base64", PACKED)])
async def test_embeddings_come_in_order_and_as_asked(rig, sent, asked, wanted):
    data = [{"index": 1, "embedding": sent[1]}, {"index": 0, "embedding": sent[0]}]
    weir = await rig.weir(answer({"data": data, "usage": {"prompt_tokens": 4}}))
    reply = await weir.post("/v1/embeddings", input=["a", "b"], encoding_format=asked)
    assert [(row["index"], row["embedding"]) for row in reply.json["data"]] == list(enumerate(wanted))
    assert reply.usage == {"prompt_tokens": 4, "total_tokens": 4}
    assert reply.repairs == ([] if sent == wanted else ["embedding_format"])


@pytest.mark.parametrize(
    ("vectors", "options", "status", "words"),
    [
        ([], {}, 502, "0 embeddings for 1 inputs"),
        ([[1, None]], {}, 502, "finite numbers"),
        ([[1, float("nan")]], {}, 502, "finite numbers"),
        (["AAA"], {}, 502, "finite numbers"),
        ([[1, 2, 3]], {"dimensions": 2}, 400, "`dimensions`"),
    ],
)
async def test_wrong_embeddings_are_not_passed_on(rig, vectors, options, status, words):
    weir = await rig.weir(answer({"data": [{"embedding": vector} for vector in vectors]}))
    reply = await weir.post("/v1/embeddings", input="a", **options)
    assert reply.status == status
    assert words in reply.error["message"]


async def test_models_are_listed_and_looked_up(rig):
    models = {"org/chat": {"targets": [{"backend": "b"}]}, "gpu/*": {"targets": [{"backend": "b"}]}}
    weir = await rig.weir(models=models, probes={"/v1/models": {"data": [{"id": "a"}, {"id": "b/c"}]}})
    assert [model["id"] for model in (await weir.send("GET", "/v1/models")).json["data"]] == [
        "org/chat",
        "gpu/a",
        "gpu/b/c",
    ]
    for path in ("/v1/models/org/chat", "/v1/models/org%2Fchat"):
        reply = await weir.send("GET", path)
        assert (reply.json["id"], reply.json["object"], reply.repairs) == ("org/chat", "model", [])
    missing = await weir.send("GET", "/v1/models/org/chta")
    assert (missing.status, missing.error["code"]) == (404, "model_not_found")
    assert "'org/chat'" in missing.error["message"]


async def test_a_wildcard_passes_the_name_through(rig):
    models = {"*": {"targets": [{"backend": "b"}]}, "gpu/*": {"targets": [{"backend": "b"}]}}
    weir = await rig.weir(say("a"), say("b"), answer({"error": "no such model"}, 404), models=models)
    assert (await weir.chat(model="org/x")).json["model"] == "org/x"
    await weir.chat(model="gpu/org/y")
    assert [seen.body["model"] for seen in weir.backend.requests] == ["org/x", "org/y"]
    missing = await weir.chat(model="z")
    assert (missing.status, missing.error["code"]) == (404, "model_not_found")


async def test_starting_and_probing_call_no_backend(rig, log):
    weir = await rig.weir(kind="auto")
    assert [(await weir.send("GET", path)).status for path in ("/healthz", "/readyz")] == [200, 200]
    assert weir.backend.probed == weir.backend.requests == log == []


@pytest.mark.parametrize(
    "path",
    [
        "/chat/completions",
        "/v1/v1/chat/completions",
        "//v1//chat/completions//",
        "/v1/chat/completions/chat/completions",
        "/v1/completions/v1/chat/completions?x=1",
    ],
)
async def test_a_mistaken_path_is_forgiven(rig, path):
    reply = await (await rig.weir()).post(path, messages=HI)
    assert (reply.content, reply.repairs) == ("Hello.", ["client_path"])


async def test_other_paths_and_methods_get_an_openai_error(rig):
    weir = await rig.weir()
    typo, wrong = await weir.post("/v1/chat/completion"), await weir.send("GET", "/v1/chat/completions")
    assert (typo.status, wrong.status) == (404, 405)
    assert "Did you mean '/v1/chat/completions'?" in typo.error["message"]
    assert wrong.error.keys() == {"message", "type", "param", "code"}


async def test_an_estimate_is_marked(rig, stream):
    weir = await rig.weir(raw(chunk("stop", role="assistant", content="12345678")))
    reply = await weir.chat(stream=stream, **({"stream_options": {"include_usage": True}} if stream else {}))
    assert reply.usage == {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7, "estimated": True}
    assert stream or reply.repairs == ["usage_estimate"]


@pytest.mark.parametrize(("whole_table", "tokens"), [(True, 3 + len("<|endoftext|>")), (False, 5)])
async def test_a_tiktoken_table_is_used_if_it_can_be(rig, tmp_path, whole_table, tokens):
    pieces = [*(bytes([byte]) for byte in range(256 if whole_table else 9)), b"ab"]
    (table := tmp_path / "t.tiktoken").write_bytes(
        b"".join(b"%s %d\n" % (base64.b64encode(p), n) for n, p in enumerate(pieces))
    )
    weir = await rig.weir(raw(chunk("stop", content="ababab<|endoftext|>")), tokenizer=str(table))
    assert (await weir.chat()).usage["completion_tokens"] == tokens
