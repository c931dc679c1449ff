"""What weir finds out about a server, from its reports and from its errors."""

import asyncio

import pytest

from gateway.backends import deployment
from tests.harness import HI, WEATHER, answer, fail, raw, say

CALL = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
OSLO = [("get_weather", {"city": "Oslo"})]
CRASH = raw(b"Internal Server Error", status=500)


def listing(**entry):
    return {"/v1/models": {"data": [entry]}}


def rendering(render):
    async def apply(body):
        return {"prompt": render(body)}

    return {"/apply-template": apply}


@pytest.mark.parametrize(
    ("kind", "model", "probes", "profile"),
    [
        ("vllm", "gpt-4o", listing(id="gpt-4o", root="meta-llama/Llama-3.1-8B"), "llama-3"),
        ("vllm", "gpt-4o", {}, "generic"),
        (
            "vllm",
            "lora",
            {"/v1/models": {"data": [{"id": "lora", "parent": "x"}, {"id": "x", "root": "gemma-3-4b"}]}},
            "gemma-3",
        ),
        ("vllm", "gemma-3-4b", {"/v1/models": {"data": [{"id": "Qwen3-8B"}, {"id": "other"}]}}, "gemma-3"),
        ("openai", "gpt-4o", listing(id="Qwen3-8B"), "closed"),
        ("openai", "bot", listing(id="bot", root="Qwen/Qwen3-8B"), "qwen3"),
        ("llamacpp", "Qwen3-8B", {"/props": {"model_path": "/m/gemma-3-4b.gguf"}}, "gemma-3"),
        ("llamacpp", "bot", {"/props": {"model_path": "a.gguf", "chat_template": "<start_of_turn>"}}, "gemma-3"),
        ("llamacpp", "bot", rendering(lambda _: "<|start_header_id|>user"), "llama-3"),
        ("vllm", "Qwen3-8B", {"/v1/models": {"data": "nonsense"}, "/tokenize": []}, "qwen3"),
    ],
)
async def test_the_profile_comes_from_the_deployment(rig, log, kind, model, probes, profile):
    await (await rig.weir(kind=kind, model=model, probes=probes)).chat()
    assert log[-1]["profile"] == profile


async def test_a_pinned_profile_beats_the_report(rig):
    models = {"m": {"targets": [{"backend": "b", "profile": "closed"}]}}
    weir = await rig.weir(say("a<|im_end|>"), models=models, probes=listing(id="Qwen3-8B"))
    assert (await weir.chat()).content == "a<|im_end|>"


async def test_a_profile_of_the_users_own_is_chosen_by_name(rig, log):
    own = {
        "like": "chatml",
        "models": "acme",
        "end_tokens": ["<stop>"],
        "reasoning_tags": ["<r>", "</r>"],
        "dialects": ["glm"],
    }
    weir = await rig.weir(
        say("<r>Hm.</r>Yes.<tool_call>get_weather</tool_call><stop>No."), model="Acme-Qwen3", profiles={"own": own}
    )
    reply = await weir.chat(tools=[WEATHER])
    assert (reply.message["reasoning_content"], reply.content, reply.calls) == ("Hm.", "Yes.", [("get_weather", {})])
    assert log[-1]["profile"] == "own"


async def test_the_report_is_asked_for_once_and_again_when_it_is_stale(rig, log, monkeypatch):
    monkeypatch.setattr(deployment, "_QUICK", 60)
    monkeypatch.setattr(deployment, "_SELF_HOSTED_REFRESH", 60)
    weir = await rig.weir(probes=listing(id="Qwen3-8B"))
    await asyncio.gather(*(weir.chat() for _ in range(5)))
    assert weir.backend.probed.count("/v1/models") == 1
    weir.backend.probes = listing(id="gemma-3-4b")
    weir.backend.replies = [*[say("")] * 5, fail(503, "Loading model"), say("Hello.")]
    await weir.chat()
    assert [line["profile"] for line in log[-2:]] == ["qwen3", "gemma-3"]


async def test_a_report_that_never_comes_does_not_stop_requests(rig, log):
    async def never(_):
        await asyncio.Event().wait()

    weir = await rig.weir(model="gemma-3-4b", probes={"/v1/models": never})
    assert (await weir.chat()).content == "Hello."
    assert log[-1]["profile"] == "gemma-3"


async def test_the_rendered_prompt_says_whether_reasoning_is_open(rig, stream):
    def render(body):
        thinking = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        return "<|im_start|>assistant\n<think>\n" + ("" if thinking else "\n</think>\n\n")

    weir = await rig.weir(say("Hm.</think>Four."), say("Five."), kind="llamacpp", model="bot", probes=rendering(render))
    reply = await weir.chat(stream=stream)
    assert (reply.message["reasoning_content"], reply.content) == ("Hm.", "Four.")
    assert (await weir.chat(stream=stream, chat_template_kwargs={"enable_thinking": False})).content == "Five."


async def test_little_is_kept_of_a_clients_large_switches(rig):
    def render(body):
        return body.get("chat_template_kwargs", {}).get("notes", "") + "<|im_start|>assistant\n<think>\n"

    weir = await rig.weir(say("Hm.</think>Four."), kind="llamacpp", model="bot", probes=rendering(render))
    assert (await weir.chat(chat_template_kwargs={"notes": "x" * 500_000})).content == "Four."
    kept = weir.service.snapshot.router.route("m").deployments[0].findings.prompt_ends
    assert 0 < sum(len(key) + len(task.result()) for key, task in kept.items()) < 1000


async def test_a_server_that_splits_reasoning_is_trusted_when_there_is_none(rig):
    weir = await rig.weir(say("Four.", reasoning_content="Hm."), say("Five."), model="DeepSeek-R1")
    assert [(await weir.chat()).content for _ in range(2)] == ["Four.", "Five."]


@pytest.mark.parametrize(("prompt", "native"), [("<|im_start|>weir_probe", True), ("<|im_start|>Hi", False)])
async def test_a_template_that_ignores_tools_is_found_out(rig, prompt, native):
    weir = await rig.weir(say(CALL), probes={"/tokenize": {"tokens": [1]}, "/detokenize": {"prompt": prompt}})
    assert (await weir.chat(tools=[WEATHER])).calls == OSLO
    assert ("tools" in weir.backend.body, weir.backend.body.get("skip_special_tokens", True)) == (native, native)


async def test_a_rendering_that_fails_does_not_undo_an_earlier_one(rig, monkeypatch):
    async def never(_):
        await asyncio.Event().wait()

    for name, value in {"_QUICK": 60, "_SELF_HOSTED_REFRESH": 0, "_REFRESH": 0}.items():
        monkeypatch.setattr(deployment, name, value)
    weir = await rig.weir(probes={"/tokenize": {"tokens": [1]}, "/detokenize": {"prompt": "<|im_start|>Hi"}})
    await weir.chat()
    weir.backend.probes = {"/tokenize": never}
    assert (await weir.chat(tools=[WEATHER])).repairs == ["tool_prompt"]


@pytest.mark.parametrize("supported", [True, False])
async def test_the_servers_word_on_tools_beats_the_familys(rig, supported):
    props = {
        "model_path": "SmolLM2.gguf",
        "chat_template_caps": {"supports_tools": supported, "supports_tool_calls": True},
    }
    weir = await rig.weir(kind="llamacpp", probes={"/props": props})
    await weir.chat(tools=[WEATHER])
    assert ("tools" in weir.backend.body) == supported


@pytest.mark.parametrize(
    "failures",
    [
        [fail(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')],
        [fail(500, "tools param requires --jinja flag")],
        [fail(500, "Failed to parse input at pos 12: <tool_call>")],
        [fail(500, "The model produced output that does not match the expected peg-native format")],
        [CRASH, CRASH],
    ],
    ids=range(5),
)
async def test_a_broken_parser_is_gone_round_and_remembered(rig, stream, failures):
    weir = await rig.weir(*failures, say(CALL))
    for _ in range(2):
        reply = await weir.chat(stream=stream, tools=[WEATHER])
        assert (reply.calls, reply.repairs) == (OSLO, ["tool_prompt", "text_tool_call"])
    assert ["tools" in seen.body for seen in weir.backend.requests] == [True] * len(failures) + [False, False]


@pytest.mark.parametrize("failures", [[CRASH], [CRASH] * 4], ids=["passing", "not the parser's"])
async def test_other_crashes_teach_nothing(rig, failures):
    weir = await rig.weir(*failures, say(CALL))
    await weir.chat(tools=[WEATHER])
    await weir.chat(tools=[WEATHER])
    assert "tools" in weir.backend.body


async def test_a_closed_model_that_is_taught_a_dialect_is_read_in_it(rig):
    weir = await rig.weir(
        fail(400, "Tools are not supported."), say(f"<|im_end|>{CALL}"), kind="openai", model="o1-mini"
    )
    reply = await weir.chat(tools=[WEATHER])
    assert (reply.content, reply.calls) == ("<|im_end|>", OSLO)


async def test_what_was_learned_is_forgotten(rig, monkeypatch):
    monkeypatch.setattr(deployment, "_REMEMBER", 0)
    weir = await rig.weir(fail(500, "tools param requires --jinja flag"), say(CALL))
    await weir.chat(tools=[WEATHER])
    await weir.chat(tools=[WEATHER])
    assert ["tools" in seen.body for seen in weir.backend.requests] == [True, False, True]


async def test_one_request_can_need_several_cures(rig):
    weir = await rig.weir(
        fail(400, "System role not supported"), fail(500, "Error: Jinja Exception: roles must alternate"), say("Hello.")
    )
    reply = await weir.chat(messages=[{"role": "system", "content": "Be brief."}, *HI, *HI])
    assert weir.backend.body["messages"] == [{"role": "user", "content": "Be brief.\n\nHi.\n\nHi."}]
    assert reply.repairs == ["system_message", "role_order"]


async def test_a_cure_that_changes_nothing_is_not_sent(rig):
    weir = await rig.weir(fail(400, "System role not supported"))
    assert ((await weir.chat()).status, len(weir.backend.requests)) == (400, 1)


@pytest.mark.parametrize(
    ("refusal", "asked", "gone", "present"),
    [
        (
            fail(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
            {"max_tokens": 5},
            "max_tokens",
            {"max_completion_tokens": 5},
        ),
        (
            fail(400, "Unrecognized field: 'max_completion_tokens'"),
            {"max_completion_tokens": 5},
            "max_completion_tokens",
            {"max_tokens": 5},
        ),
        (
            answer({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}, 422),
            {"stream": True},
            "stream_options",
            {},
        ),
        (fail(400, "Unsupported parameter: 'stop'", param="stop"), {"stop": ["!"]}, "stop", {}),
    ],
    ids=range(4),
)
async def test_a_rejected_field_is_renamed_or_dropped(rig, refusal, asked, gone, present):
    weir = await rig.weir(refusal, say("Hello."), kind="openai", model="gpt-5")
    assert (await weir.chat(**asked)).repairs == ["field_renamed" if present else "field_dropped"]
    assert gone not in weir.backend.body
    assert weir.backend.body.items() >= present.items()


async def test_a_field_that_matters_is_never_dropped(rig):
    weir = await rig.weir(fail(400, "Unsupported parameter: 'logit_bias'", param="logit_bias"), kind="openai")
    reply = await weir.chat(logit_bias={"1": 5})
    assert (reply.status, reply.error["param"], len(weir.backend.requests)) == (400, "logit_bias", 1)


@pytest.mark.parametrize(("prompt", "status"), [(4000, 200), (5000, 400)])
async def test_an_output_limit_that_overflows_is_lifted_for_that_request(rig, prompt, status):
    said = f"The maximum context length is 4096 tokens. You requested ({prompt} in the messages, 500 in the reply)."
    weir = await rig.weir(fail(400, said), say("Hello."))
    reply = await weir.chat(max_tokens=500)
    assert (reply.status, reply.repairs) == (status, ["output_limit"] * (status == 200))
    await weir.chat(max_tokens=500)
    assert weir.backend.body["max_tokens"] == 500


async def test_an_ignored_tool_choice_is_enforced_by_schema(rig, stream):
    weir = await rig.weir(say("I would rather not."), say('{"name": "get_weather", "arguments": {"city": "Oslo"}}'))
    reply = await weir.chat(stream=stream, tools=[WEATHER], tool_choice="required")
    assert (reply.content, reply.calls, reply.finish) == ("", OSLO, "tool_calls")
    assert weir.backend.body["response_format"]["type"] == "json_schema"


async def test_a_refused_schema_is_blamed_on_the_tools_that_it_was_made_from(rig):
    weir = await rig.weir(say("No."), fail(400, "No uniqueItems.", param="response_format"))
    assert (await weir.chat(tools=[WEATHER], tool_choice="required")).error["param"] == "tools"


async def test_a_tool_choice_that_cannot_be_enforced_is_an_error(rig, stream):
    reply = await (await rig.weir(say("No."))).chat(stream=stream, tools=[WEATHER], tool_choice="required")
    assert (reply.status, reply.error["code"]) == (502, "tool_choice_ignored")


@pytest.mark.parametrize(
    ("probes", "path"),
    [
        (listing(id="a", owned_by="vllm"), "/tokenize"),
        (listing(id="a", owned_by="llamacpp") | {"/api/tags": {"models": []}}, "/props"),
        (listing(id="a", owned_by="library") | {"/api/tags": {"models": []}}, "/api/show"),
    ],
)
async def test_auto_finds_out_what_the_server_is(rig, probes, path):
    weir = await rig.weir(kind="auto", probes=probes)
    await weir.chat()
    assert {"/tokenize", "/props", "/api/show"}.intersection(weir.backend.probed) == {path}


async def test_auto_asks_again_until_the_server_says_something(rig, monkeypatch):
    monkeypatch.setattr(deployment, "_QUICK", 60)
    weir = await rig.weir(fail(500, "Starting."), say("Hello."), kind="auto", retries={"count": 0})
    await weir.chat()
    weir.backend.probes = listing(id="a", owned_by="llamacpp")
    await weir.chat()
    assert "/props" in weir.backend.probed


async def test_auto_posts_where_it_found_the_models(rig):
    backend = await rig.backend(probes={"/llm/v1/models": {"data": [{"id": "a"}]}})
    weir = await rig.gateway(
        backends={"b": {"url": f"{backend.url}/llm"}}, models={"m": {"targets": [{"backend": "b"}]}}
    )
    await weir.chat()
    assert backend.requests[0].path == "/llm/v1/chat/completions"
