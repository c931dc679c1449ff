"""A refusal that names its cure is cured, and what worked is remembered."""

import pytest

from adapters.refusals import Refusal
from adapters.vllm.adapter import VLLM
from normalizers.needs import Quirk, values_of
from tests.harness import HI, WEATHER, answer, fail, say


def sent(weir, field):
    return [seen.body.get(field) for seen in weir.backend.requests]


@pytest.mark.parametrize(("once", "marks"), [(False, ["", "a", "ab", "ab"]), (True, ["", "a", "ab", ""])])
async def test_an_adapters_own_cures_are_tried_in_turn(rig, monkeypatch, once, marks):
    def marked(self, request, repairs):
        return request.changed(marks="".join(sorted(values_of("mark", request.needs))))

    monkeypatch.setattr(VLLM, "refusals", [Refusal("unmarked", Quirk("mark", value, once)) for value in "ab"])
    monkeypatch.setattr(VLLM, "_fit", marked)
    weir = await rig.weir(fail(400, "It is unmarked."), fail(400, "It is unmarked."), say("Hello."))
    assert [(await weir.chat()).content for _ in range(2)] == ["Hello."] * 2
    assert sent(weir, "marks") == marks


@pytest.mark.parametrize(
    ("asked", "words", "instead"),
    [
        ("xhigh", "reasoning_effort: Input should be 'low', 'medium' or 'high'", "high"),
        ("none", "'reasoning_effort' does not support 'none'. Supported values are: 'medium' and 'high'.", "medium"),
        ("minimal", "Unsupported value: 'reasoning_effort' does not support 'minimal' with this model.", "low"),
    ],
)
async def test_a_refused_effort_becomes_the_nearest(rig, asked, words, instead):
    weir = await rig.weir(fail(400, words), say("Hello."))
    assert (await weir.chat(reasoning_effort=asked)).repairs == ["value_adjusted"]
    await weir.chat(reasoning_effort=asked)
    assert (await weir.chat(reasoning_effort="high")).repairs == []
    assert sent(weir, "reasoning_effort") == [asked, instead, instead, "high"]


async def test_an_error_that_names_no_level_changes_no_effort(rig):
    weir = await rig.weir(fail(400, "reasoning_effort cannot be used with beam search"))
    assert ((await weir.chat(reasoning_effort="low")).status, len(weir.backend.requests)) == (400, 1)


def reply(**message):
    return {"role": "assistant", **message}


def form(**properties):
    return {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object", "properties": properties}}}


CALLS = [{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
RESULT = {"role": "tool", "tool_call_id": "a", "content": "Done."}
JSON_MODE = {"type": "json_object"}
SAY_JSON = {"role": "system", "content": "Reply with one JSON object."}
NO_GRAMMAR = "Failed to initialize samplers: failed to parse grammar"
CURED = [
    (
        "llamacpp",
        "Assistant message must contain either 'content' or 'tool_calls'!",
        {"messages": [*HI, reply(), *HI]},
        {"messages": HI * 2},
        "history_content",
    ),
    (
        "openai",
        "'content' field must be a string or an array of objects.",
        {"messages": [reply(content=None, refusal=None, tool_calls=CALLS), RESULT]},
        {"messages": [reply(content="", tool_calls=CALLS), RESULT]},
        "history_content",
    ),
    (
        "vllm",
        "TextEncodeInput must be Union[TextInputSequence, Tuple[InputSequence, InputSequence]]",
        {"messages": [{"role": "user", "content": "😀 \ud83d"}]},
        {"messages": [{"role": "user", "content": "😀 \ufffd"}]},
        "history_content",
    ),
    (
        "openai",
        "The conversation must end with a user message.",
        {"messages": [*HI, reply(content="So")]},
        {"messages": [*HI, reply(content="So"), {"role": "user", "content": "(continue)"}]},
        "prefill",
    ),
    (
        "openai",
        "The reasoning_content in the thinking mode must be passed back to the API.",
        {"messages": [reply(content="So."), *HI]},
        {"messages": [reply(content="So.", reasoning_content=""), *HI]},
        "history_reasoning",
    ),
    (
        "openai",
        "Prompt must contain the word 'json' in some form to use 'response_format' of type 'json_object'.",
        {"response_format": JSON_MODE},
        {"response_format": JSON_MODE, "messages": [SAY_JSON, *HI]},
        "json_mode",
    ),
    (
        "openai",
        "'response_format' of type 'json_schema' is not supported with this model.",
        {"response_format": form()},
        {"response_format": JSON_MODE},
        "json_mode",
    ),
    (
        "openai",
        "Invalid 'stop': array too long. Expected an array with maximum length 2, but got an array with length 3.",
        {"stop": ["a", "b", "c"]},
        {"stop": ["a", "b"]},
        "stop_withheld",
    ),
    (
        "vllm",
        'Grammar error: Unimplemented keys: ["uniqueItems"]',
        {"response_format": form(a={"uniqueItems": True, "maxItems": 3})},
        {"response_format": form(a={"maxItems": 3, "description": '{"uniqueItems": true}'})},
        "format_schema",
    ),
]


@pytest.mark.parametrize(("kind", "words", "asked", "fitted", "repair"), CURED, ids=[case[1][:30] for case in CURED])
async def test_what_a_server_refuses_is_fitted_and_remembered(rig, kind, words, asked, fitted, repair):
    weir = await rig.weir(fail(400, words), say("{}"), kind=kind)
    assert [(await weir.chat(**asked)).repairs for _ in range(2)] == [[repair]] * 2
    first, second, third = (seen.body for seen in weir.backend.requests)
    assert first.items() >= asked.items()
    assert second.items() >= fitted.items()
    assert third == second
    assert (await weir.chat()).repairs == []


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for response_format 'a': 'type' must be 'object'.",
        "response_format json_schema is not supported with streaming",
        "Invalid schema for response_format 'a': 'uniqueItems' is not permitted.",
        "stop must have at most 4 entries",
    ],
)
async def test_a_refusal_of_something_else_changes_nothing(rig, words):
    weir = await rig.weir(fail(400, words), kind="openai")
    assert ((await weir.chat(response_format=form(), stop=["a"])).status, len(weir.backend.requests)) == (400, 1)


@pytest.mark.parametrize("error", [(400, NO_GRAMMAR), (500, "Failed to parse input at pos 22: Hello!")])
async def test_a_schema_is_narrowed_to_what_the_grammar_compiler_takes(rig, error):
    weir = await rig.weir(fail(*error), say("{}"), kind="llamacpp")
    asked = form(a={"pattern": r"^\d[\w-]$", "maxLength": 2000}, b=True, c={"pattern": "a"})
    assert (await weir.chat(response_format=asked)).repairs == ["format_schema"]
    assert weir.backend.body["response_format"] == form(
        a={"pattern": r"^[0-9][A-Za-z0-9_-]$", "description": '{"maxLength": 2000}'},
        b={},
        c={"description": '{"pattern": "a"}'},
    )


@pytest.mark.parametrize(("pattern", "fitted"), [(r"^\d$", "^[0-9]$"), ("^[a-z]$", "^[a-z]$")])
async def test_ollama_is_never_sent_a_format_that_would_crash_it(rig, pattern, fitted):
    weir = await rig.weir(answer({"message": {"content": "{}"}, "done": True}), kind="ollama")
    reply = await weir.chat(response_format=form(a={"pattern": pattern}))
    assert sent(weir, "format") == [form(a={"pattern": fitted})["json_schema"]["schema"]]
    assert ("format_schema" in reply.repairs) == (pattern != fitted)


async def test_constraints_that_nobody_named_are_lifted_for_one_request_only(rig):
    weir = await rig.weir(fail(400, NO_GRAMMAR), say("{}"), kind="llamacpp")
    bounded = form(a={"maximum": 5})
    for _ in range(2):
        await weir.chat(response_format=bounded)
    assert sent(weir, "response_format") == [bounded, form(a={"description": '{"maximum": 5}'}), bounded]


@pytest.mark.parametrize(("choice", "withheld"), [("auto", True), ("none", False)])
async def test_a_format_leaves_room_for_a_call(rig, choice, withheld):
    weir = await rig.weir(say("{}"))
    await weir.chat(tools=[WEATHER], tool_choice=choice, response_format=form(degrees={"type": "integer"}))
    body = weir.backend.body
    assert ("response_format" not in body, "degrees" in body["messages"][0]["content"]) == (withheld, withheld)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("vllm", "The engine is currently busy and cannot accept new requests."),
        ("llamacpp", "no slot available"),
        ("ollama", "server busy, please try again.  maximum pending requests exceeded"),
    ],
)
async def test_a_full_server_is_treated_like_a_rate_limit(rig, kind, words):
    weir = await rig.weir(fail(503, words), kind=kind)
    refusal = await weir.chat()
    assert (refusal.status, refusal.error["code"], len(weir.backend.requests)) == (429, "backend_overloaded", 3)


@pytest.mark.parametrize(("word", "family"), [("PARSER harmony", "gpt-oss"), ("RENDERER qwen3-coder", "qwen3-coder")])
async def test_a_model_that_ollama_renders_itself_is_known_by_its_parser(rig, word, family):
    shown = {"template": "{{ .Prompt }}", "modelfile": f"FROM blob\n{word}\n"}
    weir = await rig.weir(kind="ollama", probes={"/api/show": shown})
    [deployment] = weir.service.snapshot.router.route("m").replicas()
    assert (await deployment.adapter.describe("mine")).model == f"mine {family}"
