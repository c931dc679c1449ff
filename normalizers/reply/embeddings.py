"""Embeddings, in the order, size and format that the client asked for."""

import base64
import math
import struct
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from normalizers.codec import dumps, parsed
from normalizers.errors import broken, invalid
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import EmbeddingRequest


@dataclass
class Embeddings:
    """What a backend answered to one batch of inputs."""

    vectors: list[Any]
    """For each input, a list of numbers or little-endian float32 in base64. In a large reply it is `Raw` JSON."""
    tokens: int | None


def fit_vectors(request: EmbeddingRequest, vectors: list[Any], repairs: Repairs) -> list[Any]:
    if len(vectors) != len(request.inputs):
        raise broken(f"it has {len(vectors)} embeddings for {len(request.inputs)} inputs")
    wants_base64 = request.body.get("encoding_format") == "base64"
    dimensions = request.body.get("dimensions")
    fitted = []
    for given in vectors:
        vector = parsed(given)
        numbers = _numbers(vector)
        if dimensions and len(numbers) != dimensions:
            message = f"The backend cannot give `dimensions` of {dimensions}: its embeddings have {len(numbers)}."
            raise invalid("dimensions", message, "unsupported_value")
        if isinstance(vector, str) == wants_base64 or not repairs.fire(Repair.EMBEDDING_FORMAT):
            fitted.append(given)
        elif wants_base64:
            fitted.append(base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode())
        else:
            fitted.append(Raw(dumps(numbers)) if isinstance(given, Raw) else numbers)
    return fitted


def _numbers(vector: Any) -> list[float]:
    try:
        if isinstance(vector, str):
            packed = base64.b64decode(vector, validate=True)
            vector = list(struct.unpack(f"<{len(packed) // 4}f", packed))
        if isinstance(vector, list) and vector and math.hypot(*vector) < 1e38:
            return vector
    except (TypeError, ValueError, OverflowError, struct.error):
        pass
    raise broken("an embedding is not a list of finite numbers")
