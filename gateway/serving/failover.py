"""Attempts, until one succeeds or no other is worth making.

Each starts from the client's own request. Once content has been delivered, there is no other.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from adapters.base import BackendRequest
from gateway.backends.deployment import Deployment
from gateway.backends.retry import Decision, RetryState, another_may_answer, decide, delay
from gateway.backends.routing import Route
from gateway.record import AttemptRecord
from gateway.serving.attempt import Attempt, UselessCureError
from gateway.serving.context import RequestContext
from normalizers.errors import GatewayError
from normalizers.request.kinds import Request

Result = TypeVar("Result")
Ask = Callable[[Attempt], Awaitable[Result]]
"""An operation's way to make one attempt."""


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
        self.context, self.route = context, route
        self._request, self._record, self._config = request, context.record, context.snapshot.config
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + (route.settings.timeouts.total or self._config.timeouts.total)
        self._priority = context.caller.key.priority if context.caller.key else 0
        self._admitted = context.record.repairs  # Each attempt starts from a copy.

    async def run(self, ask: Ask[Result]) -> Result:
        while True:
            try:
                return await self._try_targets(ask)
            except GatewayError as error:
                larger = self.route.on_overflow
                if error.code != "context_length_exceeded" or not larger or self._committed:
                    self._blame_unknown_name(error)
                    raise
            self.route = larger
            self._admitted.modes = larger.modes

    @property
    def _committed(self) -> bool:
        """Content has gone out, so the client would notice another attempt."""
        return self._record.first_content is not None

    def _may_go_on(self, pause: float = 0) -> bool:
        return not self._committed and self._now() + pause < self._deadline

    def _blame_unknown_name(self, error: GatewayError) -> None:
        if error.code == "backend_not_found" and self.route.passes_name:
            error.status, error.code, error.param = 404, "model_not_found", "model"

    async def _try_targets(self, ask: Ask[Result]) -> Result:
        """Retries go to the last target; or, if that is down or cannot honour the request, to the one before."""
        deployments = self.route.in_order(self._request)
        passed_over: _Target | None = None  # The latest that was left for another, and so has retries to spare.
        for deployment in deployments:
            is_last = deployment is deployments[-1]
            is_down = is_last and passed_over is not None and not deployment.backend.available(time.monotonic())
            target = _Target(deployment, RetryState(last_target=is_last and not is_down))
            deployment.backend.retry_budget.earn(self._config.retries.budget)
            try:
                return await self._stay_with(target, ask)
            except GatewayError as error:
                if not self._may_go_on() or not another_may_answer(error):
                    raise
                if not error.beyond_backend and not is_down:
                    passed_over = None if is_last else target
                if is_last and passed_over is None:
                    raise
        assert passed_over is not None
        passed_over.state.last_target = True
        return await self._stay_with(passed_over, ask)

    async def _stay_with(self, target: _Target, ask: Ask[Result]) -> Result:
        """Asks one target for as long as that is worth it."""
        while True:
            if target.error and not await self._prepare_again(target, target.error):
                raise target.error
            try:
                return await self._attempt(target, ask)
            except UselessCureError:
                self._record.attempts.pop()
            except GatewayError as error:
                target.error = error

    async def _prepare_again(self, target: _Target, error: GatewayError) -> bool:
        """Waits for a retry or notes a cure. False if it is time to leave this target."""
        state, policy, budget = target.state, self._config.retries, target.deployment.backend.retry_budget
        state.budget_left = budget.left
        decision = decide(error, state, policy)
        pause = delay(error, state, policy, random.random()) if decision is Decision.RETRY else 0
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

    def _new_attempt(self, record: AttemptRecord, refused: BackendRequest | None) -> Attempt:
        """A target's timeouts come before its model's, those before its backend's, and those before the config's."""
        deployment, timeouts, deadline = record.deployment, self._config.timeouts, self._deadline
        own: dict[str, float] = {}
        for section in (deployment.backend.settings, self.route.settings, deployment.target):
            if section.timeouts.model_fields_set:
                own |= section.timeouts.model_dump(exclude_none=True)
        if own:
            timeouts = timeouts.model_copy(update=own)
        if "total" in own and (deployment.target.timeouts.total or not self.route.settings.timeouts.total):
            deadline = self._now() + timeouts.total  # A model's is for all attempts, and the others for each.
        return Attempt(self.context, record, timeouts, deadline, refused, bounds_whole_reply="first_event" in own)

    async def _attempt(self, target: _Target, ask: Ask[Result]) -> Result:
        deployment, state, backend = target.deployment, target.state, target.deployment.backend
        self._record.repairs = self._admitted.copy()
        record = AttemptRecord(deployment, self._record.repairs, time.monotonic())
        self._record.attempts.append(record)
        attempt = self._new_attempt(record, refused=target.sent)
        try:
            backend.breaker.began(record.began)
            await backend.queue.enter(self._priority)
            try:
                if not backend.adapter.up:
                    await attempt.in_time(backend.adapter.wait_until_up(patient=state.last_target))
                record.traits = await deployment.traits(self._request, state.cures)
                result = await ask(attempt)
            finally:
                backend.queue.leave()
        except GatewayError as error:
            record.error = error
            deployment.failed(error)
            raise
        finally:
            record.ended = time.monotonic()
            target.sent = attempt.sent
        record.succeeded = True
        deployment.succeeded(state.cures)
        return result
