"""Embeddings. Converse has none, so each maker's model is invoked in its own form."""

from adapters.bedrock.request import SERVER
from adapters.lookup import count_at, list_at
from adapters.parameters import FOREIGN_EMBEDDINGS, SENT, Parameters, Sent
from adapters.translation.adapter import only_texts
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.batches import BatchLimits
from normalizers.request.kinds import EmbeddingRequest

TITAN = Parameters("Titan", {**FOREIGN_EMBEDDINGS, "dimensions": SENT})
COHERE = Parameters("Cohere", {**FOREIGN_EMBEDDINGS, "dimensions": Sent("output_dimension"), "input_type": SENT})


def batch_limits(model: str) -> BatchLimits:
    return BatchLimits(inputs=96 if "cohere.embed" in model else 1)


def encode(request: EmbeddingRequest, repairs: Repairs) -> Json:
    texts = only_texts(SERVER, "input", request.inputs)
    if "cohere.embed" in request.model:
        return {"texts": texts, "input_type": "search_document", "truncate": "NONE"} | COHERE.fit(request.body, repairs)
    if "amazon.titan-embed" in request.model:
        return {"inputText": texts[0]} | TITAN.fit(request.body, repairs)
    message = "On Bedrock, weir gets embeddings only from `amazon.titan-embed-*` and `cohere.embed-*`."
    raise invalid("model", message, "unsupported_value")


def decode(reply: Json) -> Embeddings:
    vectors = list_at(reply, "embeddings") or list_at(reply, "embeddings", "float") or [reply.get("embedding")]
    return Embeddings(vectors, count_at(reply, "inputTextTokenCount") or None)
