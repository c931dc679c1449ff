import pytest
from aiohttp import web
from google.genai import types as genai

from tests.adapters.hosted.vendors import through
from tests.harness import fail

VERTEX = {"project": "p"}


def vector(text):
    return [float(text), 0.5]


async def embedder(request, body):
    """Answers in the form of the route that was called. The vector of "7" begins with 7."""
    match request.path.rpartition(":")[2].rpartition("/")[2], body:
        case "batchEmbedContents", {"requests": requests} if len(requests) <= 100:
            assert {(each["model"], each["outputDimensionality"]) for each in requests} == {
                ("models/gemini-embedding-001", 2)
            }
            texts = [genai.Content.model_validate(each["content"]).parts[0].text for each in requests]
            reply = {"embeddings": [{"values": vector(text)} for text in texts]}
        case "embedContent", {"content": {"parts": [{"text": text}]}, "embedContentConfig": config}:
            assert genai.EmbedContentConfig.model_validate(config).output_dimensionality == 2
            reply = {"embedding": {"values": vector(text)}, "usageMetadata": {"promptTokenCount": 3}}
        case "predict", {"instances": instances, "parameters": {"outputDimensionality": 2, "autoTruncate": False}}:
            rows = [{"values": vector(each["content"]), "statistics": {"token_count": 3}} for each in instances]
            reply = {"predictions": [{"embeddings": row} for row in rows]}
        case "invoke", {"inputText": text, "dimensions": 2}:
            reply = {"embedding": vector(text), "inputTextTokenCount": 3}
        case "invoke", {"texts": texts, "input_type": "search_document", "output_dimension": 2} if len(texts) <= 96:
            reply = {"embeddings": {"float": list(map(vector, texts))}}
    return web.json_response(reply)


@pytest.mark.parametrize(
    ("kind", "settings", "model", "inputs", "calls", "counted"),
    [
        ("gemini", {}, "gemini-embedding-001", 101, 2, False),
        ("gemini", VERTEX, "gemini-embedding-2", 3, 3, True),
        ("gemini", VERTEX, "text-embedding-005", 3, 1, True),
        ("bedrock", {}, "amazon.titan-embed-text-v2:0", 3, 3, True),
        ("bedrock", {}, "cohere.embed-v4:0", 97, 2, False),
    ],
)
async def test_inputs_go_in_batches_and_come_back_in_order(rig, kind, settings, model, inputs, calls, counted):
    client = await through(rig, kind, embedder, model=model, settings=settings)
    reply = await client.post("/v1/embeddings", input=list(map(str, range(inputs))), dimensions=2)
    assert [row["embedding"] for row in reply.json["data"]] == list(map(vector, range(inputs)))
    assert len(client.backend.requests) == calls
    assert reply.usage["prompt_tokens"] == 3 * inputs if counted else reply.usage["estimated"]


@pytest.mark.parametrize(
    ("kind", "given", "param"), [("anthropic", "1", "model"), ("bedrock", "1", "model"), ("gemini", [1, 2], "input")]
)
async def test_what_cannot_be_embedded_is_refused(rig, kind, given, param):
    client = await through(rig, kind)
    reply = await client.post("/v1/embeddings", input=given)
    assert (reply.status, reply.error["param"], client.backend.requests) == (400, param, [])


async def openai_embedder(request, body):
    return web.json_response({"data": [{"index": at, "embedding": vector(t)} for at, t in enumerate(body["input"])]})


@pytest.mark.parametrize(
    ("kind", "settings", "model", "count", "width", "sizes"),
    [
        ("openai", {}, "text-embedding-3-small", 3000, 4, [952, 2048]),
        ("azure", {}, "embedder", 50, 30_000, [20, 30]),
        ("gemini", VERTEX, "text-embedding-005", 30, 3000, [10, 20]),
    ],
)
async def test_a_batch_is_bounded_by_inputs_and_by_tokens(rig, kind, settings, model, count, width, sizes):
    client = await through(rig, kind, embedder if settings else openai_embedder, model=model, settings=settings)
    reply = await client.post("/v1/embeddings", input=[str(n).ljust(width) for n in range(count)], dimensions=2)
    assert [row["embedding"] for row in reply.json["data"]] == list(map(vector, range(count)))
    assert sorted(len(seen.body.get("input") or seen.body["instances"]) for seen in client.backend.requests) == sizes


@pytest.mark.parametrize(("most", "status"), [(3, 200), (0, 400)])
async def test_a_batch_that_is_refused_for_its_size_is_halved(rig, most, status):
    refusal = fail(400, "Requested 400000 tokens, max 300000 tokens per request")

    async def picky(request, body):
        return await (refusal if len(body["input"]) > most else openai_embedder)(request, body)

    client = await through(rig, "openai", picky, model="text-embedding-3-small")
    reply = await client.post("/v1/embeddings", input=list(map(str, range(9))))
    assert reply.status == status
    if status == 200:
        assert [row["embedding"] for row in reply.json["data"]] == list(map(vector, range(9)))
