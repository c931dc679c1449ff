"""An attempt at embeddings."""

import asyncio
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.backends.deployment import Deployment
from gateway.serving.attempts import Attempts
from gateway.serving.tokens import Estimator
from normalizers.codec import as_object
from normalizers.errors import broken
from normalizers.events import Usage
from normalizers.reply.embeddings import Embeddings, fit_vectors
from normalizers.request.kinds import EmbeddingRequest
from normalizers.request.plan import DeploymentTraits, fit_fields
from normalizers.usage import rough_usage

_BATCHES_AT_ONCE = 8


class Embedded(NamedTuple):
    vectors: list[Any]
    tokens: int
    estimated: bool


@dataclass(slots=True)
class Embedding:
    attempts: Attempts
    request: EmbeddingRequest
    estimator: Estimator

    async def attempt(self, deployment: Deployment, traits: DeploymentTraits) -> Embedded:
        record = self.attempts.record
        sent = fit_fields(self.request.changed(model=deployment.model), traits.needs, record.repairs)
        try:
            parts = await self.attempts.in_time(self._fetch_all(deployment, deployment.adapter.batches(sent)))
        except asyncio.CancelledError:
            record.usage = rough_usage(None, sent, b"")
            raise
        vectors = fit_vectors(sent, [vector for part in parts for vector in part.vectors], record.repairs)
        counts = [part.tokens or 0 for part in parts]
        usage = await self.estimator.settle(Usage(sum(counts), 0) if all(counts) else None, sent, b"", record)
        return Embedded(vectors, usage.prompt if usage else 0, bool(usage and usage.extra))

    async def _fetch_all(self, deployment: Deployment, batches: list[EmbeddingRequest]) -> list[Embeddings]:
        parts: list[Embeddings] = []
        for start in range(0, len(batches), _BATCHES_AT_ONCE):
            tasks = [
                asyncio.create_task(self._fetch(deployment, each)) for each in batches[start : start + _BATCHES_AT_ONCE]
            ]
            try:
                parts += await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
        return parts

    async def _fetch(self, deployment: Deployment, batch: EmbeddingRequest) -> Embeddings:
        limit = self.attempts.config.limits.reply_bytes
        body = await self.attempts.fetch(deployment, batch, limit)
        if len(body) > limit:
            raise broken(f"it is larger than {limit} bytes (`limits.reply_bytes`)", retryable=False)
        if (reply := as_object(body)) is None:
            raise broken("it is cut off or is not valid JSON")
        if reply.get("error"):
            raise deployment.adapter.error(batch, 200, reply)
        return deployment.adapter.embeddings(reply)
