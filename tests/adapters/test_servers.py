"""What is done for one kind of server."""

import json

import pytest

from tests.harness import DONE, HI, WEATHER, answer, chunk, fail, raw, say, sse

THOUGHT = [*HI, {"role": "assistant", "content": "a", "reasoning_content": "Hm."}, *HI]


@pytest.mark.parametrize(
    ("kind", "asked", "sent", "repairs"),
    [
        ("vllm", {"repeat_penalty": 1.1}, {"repetition_penalty": 1.1}, ["field_renamed"]),
        ("vllm", {"repetition_penalty": 1.1}, {"repetition_penalty": 1.1}, []),
        ("vllm", {"continue_final_message": True}, {"add_generation_prompt": False}, ["prefill"]),
        ("llamacpp", {"continue_final_message": True}, {"add_generation_prompt": False, "stream": True}, ["prefill"]),
        (
            "vllm",
            {"messages": THOUGHT},
            {"messages": [*HI, THOUGHT[1] | {"reasoning": "Hm."}, *HI]},
            ["history_reasoning"],
        ),
        ("llamacpp", {"messages": THOUGHT}, {"messages": THOUGHT}, []),
        ("llamacpp", {"repetition_penalty": 1.1}, {"repeat_penalty": 1.1}, ["field_renamed"]),
        (
            "llamacpp",
            {"response_format": {"type": "json_object"}},
            {"response_format": {"type": "json_object", "schema": {"type": "object"}}},
            ["json_mode"],
        ),
        ("llamacpp", {"response_format": {"type": "text"}}, {"response_format": {"type": "text"}}, []),
    ],
)
async def test_fields_are_sent_as_the_server_reads_them(rig, kind, asked, sent, repairs):
    weir = await rig.weir(kind=kind)
    assert (await weir.chat(**asked)).repairs == repairs
    assert weir.backend.body.items() >= sent.items()


@pytest.mark.parametrize(
    ("kind", "asked", "param"),
    [
        ("llamacpp", {"use_beam_search": True}, "use_beam_search"),
        ("llamacpp", {"best_of": 2}, "best_of"),
        ("ollama", {"n": 2}, "n"),
        ("ollama", {"logit_bias": {"1": 5}}, "logit_bias"),
        (
            "ollama",
            {
                "messages": [
                    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/a"}}]}
                ]
            },
            "messages[0].content[0]",
        ),
    ],
)
async def test_what_a_server_would_ignore_is_refused(rig, kind, asked, param):
    weir = await rig.weir(kind=kind)
    reply = await weir.chat(**asked)
    assert (reply.status, reply.error["param"], weir.backend.requests) == (400, param, [])


async def test_llama_servers_timings_stand_in_for_usage(rig):
    timings = {"cache_n": 3, "prompt_n": 2, "predicted_n": 4}
    weir = await rig.weir(
        raw(chunk("stop", content="a"), sse({"choices": [], "timings": timings}), DONE), kind="llamacpp"
    )
    assert (await weir.chat()).usage == {"prompt_tokens": 5, "completion_tokens": 4, "total_tokens": 9}


async def test_a_cache_that_others_filled_is_tried_again(rig):
    weir = await rig.weir(fail(500, "Context size has been exceeded."), say("Hello."), kind="llamacpp")
    assert (await weir.chat()).content == "Hello."


@pytest.mark.parametrize(("kind", "withheld"), [("llamacpp", True), ("vllm", False)])
async def test_a_stop_string_that_the_client_wants_to_see_is_not_left_to_a_server_that_omits_it(rig, kind, withheld):
    weir = await rig.weir(say("a END b"), kind=kind)
    assert (await weir.chat(stop=["END"], include_stop_str_in_output=True)).content == "a END"
    assert ("stop" not in weir.backend.body) == withheld


def lines(*values):
    return raw(*(json.dumps(value).encode() + b"\n" for value in values))


def ollama_says(**message):
    return lines({"message": message, "done": True, "done_reason": "stop", "prompt_eval_count": 5, "eval_count": 2})


async def test_a_conversation_reaches_ollama_in_its_own_form(rig, stream):
    call = {"id": "c", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
    picture = [
        {"type": "text", "text": "Where?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]
    messages = [
        {"role": "user", "content": picture},
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Rain."},
    ]
    native = {"function": {"name": "get_weather", "arguments": {"city": "Lima"}}}
    weir = await rig.weir(
        ollama_says(thinking="So.", tool_calls=[native, native]), kind="ollama", settings={"num_ctx": 4096}
    )
    reply = await weir.chat(
        stream=stream, messages=messages, tools=[WEATHER], max_completion_tokens=9, stop=["x"], reasoning_effort="none"
    )
    assert weir.backend.body == {
        "model": "Qwen/Qwen2.5-7B-Instruct",
        "messages": [
            {"role": "user", "content": "Where?", "images": ["AAAA"]},
            {
                "role": "assistant",
                "content": "",
                "thinking": "Hm.",
                "tool_calls": [{"id": "c", "function": {"name": "get_weather", "arguments": {"city": "Oslo"}}}],
            },
            {"role": "tool", "content": "Rain.", "tool_call_id": "c", "tool_name": "get_weather"},
        ],
        "tools": [WEATHER],
        "options": {"num_ctx": 4096, "num_predict": 9, "stop": ["x"]},
        "think": False,
        "stream": stream,
        "truncate": False,
        "shift": False,
    }
    assert (reply.message["reasoning_content"], reply.finish) == ("So.", "tool_calls")
    assert reply.calls == [("get_weather", {"city": "Lima"})] * 2


async def test_ollama_is_given_no_tools_under_none(rig):
    weir = await rig.weir(ollama_says(content="a"), kind="ollama")
    await weir.chat(tools=[WEATHER], tool_choice="none")
    assert "tools" not in weir.backend.body


async def test_a_field_that_ollama_lacks_is_dropped_with_a_report(rig):
    weir = await rig.weir(
        answer({"error": '"m" does not support thinking'}, 400), ollama_says(content="a"), kind="ollama"
    )
    assert (await weir.chat(reasoning_effort="low")).repairs == ["field_dropped"]
    assert ["think" in seen.body for seen in weir.backend.requests] == [True, False]


@pytest.mark.parametrize("ending", [[], [{"error": "runner died"}]])
async def test_an_ollama_stream_that_is_not_done_is_broken(rig, stream, ending):
    weir = await rig.weir(lines({"message": {"content": "Half"}, "done": False}, *ending), kind="ollama")
    reply = await weir.chat(stream=stream)
    assert (reply.error["type"], reply.finish) == ("server_error", None)


async def test_ollama_completes_and_embeds(rig):
    done = {"response": " 3", "done": True, "done_reason": "length"}
    weir = await rig.weir(answer(done), answer({"embeddings": [[1.0]], "prompt_eval_count": 2}), kind="ollama")
    completion, embedding = (
        await weir.post("/v1/completions", prompt="1 2"),
        await weir.post("/v1/embeddings", input="a"),
    )
    assert (completion.content, completion.finish, embedding.json["data"][0]["embedding"]) == (" 3", "length", [1.0])
    generate, embed = weir.backend.requests
    assert (generate.path, generate.body["raw"], embed.path, embed.body["truncate"]) == (
        "/api/generate",
        True,
        "/api/embed",
        False,
    )


@pytest.mark.parametrize(
    ("asked", "settings", "sent"),
    [
        ({"truncate": True, "shift": True}, {}, {"truncate": True, "shift": True}),
        ({}, {"shift": True}, {"truncate": False, "shift": True}),
        ({"shift": False}, {"shift": True}, {"shift": False}),
        ({"reasoning": {"effort": "none"}}, {}, {"think": False}),
        ({"max_tokens": 0}, {}, {"options": {"num_predict": 0}}),
    ],
)
async def test_a_clients_own_options_reach_ollama(rig, asked, settings, sent):
    weir = await rig.weir(ollama_says(content="a"), kind="ollama", settings=settings)
    assert (await weir.chat(**asked)).repairs == []
    assert weir.backend.body.items() >= sent.items()


async def test_ollama_is_told_what_it_would_drop_from_a_tools_schema(rig):
    place = {"type": "object", "properties": {"kind": {"const": "town"}, "size": {"type": "integer", "minimum": 1}}}
    schema = {"type": "object", "$defs": {"Place": place}, "properties": {"to": {"$ref": "#/$defs/Place"}}}
    weir = await rig.weir(ollama_says(content="a"), kind="ollama")
    reply = await weir.chat(tools=[{"type": "function", "function": {"name": "send", "parameters": schema}}])
    assert reply.repairs == ["tool_schema"]
    assert weir.backend.body["tools"][0]["function"]["parameters"]["properties"]["to"]["properties"] == {
        "kind": {"enum": ["town"]},
        "size": {"type": "integer", "description": '{"minimum": 1}'},
    }


@pytest.mark.parametrize(("words", "status"), [("model 'x' not found", 502), ("model is not loaded", 503)])
async def test_a_routers_missing_model_is_not_the_clients_mistake(rig, words, status):
    weir = await rig.weir(fail(400, words), kind="llamacpp")
    assert (await weir.chat()).status == status


async def test_an_input_beyond_the_batch_is_an_overflow(rig):
    weir = await rig.weir(fail(500, "input (913 tokens) is too large to process."), kind="llamacpp")
    reply = await weir.post("/v1/embeddings", input="a")
    assert (reply.status, reply.error["code"], len(weir.backend.requests)) == (400, "context_length_exceeded", 1)


@pytest.mark.parametrize(
    ("asked", "kept"),
    [({}, 0), ({"top_logprobs": 1}, 1), ({"logprob_token_ids": [1, 2]}, 2), ({"top_logprobs": -1}, 2)],
)
async def test_only_alternatives_that_nobody_asked_for_are_dropped(rig, asked, kept):
    token = {"token": "a", "logprob": -1.0}
    logprobs = {"content": [token | {"top_logprobs": [token] * 2}]}
    weir = await rig.weir(answer({"choices": [{"message": {"content": "a"}, "logprobs": logprobs}]}))
    (entry,) = (await weir.chat(logprobs=True, **asked)).json["choices"][0]["logprobs"]["content"]
    assert len(entry["top_logprobs"]) == kept


async def test_a_null_event_and_a_bare_logprob_are_read(rig):
    piece = {"index": 0, "delta": {"content": "a"}, "logprobs": -0.5, "finish_reason": "stop"}
    weir = await rig.weir(raw(sse(None), sse({"choices": [piece]}), DONE), kind="openai")
    reply = await weir.chat(stream=True, logprobs=1)
    entries = [each["choices"][0]["logprobs"]["content"] for each in reply.chunks if each["choices"][0].get("logprobs")]
    assert (reply.content, [(entry["token"], entry["logprob"]) for (entry,) in entries]) == ("a", [("a", -0.5)])
