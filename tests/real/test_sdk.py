"""The official SDK, through `weir serve --backend URL`, to real servers."""

import json
import subprocess

import openai
import pydantic
import pytest

from tests.harness import WEATHER
from tests.processes import WEIR, weir
from tests.real import servers

pytestmark = pytest.mark.real
only_llama_server = pytest.mark.parametrize("gateway", ["llama_server"], indirect=True)

FRANCE = {
    "model": "smollm2",
    "temperature": 0,
    "max_completion_tokens": 24,
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
}


def test_the_servers_models_are_listed(client):
    (model,) = client.models.list()
    assert model.id.startswith("smollm2")
    assert client.models.retrieve(model.id) == model


def test_a_right_answer_arrives_unrepaired(client):
    response = client.chat.completions.with_raw_response.create(**FRANCE)
    reply = response.parse()
    assert "Paris" in reply.choices[0].message.content
    assert "x-weir-repairs" not in response.headers
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens > 10


def test_the_streaming_helper_builds_the_same_answer(client):
    short = FRANCE | {"stop": ["."]}
    with client.chat.completions.stream(**short, stream_options={"include_usage": True}) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        final = stream.get_final_completion()
    assert final.choices[0].message.role == "assistant"
    assert "".join(deltas) == client.chat.completions.create(**short).choices[0].message.content
    assert final.usage.completion_tokens > 0


async def test_the_async_client_streams(gateway):
    async with openai.AsyncOpenAI(base_url=gateway.url, api_key="unused") as client:
        chunks = [chunk async for chunk in await client.chat.completions.create(**FRANCE, stream=True)]
        whole = await client.chat.completions.create(**FRANCE)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert len({(chunk.id, chunk.created) for chunk in chunks}) == 1


def test_the_output_limit_holds(client):
    reply = client.chat.completions.create(**FRANCE | {"max_completion_tokens": 3})
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 3)


def test_a_completion_continues_its_prompt(client):
    reply = client.completions.create(model="smollm2", prompt="1, 2, 3, 4,", max_tokens=3, temperature=0, logprobs=2)
    assert reply.choices[0].text.startswith(" 5")
    assert "".join(reply.choices[0].logprobs.tokens) == reply.choices[0].text
    assert [len(top) for top in reply.choices[0].logprobs.top_logprobs] == [2, 2, 2]


def test_logprobs_have_as_many_alternatives_as_were_asked_for(client):
    choice = client.chat.completions.create(**FRANCE | {"max_completion_tokens": 4}, logprobs=True).choices[0]
    assert "".join(entry.token for entry in choice.logprobs.content) == choice.message.content
    assert [entry.top_logprobs for entry in choice.logprobs.content] == [[]] * 4


def test_a_schema_is_followed(client):
    class BackendResponse(pydantic.BaseModel):
        is_large: bool

    reply = client.chat.completions.parse(**FRANCE | {"max_completion_tokens": 64}, response_format=BackendResponse)
    assert isinstance(reply.choices[0].message.parsed, BackendResponse)


def test_json_mode_gives_json(client):
    reply = client.chat.completions.create(**FRANCE, response_format={"type": "json_object"})
    assert reply.choices[0].message.content.lstrip().startswith("{")


def test_a_long_prompt_is_refused_and_not_shortened(client, stream):
    long = [{"role": "user", "content": "word " * 3000}]
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(**FRANCE | {"messages": long}, stream=stream)
    assert refusal.value.code == "context_length_exceeded"


def test_a_long_history_is_refused_and_not_shortened(client):
    turns = [{"role": role, "content": "word " * 400} for role in ("user", "assistant") * 4]
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(**FRANCE | {"messages": turns + FRANCE["messages"]})
    assert refusal.value.code == "context_length_exceeded"


def test_a_named_tool_is_the_one_called(client):
    other = {"type": "function", "function": {"name": "get_time"}}
    choice = {"type": "function", "function": {"name": "get_time"}}
    with client.chat.completions.stream(
        **FRANCE | {"max_completion_tokens": 96}, tools=[WEATHER, other], tool_choice=choice
    ) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.function.name, call.function.arguments) == ("get_time", "{}")


@only_llama_server
def test_two_choices_share_one_usage(client):
    options = {"n": 2, "max_completion_tokens": 4, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**FRANCE | options)
    assert sorted(chunk.choices[0].index for chunk in chunks if chunk.choices[0].finish_reason) == [0, 1]
    assert last.usage.completion_tokens == 8


def test_leaked_end_tokens_are_cut():
    def ask(url):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client:
            then_stop = {"grammar": 'root ::= " Paris."'}
            return client.completions.create(model="smollm2", prompt="It is", extra_body=then_stop).choices[0].text

    with servers.llama_server("--special") as server, weir("--backend", server.url) as gateway:
        assert ask(server.url) in (" Paris.<|im_end|>", " Paris.<|endoftext|>")
        assert ask(gateway.url) == " Paris."


def test_embeddings_come_as_floats_and_as_base64():
    with (
        servers.llama_server("--embeddings", "--pooling", "mean") as server,
        weir("--backend", server.url) as gateway,
        openai.OpenAI(base_url=gateway.url, api_key="unused") as client,
    ):
        packed = client.embeddings.create(model="smollm2", input=["a cat", "a dog"])
        plain = client.embeddings.create(model="smollm2", input=["a cat", "a dog"], encoding_format="float")
    assert [len(row.embedding) for row in packed.data] == [576, 576]
    assert packed.data[1].embedding == pytest.approx(plain.data[1].embedding, abs=1e-3)


@pytest.mark.parametrize(("name", "kind"), [("llama_server", "llamacpp"), ("ollama", "ollama")])
def test_the_doctor_sees_that_tools_need_weir(request, name, kind):
    command = [*WEIR, "doctor", "--json", "--backend", request.getfixturevalue(name).url]
    (diagnosis,) = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    findings = {finding["check"]: finding for finding in diagnosis["findings"]}
    assert (diagnosis["type"], diagnosis["profile"]) == (kind, "smollm2")
    assert findings["chat"]["verdict"] == findings["JSON schema"]["verdict"] == "works"
    assert findings["forced tool"]["verdict"] == "repaired"
    assert "template" in findings["forced tool"]["cure"].lower()
