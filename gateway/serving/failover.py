"""Attempts, until one succeeds or no other is worth making.

Each starts from the client's own request. Once content has been delivered, there is another only if it can go on from
where the last one stopped.
"""

import asyncio
import random
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple

from adapters.base import BackendRequest
from gateway.backends.deployment import Deployment
from gateway.backends.retry import Decision, RetryState, another_may_answer, decide, delay
from gateway.backends.routing import Route
from gateway.record import PassedOver
from gateway.serving.attempt import UselessCureError
from gateway.serving.attempter import Ask, Attempter
from gateway.serving.context import RequestContext
from gateway.serving.reply import Result
from normalizers.errors import GatewayError
from normalizers.repairs import Repair
from normalizers.request.kinds import Request

_MOST_RESUMES = 8
_RESUMES_ON_ONE = 2
_SILENCES = ("backend_stalled", "backend_timeout")


class Resume(NamedTuple, Generic[Result]):
    """An operation's way to go on with a reply that was cut."""

    fits: Callable[[Deployment], bool]
    """Whether the reply, as it stands, could go on there."""
    ask: Ask[Result]


@dataclass(slots=True)
class _Target:
    """How things stand with one deployment, for one request."""

    deployment: Deployment
    state: RetryState
    error: GatewayError | None = None
    """How the latest attempt failed."""
    sent: BackendRequest | None = None
    """What that attempt sent, for as long as a cure may have to differ from it."""


class Failover:
    """The loop over a route's targets, and over the retries and cures on each."""

    def __init__(self, context: RequestContext, route: Route, request: Request) -> None:
        self.context = context
        self._request, self._record, self._retries = request, context.record, context.snapshot.config.retries
        self._attempter = Attempter(context, route, request)
        self._untried: deque[Deployment] = deque()
        self._known: list[Deployment] = []
        self._fits: Callable[[Deployment], bool] | None = None

    @property
    def route(self) -> Route:
        """After an overflow, it is that of the larger model."""
        return self._attempter.route

    async def run(self, ask: Ask[Result], resume: Resume[Result] | None = None) -> Result:
        self._fits = resume.fits if resume else None
        while True:
            try:
                return await self._try_targets(ask)
            except GatewayError as error:
                if resume and self._committed:
                    return await self._resume(resume.ask, error)
                larger = self.route.on_overflow
                if error.code != "context_length_exceeded" or not larger or self._committed:
                    self._blame_unknown_name(error)
                    raise
            self._attempter.move_to(larger)

    @property
    def _committed(self) -> bool:
        """Content has gone out, so the client would notice a new beginning."""
        return self._record.first_content is not None

    def _may_go_on(self, pause: float = 0) -> bool:
        return not self._committed and pause < self._attempter.time_left

    def _blame_unknown_name(self, error: GatewayError) -> None:
        if error.code == "backend_not_found" and self.route.passes_name:
            error.status, error.code, error.param = 404, "model_not_found", "model"

    async def _try_targets(self, ask: Ask[Result]) -> Result:
        """Retries go to the last target; or, if that is down or cannot honour the request, to the one before."""
        route = self._attempter.route
        untried = self._untried = deque(route.in_order(self._request))
        self._known = route.replicas()
        if len(self._known) > 1:
            self._note_passed_over(first=untried[0])
        spare: _Target | None = None  # The latest that was left for another, and so has retries to spare.
        while untried:
            deployment = untried.popleft()
            is_last = not untried or _only_stalls_remain(untried)
            is_down = is_last and spare is not None and not _is_available(deployment)
            target = _Target(deployment, RetryState(last_target=is_last and not is_down))
            deployment.backend.retry_budget.earn(self._retries.budget)
            try:
                return await self._stay_with(target, ask)
            except GatewayError as error:
                if not self._may_go_on() or not another_may_answer(error):
                    raise
                self._add_newcomers()
                if error.code == "backend_stalled" and self._is_first_stall(deployment):
                    untried.append(deployment)  # If all the others fail, a slow answer is better than none.
                elif not error.beyond_backend and not is_down:
                    spare = None if is_last else target
                if not untried and spare is None:
                    raise
        assert spare is not None
        spare.state.last_target = True
        return await self._stay_with(spare, ask)

    def _note_passed_over(self, first: Deployment) -> None:
        now = time.monotonic()
        for each in self._known:
            if each is not first and (reason := each.backend.why_unavailable(now, each.model)):
                self._record.passed_over.append(PassedOver(each.backend.name, each.backend.address, each.model, reason))

    def _newcomers(self) -> list[Deployment]:
        """Replicas that have been discovered since the request chose its targets."""
        return [each for each in self.route.replicas() if each.backend.address and each not in self._known]

    def _add_newcomers(self) -> None:
        newcomers = self._newcomers()
        self._known += newcomers
        self._untried.extendleft(newcomers)

    def _is_first_stall(self, deployment: Deployment) -> bool:
        errors = [each.error_kind for each in self._record.attempts if each.deployment is deployment]
        return errors.count("backend_stalled") == 1

    async def _stay_with(self, target: _Target, ask: Ask[Result]) -> Result:
        """Asks one target for as long as that is worth it."""
        while True:
            if target.error and not await self._prepare_again(target, target.error):
                raise target.error
            try:
                return await self._attempter.make(target.deployment, target.state, ask, self._has_way_out, target.sent)
            except UselessCureError:
                self._record.attempts.pop()
            except GatewayError as error:
                target.error = error
            target.sent = self._attempter.last_sent

    async def _prepare_again(self, target: _Target, error: GatewayError) -> bool:
        """Waits for a retry or notes a cure. False if it is time to leave this target."""
        state, policy, budget = target.state, self._retries, target.deployment.backend.retry_budget
        state.budget_left = budget.left
        decision = decide(error, state, policy)
        pause = delay(error, state, policy, random.random()) if decision is Decision.RETRY else 0
        if decision is Decision.RETRY and self._newcomers():
            return False
        if decision is Decision.LEAVE or not self._may_go_on(pause):
            return False
        if decision is Decision.RETRY:
            target.sent = None
            state.retries += 1
            budget.spend()
            await asyncio.sleep(pause)
        elif error.cure:
            state.cures |= {error.cure}
        state.previous = error
        return True

    async def _resume(self, ask: Ask[Result], cut: GatewayError) -> Result:
        """Raises `cut` if none goes on. The replica that was cut comes last: its address may be a balancer's."""
        if not cut.retryable:
            raise cut
        failures: Counter[Deployment] = Counter()  # Since the reply last got any further.
        error = cut
        for _ in range(_MOST_RESUMES):
            latest = self._record.attempts[-1]
            if latest.open.waits_for == "next_output":
                failures.clear()
            is_hopeless = error.code in _SILENCES or error.beyond_backend
            failures[latest.deployment] += _RESUMES_ON_ONE if is_hopeless else 1
            successors = [each for each in self._successors() if failures[each] < _RESUMES_ON_ONE]
            if not successors or self._attempter.time_left <= 0 or not self._record.repairs.fire(Repair.RESUME):
                break
            deployment = min(successors, key=lambda each: (not _is_available(each), failures[each]))
            if failures[deployment]:
                await asyncio.sleep(self._retries.delay)
            try:
                state = RetryState(last_target=len(successors) == 1)
                return await self._attempter.make(deployment, state, ask, self._has_way_out)
            except GatewayError as failure:
                error = failure
        raise cut

    def _successors(self) -> list[Deployment]:
        """Where the reply could go on, best first. Replicas may have come and gone since it began."""
        return list(filter(self._fits, self.route.in_order(self._request))) if self._fits else []

    def _has_way_out(self) -> bool:
        """Whether the current attempt may be given up for a target that is in good health."""
        if not self._committed:
            return any(map(_is_available, [*self._untried, *self._newcomers()]))
        current = self._record.attempts[-1].deployment
        may_resume = self._record.repairs.mode(Repair.RESUME) == "on"
        return may_resume and any(_is_available(each) for each in self._successors() if each is not current)


def _only_stalls_remain(untried: deque[Deployment]) -> bool:
    """Then a retry elsewhere is worth more than the wait."""
    return any(each.backend.stalled for each in untried) and not any(map(_is_available, untried))


def _is_available(deployment: Deployment) -> bool:
    return deployment.backend.available(time.monotonic(), deployment.model)
