"""Gathers the inputs of all waiting requests into batches, and runs one batch at a time beside the event loop.

Requests take turns to add an input, so a query does not wait for the whole of a large upload. Each request's inputs go
in order of length, so that little of a batch is padding.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import NoReturn

from local_engine.encoders.encoder import Encoder, Tokens, Vector
from local_engine.errors import RequestError


@dataclass(eq=False)
class _Job:
    """One request's inputs and results."""

    inputs: list[Tokens]
    remaining: list[int]  # Indexes of the inputs that are in no batch yet, the shortest last.
    results: dict[int, Vector]
    done: asyncio.Event


class Batcher:
    """The queue in front of an encoder."""

    def __init__(self, encoder: Encoder, capacity: int) -> None:
        self.running = 0  # Requests with an input in the batch that is being computed.
        self._encoder = encoder
        self._capacity = capacity  # Requests, running or waiting.
        self._jobs: set[_Job] = set()
        self._turns: deque[_Job] = deque()
        self._has_work = asyncio.Event()

    @property
    def waiting(self) -> int:
        return max(len(self._jobs) - self.running, 0)

    async def encode(self, inputs: list[Tokens]) -> list[Vector]:
        """Cancelling it drops the inputs that are still waiting."""
        if len(self._jobs) >= self._capacity:
            raise RequestError("The engine's queue is full: try again shortly.", status=429, code="queue_full")
        longest_first = sorted(range(len(inputs)), key=lambda index: -len(inputs[index].ids))
        job = _Job(inputs, longest_first, {}, asyncio.Event())
        self._jobs.add(job)
        self._turns.append(job)
        self._has_work.set()
        try:
            await job.done.wait()
        finally:
            self._jobs.remove(job)
            if job.remaining:
                self._turns.remove(job)
        return [job.results[index] for index in range(len(inputs))]

    async def run(self) -> NoReturn:
        """It raises if the model crashes."""
        while True:
            await self._has_work.wait()
            batch = self._next_batch()
            if not batch:
                self._has_work.clear()
                continue
            self.running = len({job for job, _ in batch})
            rows = await asyncio.to_thread(self._encoder.encode, [job.inputs[index] for job, index in batch])
            self.running = 0
            for (job, index), row in zip(batch, rows, strict=True):
                job.results[index] = row
                if len(job.results) == len(job.inputs):
                    job.done.set()

    def _next_batch(self) -> list[tuple[_Job, int]]:
        batch: list[tuple[_Job, int]] = []
        width = 0
        while self._turns:
            job = self._turns[0]
            width = max(width, len(job.inputs[job.remaining[-1]].ids))
            if batch and width * (len(batch) + 1) > self._encoder.batch_tokens:
                break
            batch.append((job, job.remaining.pop()))
            self._turns.popleft()
            if job.remaining:
                self._turns.append(job)
        return batch
