"""Embeddings, in as many batches as the backend needs."""

import asyncio
from typing import Any, NamedTuple

from msgspec import Raw

from gateway.backends.routing import Route
from gateway.serving.attempt import Attempt
from gateway.serving.cache_format import cache_key
from gateway.serving.context import RequestContext
from gateway.serving.failover import Failover
from gateway.serving.operations.base import Operation
from gateway.serving.reply import Deliver
from normalizers.codec import Json, Spare, dumps, is_list, loads, loads_sparing, parsed, raw_items
from normalizers.errors import broken
from normalizers.events import Usage
from normalizers.reply.embeddings import fit_vectors
from normalizers.request.kinds import EmbeddingRequest
from normalizers.request.plan import fit_fields
from normalizers.usage import rough_usage

_BATCHES_AT_ONCE = 8
_LARGE = 1 << 18


class Embedded(NamedTuple):
    """A request's vectors. The cache stores the first three fields, in this order."""

    vectors: list[Any]
    tokens: int
    estimated: bool
    extra: Json = {}  # noqa: RUF012 - it is never changed.
    """What else a backend that speaks OpenAI's protocol put at the top of its reply."""


class Embed(Operation[Embedded]):
    """A request for embeddings."""

    request: EmbeddingRequest

    def cache_key(self, context: RequestContext, route: Route) -> str | None:
        return cache_key(context, route, self.request)

    def pack(self, result: Embedded) -> bytes:
        return dumps([result.vectors, result.tokens, result.estimated])

    def unpack(self, data: bytes) -> Embedded:
        return Embedded(*loads(data))

    async def run(self, failover: Failover, deliver: Deliver | None) -> Embedded:
        return await failover.run(self._attempt)

    async def _attempt(self, attempt: Attempt) -> Embedded:
        record, estimator = attempt.context.record, attempt.context.snapshot.estimator
        request = self.for_target(self.request, attempt).changed(model=attempt.deployment.model)
        sent = fit_fields(request, attempt.traits.needs, attempt.repairs)
        try:
            replies = await attempt.in_time(_fetch_all(attempt, attempt.adapter.batches(sent)))
        except asyncio.CancelledError:
            record.usage = rough_usage(None, sent, b"")
            raise
        parts = [attempt.adapter.embeddings(reply) for reply in replies]
        given = [vector for part in parts for vector in part.vectors]
        vectors = await attempt.context.memory.work(fit_vectors, sent, given, attempt.repairs)
        counts = [part.tokens or 0 for part in parts]
        counted = Usage(sum(counts), 0) if all(counts) else None
        usage = await estimator.settle(counted, sent, b"", record)
        if usage is None:
            return Embedded(vectors, 0, False, _extra(replies[0]))
        return Embedded(vectors, usage.prompt, bool(usage.extra), _extra(replies[0]))


def _extra(reply: Json) -> Json:
    if "data" not in reply:
        return {}
    return {name: value for name, value in reply.items() if name not in ("object", "model", "data", "usage", "error")}


async def _fetch_all(attempt: Attempt, batches: list[EmbeddingRequest]) -> list[Json]:
    replies: list[Json] = []
    for start in range(0, len(batches), _BATCHES_AT_ONCE):
        tasks = [asyncio.create_task(_fetch(attempt, batch)) for batch in batches[start : start + _BATCHES_AT_ONCE]]
        try:
            replies += await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
    return replies


async def _fetch(attempt: Attempt, batch: EmbeddingRequest) -> Json:
    limit = attempt.context.snapshot.config.limits.reply_bytes
    body = await attempt.fetch(batch, limit)
    if len(body) > limit:
        raise broken(f"it is larger than {limit} bytes (`limits.reply_bytes`)", retryable=False)
    reply = await attempt.context.memory.work(_parse, body)
    if not isinstance(reply, dict):
        raise broken("it is cut off or is not valid JSON")
    if reply.get("error"):
        raise attempt.adapter.error(batch, 200, reply)
    return reply


def _parse(body: bytes) -> Any:
    """The vectors of a large reply only pass through, so they stay JSON."""
    spare: Spare = {"data": {"embedding": lambda vector: vector}, "embeddings": _rows}
    try:
        return loads_sparing(body, spare) if len(body) > _LARGE else loads(body)
    except ValueError:
        return None


def _rows(raw: Raw) -> Any:
    """A row that is a list is a vector. Any other is for its adapter to read."""
    rows = raw_items(raw)
    if not isinstance(rows, list):
        return rows
    return [row if is_list(row) else parsed(row) for row in rows]
