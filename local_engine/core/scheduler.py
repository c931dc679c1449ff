"""Decides what each step computes. There are no tensors here.

Running sequences go first, oldest first, and what is left of the step admits waiting ones in their order. Only the
newest can be partway through a prompt, so a long prompt slows other replies but never stops them. When blocks run out,
the newest gives its own up and waits to be computed again. The oldest always advances, since any one sequence fits.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from local_engine.core.blocks import BlockPool, Copy, Sequence
from local_engine.model.batch import Chunk

S = TypeVar("S", bound=Sequence)


@dataclass
class ScheduledStep(Generic[S]):
    """What the next step copies, computes and samples."""

    room: int  # Tokens that the step can still take.
    copies: list[Copy] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    sampled: list[S] = field(default_factory=list)  # One for each row of logits.


class Scheduler(Generic[S]):
    """The running and the waiting sequences."""

    def __init__(self, pool: BlockPool, max_batch: int, step_tokens: int) -> None:
        self.pool = pool
        self.running: list[S] = []
        self.waiting: deque[S] = deque()
        self.preemptions = 0
        self._max_batch = max_batch
        self._step_tokens = step_tokens

    def add(self, sequence: S, *, first: bool = False) -> None:
        self.waiting.insert(0 if first else len(self.waiting), sequence)

    def remove(self, sequence: S) -> None:
        (self.running if sequence.blocks else self.waiting).remove(sequence)
        self.pool.release(sequence)

    def schedule(self) -> ScheduledStep[S]:
        plan = ScheduledStep[S](self._step_tokens)
        preemptions = self.preemptions
        while len(plan.chunks) < len(self.running) and plan.room:
            sequence = self.running[len(plan.chunks)]
            if self.pool.grow(sequence):
                self._include(sequence, plan)
            else:
                self._preempt_newest()
        # Admitting right after a preemption would only bring on the next.
        while self.waiting and plan.room and len(self.running) < self._max_batch and self.preemptions == preemptions:
            if not self.pool.admit(self.waiting[0], plan.copies):
                break
            sequence = self.waiting.popleft()
            if sequence.reused is None:
                sequence.reused = sequence.computed
            self.running.append(sequence)
            self._include(sequence, plan)
        return plan

    def _include(self, sequence: S, plan: ScheduledStep[S]) -> None:
        start, count = sequence.computed, min(sequence.uncomputed, plan.room)
        self.pool.advance(sequence, count)
        complete = not sequence.uncomputed
        plan.room -= count
        plan.chunks.append(Chunk(sequence.tokens[start : start + count], start, sequence.blocks, int(complete)))
        if complete:
            plan.sampled.append(sequence)

    def _preempt_newest(self) -> None:
        sequence = self.running.pop()
        self.pool.release(sequence)
        self.waiting.appendleft(sequence)
        self.preemptions += 1
