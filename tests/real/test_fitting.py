"""Requests that llama-server or Ollama takes in a form of its own, or refuses as they stand."""

import aiohttp
import pytest

from tests.harness import Client
from tests.real import servers

pytestmark = [pytest.mark.real, pytest.mark.slow]
only_llama_server = pytest.mark.parametrize("gateway", ["llama_server"], indirect=True)

FRANCE = {
    "model": "smollm2",
    "temperature": 0,
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
}


@pytest.fixture
async def client(gateway):
    async with aiohttp.ClientSession() as http:
        yield Client(gateway.url, http, None)


@pytest.mark.parametrize(
    "fields", [{"max_tokens": -1}, {"max_tokens": 0}, {"temperature": -1}, {"max_tokens": "2"}], ids=str
)
async def test_a_value_that_the_server_takes_is_answered(client, fields):
    reply = await client.chat(**FRANCE | {"stop": ["capital"]} | fields)
    assert (reply.status, reply.content.startswith("The")) == (200, True)


@only_llama_server
async def test_a_prompt_may_mix_tokens_and_text(client):
    reply = await client.post("/v1/completions", model="smollm2", prompt=[33, ", 2, 3,"], max_tokens=2, temperature=0)
    assert (reply.content, len(reply.json["choices"])) == (" 4", 1)


@pytest.mark.parametrize(
    "member",
    [
        {"type": "string", "pattern": "[a-z]"},
        {"type": "string", "pattern": r"^\d{2}$"},
        {"type": "string", "pattern": r"^(?!a)\S+$"},
        {"type": "array", "items": {"type": "string", "maxLength": 5000}},
        True,
    ],
    ids=str,
)
async def test_a_valid_schema_is_followed_whatever_the_grammar_lacks(client, member):
    schema = {"type": "object", "properties": {"zq": member}, "required": ["zq"]}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    reply = await client.chat(**FRANCE, response_format=form, max_tokens=12)
    assert reply.error is None
    assert '"zq' in reply.content


@pytest.mark.parametrize("gateway", ["ollama"], indirect=True)
async def test_ollama_shortens_a_history_for_a_client_that_asks(client):
    turns = [{"role": role, "content": "word " * 1100} for role in ("user", "assistant")]
    asked = FRANCE | {"messages": turns + FRANCE["messages"], "max_tokens": 1}
    assert [(await client.chat(**asked, truncate=switch)).status for switch in (False, True)] == [400, 200]


async def test_an_input_too_long_to_embed_is_an_overflow(rig):
    with servers.llama_server("--embeddings", "--pooling", "mean") as server:
        targets = [{"backend": "b", "model": "smollm2"}]
        weir = await rig.gateway(
            backends={"b": {"type": "llamacpp", "url": server.url}}, models={"m": {"targets": targets}}
        )
        replies = [await weir.post("/v1/embeddings", input="word " * words) for words in (700, 3000)]
    assert [(reply.status, reply.error["code"]) for reply in replies] == [(400, "context_length_exceeded")] * 2
