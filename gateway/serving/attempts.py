"""Attempts, until one succeeds or no other is worth making.

Each starts from the client's own request. Once content has been delivered, there is no other.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import aiohttp

from adapters.base import BackendRequest
from adapters.client import ERROR_BYTES, BackendResponse, unreachable
from gateway.backends.deployment import Deployment
from gateway.backends.retry import Decision, RetryState, decide, delay
from gateway.backends.routing import Route
from gateway.capture import BackendCapture
from gateway.config.schema import Config
from gateway.record import AttemptRecord, Record
from gateway.serving.reader import timed_out
from normalizers.codec import as_object
from normalizers.errors import GatewayError, Relayed
from normalizers.repairs import Repair
from normalizers.request.kinds import RelayedRequest, Request
from normalizers.request.plan import DeploymentTraits

Result = TypeVar("Result")
Attempt = Callable[[Deployment, DeploymentTraits], Awaitable[Result]]


class _IdleCureError(Exception):
    """A cure left the request as it was when it failed."""


class Attempts:
    def __init__(self, request: Request, config: Config, record: Record) -> None:
        self.request, self.config, self.record = request, config, record
        self._loop = asyncio.get_running_loop()
        self.deadline = self._loop.time() + config.timeouts.total
        self._admitted = record.repairs
        self._last_sent: BackendRequest | None = None
        self._to_be_cured: BackendRequest | None = None

    async def run(self, route: Route, attempt: Attempt[Result]) -> Result:
        outcome = await self._try_each(attempt, route.in_order(self.request))
        if not isinstance(outcome, GatewayError):
            return outcome
        if outcome.code == "context_length_exceeded" and route.on_overflow and not self.record.first_content:
            self._admitted.modes = route.on_overflow.modes
            return await self.run(route.on_overflow, attempt)
        if outcome.param == "response_format" and Repair.FORCED_TOOL in self.record.repairs.made:
            outcome.param = "tools"  # The schema that was refused is one that weir made from them.
        if outcome.code == "backend_not_found" and route.passes_name:
            outcome.status, outcome.code, outcome.param = 404, "model_not_found", "model"
        raise outcome

    async def fetch(self, deployment: Deployment, request: Request, limit: int) -> bytes:
        """A whole reply, or as much of it as passes `limit`."""
        try:
            with await self.post(deployment, request) as answer:
                return await answer.read_up_to(limit)
        except aiohttp.ClientError as error:
            raise unreachable(error) from None

    async def post(self, deployment: Deployment, request: Request) -> BackendResponse:
        adapter, record, this = deployment.adapter, self.record, self.record.attempts[-1]
        message = adapter.encode(request, record.repairs)
        if not this.sent:
            if message == self._to_be_cured:
                raise _IdleCureError
            self._last_sent, this.sent = message, True
        if exchange := record.capture and BackendCapture(request, message):
            this.exchanges.append(exchange)
        answer = await adapter.send(message, {"X-Request-Id": record.id, **record.trace.headers(this)})
        if exchange:
            exchange.listen(answer)
        if answer.status == 200:
            return answer
        with answer:
            body = await answer.read_up_to(ERROR_BYTES)
        error = adapter.error(request, answer.status, body, answer.headers)
        if isinstance(request, RelayedRequest):
            error.cure = None
            if answer.status >= 400 and as_object(body):
                # The vendor's complaint about weir's account must not pass for one about the client's key.
                status = error.status if error.code == "backend_unauthorized" else answer.status
                error.relayed = Relayed(status, adapter.redact(body))
        raise error

    async def _try_each(self, attempt: Attempt[Result], deployments: list[Deployment]) -> Result | GatewayError:
        """Retries go to the last target; or, if that is down or cannot honour the request, to the one before."""
        passed: tuple[Deployment, RetryState, GatewayError] | None = None
        for deployment in deployments:
            last = deployment is deployments[-1]
            down = last and passed is not None and not deployment.backend.available(time.monotonic())
            state = RetryState(last_target=last and not down)
            deployment.backend.retry_budget.earn(self.config.retries.budget)
            outcome = await self._try(attempt, deployment, state)
            if (
                not isinstance(outcome, GatewayError)
                or self._over
                or (outcome.clients_fault and not outcome.beyond_backend)
            ):
                return outcome
            if not (outcome.beyond_backend or down):
                passed = None if last else (deployment, state, outcome)
        if passed is None:
            return outcome
        passed[1].last_target = True
        return await self._try(attempt, *passed)

    @property
    def _over(self) -> bool:
        return bool(self.record.first_content) or self._loop.time() >= self.deadline

    async def _try(
        self, attempt: Attempt[Result], deployment: Deployment, state: RetryState, error: GatewayError | None = None
    ) -> Result | GatewayError:
        """Stays with one target for as long as that is worth it. `error` is how it has just failed."""
        self._to_be_cured = None
        while error is None or await self._prepare_again(error, deployment, state):
            try:
                return await self._once(attempt, deployment, state)
            except _IdleCureError:
                self.record.attempts.pop()
                self._last_sent = self._to_be_cured
            except GatewayError as failure:
                error = failure
        return error

    async def _prepare_again(self, error: GatewayError, deployment: Deployment, state: RetryState) -> bool:
        policy, budget = self.config.retries, deployment.backend.retry_budget
        state.budget_left = budget.left
        decision = decide(error, state, policy)
        pause = delay(error, state, policy, random.random()) if decision is Decision.RETRY else 0
        if decision in (Decision.NEXT, Decision.FAIL) or self._over or self._loop.time() + pause >= self.deadline:
            return False
        if decision is Decision.RETRY:
            state.retries += 1
            budget.spend()
            await asyncio.sleep(pause)
        elif error.cure:
            state.cures |= {error.cure}
        state.previous, self._to_be_cured = error, self._last_sent if decision is Decision.CURE else None
        return True

    async def _once(self, attempt: Attempt[Result], deployment: Deployment, state: RetryState) -> Result:
        record, backend = self.record, deployment.backend
        record.repairs, self._last_sent = self._admitted.copy(), None
        record.attempts.append(this := AttemptRecord(deployment, record.repairs, time.monotonic()))
        try:
            backend.breaker.began(this.began)
            async with backend.queue:
                if not backend.adapter.up:
                    await self.in_time(backend.adapter.wait_until_up(patient=state.last_target))
                this.traits = await deployment.traits(self.request, state.cures)
                result = await attempt(deployment, this.traits)
        except GatewayError as error:
            this.error = error
            deployment.failed(error)
            raise
        finally:
            this.ended = time.monotonic()
        this.succeeded = True
        deployment.succeeded(state.cures)
        return result

    async def in_time(self, work: Awaitable[Result]) -> Result:
        try:
            async with asyncio.timeout_at(self.deadline):
                return await work
        except TimeoutError:
            raise timed_out("total", self.config.timeouts) from None
