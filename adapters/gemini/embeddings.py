"""Embeddings. The Gemini API has one route for them, and Vertex has two, by model."""

from adapters.gemini.request import SERVER
from adapters.lookup import count_at, dig, list_at
from adapters.parameters import FOREIGN_EMBEDDINGS, Parameters, Sent, merged
from adapters.translation.adapter import only_texts
from normalizers.codec import Json
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.batches import BatchLimits
from normalizers.request.kinds import EmbeddingRequest

PARAMETERS = Parameters(
    SERVER, {**FOREIGN_EMBEDDINGS, "dimensions": Sent("outputDimensionality"), "task_type": Sent("taskType")}
)


def batch_limits(model: str, vertex: bool) -> BatchLimits:
    if not vertex:
        return BatchLimits(inputs=100)
    return BatchLimits(inputs=1) if "gemini" in model else BatchLimits(inputs=250, tokens=20_000)


def encode(request: EmbeddingRequest, model: str, vertex: bool, repairs: Repairs) -> tuple[str, Json]:
    """The method, and its body."""
    texts, options = only_texts(SERVER, "input", request.inputs), PARAMETERS.fit(request.body, repairs)
    contents = [{"content": {"parts": [{"text": text}]}} for text in texts]
    if not vertex:
        return "batchEmbedContents", {"requests": [{"model": model} | content | options for content in contents]}
    if "gemini" in model:
        return "embedContent", contents[0] | {"embedContentConfig": options}
    task = {"task_type": options.pop("taskType")} if "taskType" in options else {}
    instances = [{"content": text} | task for text in texts]
    return "predict", {"instances": instances, "parameters": merged({"autoTruncate": False}, options)}


def decode(reply: Json) -> Embeddings:
    rows = list_at(reply, "embeddings") or [dig(row, "embeddings") for row in list_at(reply, "predictions")]
    rows = rows or [reply.get("embedding")]
    counted = sum(count_at(row, "statistics", "token_count") for row in rows)
    tokens = counted or count_at(reply, "usageMetadata", "promptTokenCount")
    return Embeddings([dig(row, "values") for row in rows], tokens or None)
