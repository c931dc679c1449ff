"""A bad request is refused before any backend hears of it."""

import asyncio
import gzip
import json
import tracemalloc
import zlib
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.http.census import take_census
from tests.harness import HI, WEATHER

GOOD = json.dumps({"model": "m", "messages": HI})
PATH = "/v1/chat/completions"


def user(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("body", "param", "words"),
    [
        ({"model": ["m"]}, "model", "must be a string"),
        ({"messages": None}, "messages", "must be a list"),
        ({"messages": []}, "messages", "must not be empty"),
        ({"messages": ["Hi."]}, "messages[0]", "must be an object"),
        ({"messages": [*HI, {"content": "a"}]}, "messages[1].role", "is required"),
        (
            {"messages": [{"role": "assistant", "tool_calls": [{"id": "a"}]}]},
            "messages[0].tool_calls[0].function",
            "required",
        ),
        (user(None), "messages[0].content", "is required"),
        (user(5), "messages[0].content", "a string or a list"),
        (user([{"type": "text"}]), "messages[0].content[0].text", "is required"),
        (user([{"type": "", "text": 1}]), "messages[0].content[0].type", "empty"),
        (user([{"type": "image_url", "image_url": {}}]), "messages[0].content[0].image_url.url", "is required"),
        ({"temperature": "hot"}, "temperature", "must be a number"),
        ({"temperature": float("nan")}, "temperature", "finite"),
        ({"temperature": 10**400}, "temperature", "number"),
        ({"max_tokens": 1.5}, "max_tokens", "must be an integer"),
        ({"n": True}, "n", "must be an integer"),
        ({"n": 129}, "n", "at most 128"),
        ({"stream": "yes"}, "stream", "true or false"),
        ({"stream": True, "stream_options": {"include_usage": 1}}, "stream_options.include_usage", "true or false"),
        ({"stream": "TRUE", "use_beam_search": "True"}, "use_beam_search", "`stream: false`"),
        ({"stream": True, "best_of": 3, "temperature": 0}, "best_of", "`simulate_stream: true`"),
        ({"stop": ["a", 1]}, "stop[1]", "must be a string"),
        ({"stop": ["a"] * 65}, "stop", "at most 64"),
        ({"stop": "a" * 1025}, "stop", "at most 1024"),
        ({"tools": [{"type": "function"}]}, "tools[0].function", "is required"),
        ({"tools": [{"type": "function", "function": {"name": ""}}]}, "tools[0].function.name", "empty"),
        ({"tools": [WEATHER], "tool_choice": "some"}, "tool_choice", "'required'"),
        ({"tools": [WEATHER], "tool_choice": {"type": "function"}}, "tool_choice.function", "is required"),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "function", "function": {"name": "get_wether"}}},
            "tool_choice",
            "mean 'get_weather'",
        ),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema", "is required"),
    ],
)
async def test_the_refusal_names_the_field(rig, body, param, words):
    weir = await rig.weir()
    reply = await weir.chat(**body)
    assert (reply.status, reply.error["param"], reply.error["type"]) == (400, param, "invalid_request_error")
    assert f"`{param}`" in reply.error["message"]
    assert words in reply.error["message"]
    assert weir.backend.requests == []


@pytest.mark.parametrize(("path", "field"), [("/v1/completions", "prompt"), ("/v1/embeddings", "input")])
@pytest.mark.parametrize("value", [None, [], [[]], ["a", 1.5], 5])
async def test_text_or_tokens_are_required(rig, path, field, value):
    reply = await (await rig.weir()).post(path, **{field: value})
    assert reply.status == 400
    assert reply.error["param"].startswith(field)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"model": ', "not valid JSON"),
        (b'{"model": "\xff"}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"a":' + b"[" * 128 + b"]" * 128 + b"}", "limits.json_depth"),
        (b'{"a":' + b"[" * 200_000, "limits.json_depth"),
    ],
    ids=range(6),
)
async def test_a_body_that_is_not_a_json_object(rig, data, words):
    reply = await (await rig.weir()).send("POST", PATH, data=data)
    assert reply.status == 400
    assert words in reply.error["message"]


@pytest.mark.parametrize(
    ("data", "headers"),
    [
        (GOOD.encode(), {"Content-Type": "text/plain; charset=nonsense"}),
        (GOOD.encode("utf-8-sig"), {}),
        (GOOD.encode("utf-16"), {}),
        (gzip.compress(GOOD.encode()), {"Content-Encoding": "gzip"}),
        (zlib.compress(GOOD.encode()), {"Content-Encoding": "Deflate"}),
        (GOOD.encode(), {"Expect": "100-continue"}),
    ],
    ids=range(6),
)
async def test_a_body_is_read_however_it_is_sent(rig, data, headers):
    assert (await (await rig.weir()).send("POST", PATH, data=data, headers=headers)).content == "Hello."


@pytest.mark.parametrize(("encoding", "status"), [("gzip", 400), ("br", 415)])
async def test_a_bad_encoding(rig, encoding, status):
    data = gzip.compress(GOOD.encode())[:-10]
    reply = await (await rig.weir()).send("POST", PATH, data=data, headers={"Content-Encoding": encoding})
    assert reply.status == status
    assert encoding in reply.error["message"]


async def test_what_agents_send_is_within_the_defaults(rig):
    weir = await rig.weir()
    assert (await weir.chat(**user("x" * 20_000_000))).content == "Hello."


@pytest.mark.parametrize(
    ("extra", "status"), [([[]] * 100, 400), (['"[{\\'] * 100, 200)], ids=["lists", "brackets in text"]
)
async def test_too_many_containers(rig, extra, status):
    reply = await (await rig.weir(limits={"json_containers": 50})).chat(extra=extra)
    assert (reply.status, "json_containers" in reply.text) == (status, status == 400)


async def test_a_body_declared_too_large_is_refused_unread(rig):
    weir = await rig.weir()
    reader, writer = await asyncio.open_connection(*weir.url.removeprefix("http://").split(":"))
    writer.write(f"POST {PATH} HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999999\r\n\r\n".encode())
    assert (await reader.readline()).split()[1] == b"413"
    writer.close()


async def test_a_body_that_grows_too_large(rig):
    async def pieces():
        for _ in range(100):
            yield b" " * 1000

    reply = await (await rig.weir(limits={"body_bytes": "10KB"})).send("POST", PATH, data=pieces())
    assert (reply.status, reply.error["code"]) == (413, "request_too_large")


async def test_a_compression_bomb_takes_no_memory(rig):
    weir, bomb = await rig.weir(), gzip.compress(b" " * (100 << 20), 1)
    tracemalloc.start()
    reply = await weir.send("POST", PATH, data=bomb, headers={"Content-Encoding": "gzip"})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reply.status == 413
    assert peak < 10 << 20


@given(
    st.recursive(st.text('"\\[{a,:'), lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\['), inner)),
    st.integers(1, 9),
)
def test_containers_are_counted_wherever_the_body_is_sliced(value, step):
    def members(node):
        inner = node.values() if isinstance(node, dict) else node
        return [] if isinstance(node, str) else [node, *(each for member in inner for each in members(member))]

    containers = members({"a": [value]})
    with patch("gateway.http.census._STEP", step):
        census = take_census(json.dumps({"a": [value]}).encode())
    assert census.containers == len(containers)
    assert census.keys == sum(len(each) for each in containers if isinstance(each, dict))
    assert census.values == sum(len(each) - 1 for each in containers if each)
