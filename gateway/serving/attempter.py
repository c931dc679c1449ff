"""The making of one attempt: its record, its terms, its place in the backend's queue, and its effect on health."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from adapters.base import BackendRequest
from gateway.backends.deployment import Deployment
from gateway.backends.retry import RetryState
from gateway.backends.routing import Route
from gateway.backends.stalls import OpenRequest
from gateway.record import AttemptRecord
from gateway.serving.attempt import Attempt
from gateway.serving.context import RequestContext
from gateway.serving.reply import Result
from normalizers.errors import GatewayError
from normalizers.request.kinds import Request

Ask = Callable[[Attempt], Awaitable[Result]]
"""An operation's way to use an attempt."""


class Attempter:
    """Makes one request's attempts. Which to make is for `Failover` to say."""

    def __init__(self, context: RequestContext, route: Route, request: Request) -> None:
        self.route = route
        self.last_sent: BackendRequest | None = None
        self._context, self._request, self._record = context, request, context.record
        self._admitted = context.record.repairs  # Each attempt starts from a copy.
        self._timeouts = context.snapshot.config.timeouts
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + (route.settings.timeouts.total or self._timeouts.total)

    @property
    def time_left(self) -> float:
        return self._deadline - self._now()

    def move_to(self, route: Route) -> None:
        """Later attempts are for another model."""
        self.route = route
        self._admitted.modes = route.modes

    async def make(
        self,
        deployment: Deployment,
        state: RetryState,
        ask: Ask[Result],
        has_way_out: Callable[[], bool],
        refused: BackendRequest | None = None,
    ) -> Result:
        """`has_way_out` says whether it may be given up if it stalls. `refused` is what a cure must differ from."""
        backend, key = deployment.backend, self._context.caller.key
        opened = OpenRequest(backend.stall_watch, self._request, deployment.model, has_way_out)
        record = AttemptRecord(deployment, self._admitted.copy(), opened.began, opened)
        if self._record.first_content is None:  # What is done to a continuation is no repair of the client's request.
            self._record.repairs = record.repairs
        self._record.attempts.append(record)
        attempt = self._new_attempt(record, refused)
        try:
            backend.began(deployment.model, record.began)
            with opened:
                await backend.queue.enter(key.priority if key else 0)
                try:
                    await self._get_ready(attempt, state)
                    result = await ask(attempt)
                finally:
                    backend.queue.leave()
        except GatewayError as error:
            self._failed(record, error)
            raise
        finally:
            record.ended = time.monotonic()
            self.last_sent = attempt.sent
        self._succeeded(record, state)
        return result

    def _new_attempt(self, record: AttemptRecord, refused: BackendRequest | None) -> Attempt:
        """A target's settings come before its model's, those before its backend's, and those before the config's."""
        deployment, model = record.deployment, self.route.settings
        target = deployment.target
        presets = model.presets.refined_by(target.presets) if target.presets else model.presets

        own: dict[str, float] = {}
        for section in (deployment.backend.settings, model, target):
            if section.timeouts.model_fields_set:
                own |= section.timeouts.model_dump(exclude_none=True)
        timeouts = self._timeouts.model_copy(update=own) if own else self._timeouts
        deadline = self._deadline
        if "total" in own and (target.timeouts.total or not model.timeouts.total):
            deadline = self._now() + timeouts.total  # A model's is for all attempts, and the others for each.

        return Attempt(self._context, record, presets, timeouts, deadline, refused, "first_event" in own)

    async def _get_ready(self, attempt: Attempt, state: RetryState) -> None:
        record, deployment = attempt.record, attempt.deployment
        record.open.waits_for = "engine"
        if not deployment.backend.adapter.up:
            await attempt.in_time(deployment.backend.adapter.wait_until_up(patient=state.last_target))
        record.traits = await deployment.traits(self._request, state.cures)
        attempt.adapter = deployment.adapter  # Only now is it known, if the server's type had to be found out.
        record.open.sent(attempt.adapter)

    def _failed(self, record: AttemptRecord, error: GatewayError) -> None:
        record.error, deployment = error, record.deployment
        if error.code == "backend_stalled" and self._record.first_content is None:
            self._record.usage = None  # It was not the client that left.
        if error.target_only:
            deployment.backend.model_breakers.failed(deployment.model, time.monotonic())
        deployment.failed(error)

    def _succeeded(self, record: AttemptRecord, state: RetryState) -> None:
        record.succeeded, deployment, usage = True, record.deployment, self._record.usage
        deployment.backend.model_breakers.succeeded(deployment.model)
        if usage and usage.completion and record.resumed_after is None:
            deployment.backend.load_watch.finished(record.ended - record.began, usage.completion)
        deployment.succeeded(state.cures)
