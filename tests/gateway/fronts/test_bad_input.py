import copy

import pytest

from tests.adapters.hosted.vendors import either, through
from tests.gateway.fronts.apis import FUNCTION, PATHS, TOOL, ask, send
from tests.gateway.fronts.samples import BUILTIN, HINT, PATCH, RICH
from tests.gateway.fronts.vendors import FRAMES, WHOLE
from tests.harness import HI, fail, say

_FILE = {"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}
REFUSED = [
    ("responses", {"input": None}, "input"),
    ("responses", {"input": []}, "input"),
    ("responses", {"input": 1}, "input"),
    ("responses", {"input": [*HI, {"role": "robot", "content": "a"}]}, "input[1].role"),
    ("responses", {"input": [{"type": "function_call", "name": "a", "arguments": ""}]}, "input[0].call_id"),
    ("responses", {"input": [{"type": "compaction", "encrypted_content": "a"}]}, "input[0]"),
    ("responses", {"input": [_FILE]}, "input[0].content[0].file_id"),
    ("responses", {"max_output_tokens": "many"}, "max_output_tokens"),
    ("responses", {"tools": [{"type": "function"}]}, "tools[0].name"),
    ("responses", {"tools": [FUNCTION], "tool_choice": {"type": "function", "name": "other"}}, "tool_choice"),
    ("responses", {"text": {"format": {"type": "json_schema", "name": "a"}}}, "text.format.schema"),
    ("responses", {"include": [5]}, "include[0]"),
    ("responses", {"prompt": {"id": "pmpt_1"}, "input": None}, "prompt"),
    ("responses", {"background": True}, "background"),
    ("responses", {"conversation": "conv_1"}, "conversation"),
    ("responses", {"store": "maybe"}, "store"),
    ("messages", {"max_tokens": "many"}, "max_tokens"),
    ("messages", {"max_tokens": -2}, "max_tokens"),
    ("messages", {"messages": []}, "messages"),
    ("messages", {"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "messages[0].content[0].text"),
    ("messages", {"messages": [{"role": "user", "content": [{"type": "container_upload"}]}]}, "messages[0].content[0]"),
    ("messages", {"stop_sequences": ["a"] * 1000}, "stop_sequences"),
    ("messages", {"tools": [{"name": "a", "input_schema": []}]}, "tools[0].input_schema"),
    ("messages", {"tools": [TOOL], "tool_choice": {"type": "tool", "name": "other"}}, "tool_choice"),
    ("messages", {"thinking": {"type": "enabled", "budget_tokens": "a"}}, "thinking.budget_tokens"),
    ("messages", {"temperature": "hot"}, "temperature"),
    ("messages", {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
]


async def test_a_refusal_names_the_clients_field(rig):
    weir = await rig.weir()
    for api, fields, param in REFUSED:
        got = await ask(weir, api, stream=True, **fields)
        assert (got.status, got.error["type"]) == (400, "invalid_request_error"), param
        assert f"`{param}`" in got.error["message"] and got.error.get("param", param) == param
    assert not weir.backend.requests


async def test_so_does_an_adapters_and_a_backends(rig):
    bedrock, weir = (
        await through(rig, "bedrock"),
        await rig.weir(fail(400, "Bad `response_format`.", param="response_format")),
    )
    link = {"role": "user", "content": [{"type": "input_image", "image_url": "https://example.com/a.png"}]}
    got = await ask(bedrock, "responses", instructions="Be brief.", input=[link])
    assert (got.error["param"], got.error["message"].split()[0]) == ("input[0]", "`input[0]`")
    assert (await ask(weir, "responses")).error["param"] == "text.format"
    assert (await ask(weir, "messages")).error["message"] == "Bad `output_config.format`."


async def test_other_errors_have_anthropics_shape(rig):
    weir = await rig.weir()
    assert (await ask(weir, "messages", model="other")).error["type"] == "not_found_error"
    for got in (await send(weir, "/v1/messages", []), await send(weir, "/v1/messages", {}, method="PUT")):
        assert (got.body["type"], got.error["type"]) == ("error", "invalid_request_error")


def _richer(api):
    body = copy.deepcopy(RICH[api])
    if api == "responses":
        space = {"type": "namespace", "name": "n", "description": "", "tools": [PATCH]}
        body |= {
            "tools": [space, BUILTIN[api]],
            "prompt_cache_options": {},
            "previous_response_id": None,
            "stream": False,
        }
        body["tool_choice"] = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "custom", "name": "patch"}]}
        body["input"][4:] = [
            {"type": "custom_tool_call", "id": "c", "call_id": "b", "name": "patch", "namespace": "n", "input": "a"},
            {
                "type": "custom_tool_call_output",
                "call_id": "b",
                "output": [{"type": "input_file", "file_data": "YQ=="}],
            },
            {"type": "additional_tools", "tools": [{"type": "function", "name": "a"}]},
            {"type": "reasoning", "encrypted_content": "weir:YQ==", "summary": []},
        ]
    else:
        document = {"type": "document", "title": "a", "source": {"type": "content", "content": "a"}, **HINT}
        body["messages"][2]["content"][0]["content"] = [document, {"type": "tool_reference", "tool_name": "a"}]
        body |= {
            "stop_sequences": ["a"],
            "thread": {"type": "create"},
            "tools": [{"name": "a", "input_schema": {}}],
            **HINT,
        }
    return body


def _spoiled(value):
    """Each copy has one value replaced."""
    yield from (
        wrong for wrong in (None, True, -1.5, "\ud800", [None], {"type": []}) if type(wrong) is not type(value) or wrong
    )
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for inner in _spoiled(value[key]) if key not in ("schema", "parameters") else (1, []):
            changed = copy.copy(value)
            changed[key] = inner
            yield changed


@pytest.mark.parametrize(
    ("api", "kind"),
    [("responses", "bedrock"), ("messages", "bedrock"), ("responses", "openai"), ("messages", "anthropic")],
)
@pytest.mark.slow
async def test_a_wrong_type_at_any_place_is_never_weirs_fault(rig, api, kind):
    relayed = kind != "bedrock"
    weir = await through(
        rig, kind, *[either(WHOLE[api], FRAMES[api])] * relayed, settings={"relay": True} if relayed else None
    )
    assert (await send(weir, PATHS[api], _richer(api))).status == 200
    statuses = set()
    for body in _spoiled(_richer(api)):
        got = await send(weir, PATHS[api], body)
        assert got.status < 500, body
        statuses.add(got.status)
    assert statuses == {200, 400, 404}


NO_ARGUMENTS = {"type": "function", "function": {"name": "a", "parameters": {"type": "object", "properties": {}}}}
ANY_JSON = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object"}}}


@pytest.mark.parametrize(
    ("api", "given", "name", "sent"),
    [
        ("messages", {"max_tokens": -1}, "max_tokens", None),
        ("messages", {"max_tokens": 0}, "max_tokens", 0),
        ("messages", {"thinking": {"type": "enabled"}}, "reasoning_effort", "medium"),
        ("messages", {"tools": [{"name": "a"}]}, "tools", [NO_ARGUMENTS]),
        (
            "messages",
            {"messages": [{"role": "developer", "content": "Be brief."}, *HI]},
            "messages",
            [{"role": "system", "content": "Be brief."}, *HI],
        ),
        (
            "responses",
            {"text": {"format": {"type": "json_schema", "schema": {"type": "object"}}}},
            "response_format",
            ANY_JSON,
        ),
    ],
)
async def test_what_only_the_vendor_refuses_is_taken_for_another_server(rig, api, given, name, sent):
    weir = await rig.weir(say("{}"))
    least = {"messages": HI} if api == "messages" else {"input": "Hi."}
    assert (await weir.post(f"/v1/{api}", **least | given)).status == 200
    assert weir.backend.body.get(name) == sent
