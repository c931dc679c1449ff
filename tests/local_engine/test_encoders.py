"""Embeddings and reranking through the engine's server, against sentence-transformers."""

import asyncio
import base64
import json
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import sentence_transformers
import torch
import transformers
from sentence_transformers.sentence_transformer import modules

from local_engine.errors import SetupError
from local_engine.model.files import locate
from local_engine.options import Options
from local_engine.startup import load
from tests.local_engine.architectures import GROUPED, SMALL
from tests.local_engine.clients import client_of, post, stats_reach
from tests.local_engine.models import change_config, change_weights

pytestmark = [pytest.mark.real, pytest.mark.slow]

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin is well known for its museums.",
    "Berlin has 3,520,031 registered inhabitants.",
    "  Où est São Paulo? 🙂 [SEP] 東京\n",
    "",
    " ".join(f"river {number}" for number in range(90)),  # Between the 128 of tokenizer.json and the model's 256.
    " ".join(f"weir {number}" for number in range(400)),  # Too long for either model.
]


def loaded(model, **options):
    return load(Options(str(model), device="cpu", threads=1, **options))


def folder_of(name):
    try:
        return locate(name)
    except SetupError as error:
        pytest.skip(f"needs {name}; get it with `hf download {name}`. {error}")


@pytest.fixture(scope="module")
def embedder():
    return loaded(folder_of(EMBEDDER))


@pytest.fixture(scope="module")
def reranker():
    return loaded(folder_of(RERANKER))


async def embed(model, texts, **fields):
    async with client_of(model) as client:
        reply = await post(client, EMBED, {"input": texts, **fields})
    return [row["embedding"] for row in reply["data"]]


async def scores(model):
    async with client_of(model) as client:
        results = (await post(client, RERANK, {"query": QUERY, "documents": TEXTS}))["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]


async def test_embeddings_match_sentence_transformers(embedder):
    expected = sentence_transformers.SentenceTransformer(EMBEDDER, device="cpu").encode(TEXTS)
    np.testing.assert_allclose(await embed(embedder, TEXTS), expected, atol=2e-6)


async def test_scores_match_sentence_transformers(reranker):
    expected = sentence_transformers.CrossEncoder(RERANKER, device="cpu").predict([(QUERY, text) for text in TEXTS])
    np.testing.assert_allclose(await scores(reranker), expected, atol=2e-5)


def tiny_backbone(folder, kind, auto_class=transformers.AutoModel, **changes):
    torch.manual_seed(0)
    settings = SMALL | {"vocab_size": 30522, "initializer_range": 0.2} | changes
    auto_class.from_config(transformers.AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(folder_of(EMBEDDER)).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("kind", "changes", "pooling"),
    [
        ("bert", {}, ("cls", "max")),
        ("roberta", {}, "mean_sqrt_len_tokens"),
        ("modernbert", {"cls_token_id": 101, "sep_token_id": 102}, "weightedmean"),
        ("qwen3", GROUPED, "lasttoken"),
    ],
)
async def test_other_poolings_a_dense_layer_and_a_prompt_as_they_are_saved_today(tmp_path, kind, changes, pooling):
    backbone = modules.Transformer(tiny_backbone(tmp_path / "base", kind, **changes), max_seq_length=100)
    pool = modules.Pooling(64, pooling)
    steps = [backbone, pool, modules.Dense(pool.pooling_output_dimension, 24), modules.Normalize()]
    reference = sentence_transformers.SentenceTransformer(
        modules=steps, prompts={"query": "query: "}, default_prompt_name="query", device="cpu"
    )
    reference.save(str(tmp_path / "model"), create_model_card=False)
    np.testing.assert_allclose(await embed(loaded(tmp_path / "model"), TEXTS), reference.encode(TEXTS), atol=2e-5)


async def test_a_decoder_with_one_label_is_a_reranker_with_a_sigmoid(tmp_path):
    classifier = transformers.AutoModelForSequenceClassification
    folder = tiny_backbone(tmp_path, "qwen3", classifier, num_labels=1, tie_word_embeddings=True, **GROUPED)
    expected = sentence_transformers.CrossEncoder(folder, device="cpu").predict([(QUERY, text) for text in TEXTS])
    np.testing.assert_allclose(await scores(loaded(folder)), expected, atol=2e-5)


async def test_base64_and_fewer_dimensions(embedder):
    (whole,), (packed,) = (
        await embed(embedder, QUERY),
        await embed(embedder, QUERY, encoding_format="base64", dimensions=9),
    )
    expected = np.array(whole[:9]) / np.linalg.norm(whole[:9])
    np.testing.assert_allclose(np.frombuffer(base64.b64decode(packed), "<f4"), expected, atol=1e-6)


async def test_the_best_documents_come_first_with_their_text(reranker):
    async with client_of(reranker) as client:
        reply = await post(client, RERANK, {"query": QUERY, "documents": [TEXTS[0], {"text": TEXTS[1]}], "top_n": 1})
    assert [(result["index"], result["document"]) for result in reply["results"]] == [(1, {"text": TEXTS[1]})]
    assert reply["usage"]["total_tokens"] == 39


@pytest.mark.parametrize(
    ("path", "body", "param", "words"),
    [
        (EMBED, {"input": []}, "input", "from 1 to 2048"),
        (EMBED, {"input": ["a", None]}, "input", "strings"),
        (EMBED, {"input": [[9906, 1917]]}, "input", "not token ids"),
        (EMBED, {"input": "\ud83d"}, None, "surrogate"),
        (EMBED, {"input": "a", "dimensions": 385}, "dimensions", "to 384"),
        (EMBED, {"input": "a", "encoding_format": "int8"}, "encoding_format", "float or base64"),
        (EMBED, {"input": TEXTS, "truncate": False}, "input", "256 tokens and input[5] has"),
        (EMBED, {"input": "a", "truncate_prompt_tokens": 1}, "truncate_prompt_tokens", "at least 8"),
        (RERANK, {"documents": ["a"]}, "query", "not empty"),
        (RERANK, {"query": "a", "documents": [{"title": "a"}]}, "documents", "strings"),
    ],
)
async def test_bad_requests_name_their_cause(embedder, reranker, path, body, param, words):
    async with client_of(embedder if path == EMBED else reranker) as client:
        error = (await post(client, path, body, 400))["error"]
    assert error["param"] == param
    assert words in error["message"]


async def test_each_kind_of_model_says_which_route_it_answers(tiny, embedder, reranker):
    for model, path, words in [
        (tiny, EMBED, "a language model, so it answers /v1/chat/completions"),
        (embedder, RERANK, "an embedding model, so it answers /v1/embeddings"),
        (reranker, "/v1/chat/completions", "a reranker, so it answers /v1/rerank"),
    ]:
        async with client_of(model) as client:
            assert words in (await post(client, path, {}, 400))["error"]["message"]


async def test_requests_share_batches_a_query_overtakes_an_upload_and_hanging_up_drops_the_rest(embedder):
    batches, gate = [], threading.Semaphore(0)

    def forward(inputs):
        batches.append(inputs["attention_mask"].sum(1).tolist())
        assert gate.acquire(timeout=60)
        return embedder.forward(inputs)

    async with client_of(replace(embedder, forward=forward, batch_tokens=12), max_queue=1) as client:
        upload = asyncio.create_task(post(client, EMBED, {"input": ["a b"] * 300}))
        await stats_reach(client, running=1)
        query = asyncio.create_task(post(client, EMBED, {"input": "a"}))
        await stats_reach(client, waiting=1)
        assert (await post(client, EMBED, {"input": "a"}, 429))["error"]["code"] == "queue_full"
        gate.release(2)
        await query
        upload.cancel()
        await stats_reach(client, running=1, waiting=0)
        await asyncio.wait([upload])
        gate.release(100)
        await stats_reach(client, running=0, waiting=0)
    assert batches[:2] == [[4, 4, 4], [4, 3, 4]]
    assert len(batches) < 100


def add_module(folder, kind):
    listed = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([*listed, {"path": "3_More", "type": kind}]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda folder: add_module(folder, "sentence_transformers.models.LayerNorm"), "module LayerNorm"),
        (lambda folder: add_module(folder, "custom.Normalize"), "module custom.Normalize"),
        (lambda folder: (folder / "modules.json").write_text("{"), "modules.json is cut off"),
        (lambda folder: (folder / "modules.json").unlink(), "is a BertModel: choose"),
        (lambda folder: (folder / "1_Pooling/config.json").write_text('{"pooling_mode": "median"}'), "by median"),
        (lambda folder: change_config(folder, num_hidden_layers=5), "encoder.layer.5"),
        (lambda folder: change_config(folder, position_embedding_type="relative_key"), "position_embedding_type"),
        (lambda folder: change_weights(folder, {"embeddings.LayerNorm.bias": None}), "no embeddings.LayerNorm.bias"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(tmp_path, change, words):
    folder = shutil.copytree(folder_of(EMBEDDER), tmp_path / "model")
    change(folder)
    with pytest.raises(SetupError, match=words):
        loaded(folder)
