"""Counts, deferred tools, logprobs and servers' own fields, in the Responses and Messages APIs."""

import pytest

from tests.gateway.fronts.apis import FUNCTION, PATHS, TOOL, ask
from tests.harness import DONE, HI, answer, chunk, raw, say, sse

SEARCH = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}


def offered(weir):
    return [tool["function"]["name"] for tool in weir.backend.body["tools"]]


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/messages/count_tokens", {"messages": HI}), ("/v1/responses/input_tokens", {"input": "Hi"})]
)
@pytest.mark.parametrize(("counted", "repairs"), [({"count": 1103}, []), (None, ["usage_estimate"])])
async def test_a_count_is_the_servers_if_it_has_one(rig, path, body, counted, repairs):
    weir = await rig.weir(probes={"/tokenize": counted})
    reply = await weir.post(path, **body)
    assert (reply.json["input_tokens"], reply.repairs, weir.backend.requests) == (1103 if counted else 5, repairs, [])


async def test_the_count_covers_tools_that_weir_writes_into_the_prompt(rig):
    async def tokenize(body):
        return {"count": 7 if "get_weather" in str(body.get("messages")) else 1}

    models = {"m": {"targets": [{"backend": "b", "needs": ["tools_in_prompt"]}]}}
    weir = await rig.weir(models=models, probes={"/tokenize": tokenize})
    assert (await weir.post("/v1/messages/count_tokens", messages=HI, tools=[TOOL])).json == {"input_tokens": 7}


async def test_a_stream_opens_with_the_prompts_size(rig):
    first = sse({"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 1103, "completion_tokens": 1}})
    last = sse({"choices": [], "usage": {"prompt_tokens": 1103, "completion_tokens": 9}})
    weir = await rig.weir(raw(first, 0.05, chunk("stop"), last, DONE))
    got = await ask(weir, "messages", stream=True)
    opening = got.events[0]["message"]["usage"]
    assert (opening["input_tokens"], opening["output_tokens"], got.body["usage"]["output_tokens"]) == (1103, 0, 9)
    assert weir.backend.body["stream_options"]["continuous_usage_stats"]


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize(("kind", "sent"), [("vllm", "s"), ("openai", None)])
async def test_a_servers_own_field_reaches_only_a_self_hosted_one(rig, api, kind, sent):
    weir = await rig.weir(kind=kind)
    got = await ask(weir, api, cache_salt="s")
    assert (weir.backend.body.get("cache_salt"), got.repairs) == (sent, [] if sent else ["field_dropped"])
    assert ((await ask(weir, api, n=2)).repairs, "n" in weir.backend.body) == (["field_dropped"], False)


async def test_the_clients_tool_search_loads_a_deferred_function(rig, stream):
    call = '<tool_call>{"name": "tool_search", "arguments": {"query": "weather"}}</tool_call>'
    weir, deferred = await rig.weir(say(call), say("Done.")), FUNCTION | {"defer_loading": True}
    (search,) = (await ask(weir, "responses", tools=[SEARCH, deferred], stream=stream)).body["output"]
    assert (offered(weir), search["type"], search["arguments"]) == (
        ["tool_search"],
        "tool_search_call",
        {"query": "weather"},
    )
    found = {"type": "tool_search_output", "call_id": search["call_id"], "execution": "client", "tools": [deferred]}
    got = await ask(weir, "responses", tools=[SEARCH], input=[*HI, search, found])
    assert (offered(weir), got.repairs) == (["tool_search", "get_weather"], [])
    assert weir.backend.body["messages"][-1]["content"] == "These tools are now available: get_weather."


async def test_a_reference_loads_a_deferred_tool(rig):
    weir = await rig.weir()
    tools = [TOOL | {"name": "find"}, TOOL | {"defer_loading": True}, TOOL | {"name": "other", "defer_loading": True}]
    await ask(weir, "messages", tools=tools)
    assert offered(weir) == ["find"]
    use = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
    result = {
        "type": "tool_result",
        "tool_use_id": "a",
        "content": [{"type": "tool_reference", "tool_name": "get_weather"}],
    }
    history = [*HI, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    assert (await ask(weir, "messages", tools=tools, messages=history)).repairs == []
    assert offered(weir) == ["find", "get_weather"]


@pytest.mark.parametrize(
    ("api", "search", "tool"),
    [
        ("responses", {"type": "tool_search"}, FUNCTION),
        ("messages", {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}, TOOL),
    ],
)
async def test_where_the_vendor_would_search_the_model_gets_every_tool(rig, api, search, tool):
    weir = await rig.weir()
    await ask(weir, api, tools=[search, tool | {"name": "plain"}, tool | {"defer_loading": True}])
    assert offered(weir) == ["plain", "get_weather"]


async def test_a_response_has_its_logprobs(rig, stream):
    entry = {"token": "a", "logprob": -1.0, "top_logprobs": [{"token": "b", "logprob": -2.0}]}
    choice = {"delta" if stream else "message": {"content": "a"}, "logprobs": {"content": [entry]}}
    body = {"choices": [choice | {"finish_reason": "stop"}]}
    weir = await rig.weir(raw(sse(body), DONE) if stream else answer(body))
    got = await ask(weir, "responses", top_logprobs=1, stream=stream)
    top = [{"token": "b", "logprob": -2.0, "bytes": [98]}]
    assert got.body["output"][0]["content"][0]["logprobs"] == [entry | {"bytes": [97], "top_logprobs": top}]
    assert [each["logprobs"] for each in got.events if each["type"].endswith("text.delta")] == [[entry]] * stream


@pytest.mark.parametrize(("changes", "offered"), [(["removal"], ["b"]), (["removal", "addition"], ["a", "b"])])
async def test_a_tool_that_the_history_takes_away_is_not_offered(rig, changes, offered):
    weir = await rig.weir()
    blocks = [{"type": f"tool_{change}", "tool": {"type": "tool_reference", "name": "a"}} for change in changes]
    messages = [*HI, {"role": "system", "content": blocks}]
    await weir.post("/v1/messages", messages=messages, tools=[{"name": "a"}, {"name": "b"}])
    assert [tool["function"]["name"] for tool in weir.backend.body["tools"]] == offered
