"""Embeddings, in the order, size and format that the client asked for."""

import base64
import math
import struct
from dataclasses import dataclass
from typing import Any

from normalizers.errors import broken, invalid
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import EmbeddingRequest


@dataclass
class Embeddings:
    vectors: list[Any]
    """For each input, a list of numbers or little-endian float32 in base64."""
    tokens: int | None


def fit_vectors(request: EmbeddingRequest, vectors: list[Any], repairs: Repairs) -> list[Any]:
    if len(vectors) != len(request.inputs):
        raise broken(f"it has {len(vectors)} embeddings for {len(request.inputs)} inputs")
    wanted = str if request.body.get("encoding_format") == "base64" else list
    fitted = []
    for vector in vectors:
        numbers = _numbers(vector)
        if len(numbers) != (dimensions := request.body.get("dimensions") or len(numbers)):
            message = f"The backend cannot give `dimensions` of {dimensions}: its embeddings have {len(numbers)}."
            raise invalid("dimensions", message, "unsupported_value")
        if not isinstance(vector, wanted) and repairs.fire(Repair.EMBEDDING_FORMAT):
            vector = (
                numbers if wanted is list else base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()
            )
        fitted.append(vector)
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
