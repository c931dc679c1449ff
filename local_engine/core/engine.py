"""The step: schedule, run, sample. It is synchronous, and one thread drives it."""

from typing import NamedTuple

import torch

from local_engine.core.blocks import BlockPool, Copy
from local_engine.core.choice import Choice, Delta, SampledToken
from local_engine.core.groups import SequenceGroup
from local_engine.core.sampler import sample
from local_engine.core.scheduler import Scheduler
from local_engine.errors import RequestError
from local_engine.routes.route import SPARE_BLOCK, Route


class StepOutput(NamedTuple):
    """What one step did for one prompt."""

    group: SequenceGroup
    deltas: list[tuple[int, Delta]]
    done: bool
    error: RequestError | None = None


class Engine:
    """A route, and the scheduler that feeds it."""

    def __init__(self, route: Route, max_batch: int) -> None:
        self.route = route
        blocks = [block for block in range(route.cache.shape[2]) if block != SPARE_BLOCK]
        pool = BlockPool(blocks, route.release)
        self.scheduler = Scheduler[Choice](pool, max_batch, route.step_tokens)
        self._groups: dict[Choice, SequenceGroup] = {}  # For exactly the choices in the scheduler.

    @property
    def busy(self) -> bool:
        return bool(self._groups)

    def add(self, group: SequenceGroup) -> None:
        """The prompt and its longest reply must fit in the cache."""
        for choice in group.live:
            self._groups[choice] = group
            self.scheduler.add(choice)

    def abort(self, group: SequenceGroup) -> None:
        for choice in group.live:
            self._drop(choice)

    def step(self) -> list[StepOutput]:
        plan = self.scheduler.schedule()
        if not plan.chunks:
            return []
        self._copy_blocks(plan.copies)
        logits = self.route.run(plan.chunks)
        draws = sample(logits, plan.sampled) if plan.sampled else []
        updates = []
        for choice, draw in zip(plan.sampled, draws, strict=True):
            if choice in self._groups:  # Unless a sibling has just failed.
                updates.append(self._advance(choice, draw))
        return [update for update in updates if update.deltas or update.done]

    def _advance(self, choice: Choice, draw: SampledToken) -> StepOutput:
        group = self._groups[choice]
        try:
            progress = group.advance(choice, draw)
        except RequestError as error:
            self._drop(choice)
            self.abort(group)
            return StepOutput(group, [], True, error)
        if progress.ended:
            self._drop(choice)
        for child in progress.started:
            self._groups[child] = group
            self.scheduler.add(child, first=True)
        return StepOutput(group, progress.deltas, not group.live)

    def _drop(self, choice: Choice) -> None:
        if self._groups.pop(choice, None):
            self.scheduler.remove(choice)

    def _copy_blocks(self, copies: list[Copy]) -> None:
        if copies:
            cache = self.route.cache
            sources, targets = torch.tensor(copies).to(cache.device, non_blocking=True).unbind(1)
            # One block can be both a source and a target, so all are read before any is written.
            cache.index_copy_(2, targets, cache.index_select(2, sources))
