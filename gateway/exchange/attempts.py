"""Attempts, until one succeeds or no other is worth making.

Each starts from the client's own request. Once content has been delivered, there is no other.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import aiohttp

from adapters.base import Message
from adapters.link import read_up_to
from gateway.backends.deployment import Deployment
from gateway.backends.retry import Move, Standing, decide, delay
from gateway.backends.routing import Route
from gateway.config.schema import Config
from gateway.exchange.relay import timed_out
from gateway.record import Record
from normalizers.errors import GatewayError
from normalizers.request.kinds import Request
from normalizers.request.plan import Traits

Result = TypeVar("Result")
Attempt = Callable[[Deployment, Traits], Awaitable[Result]]

_ERROR_BYTES = 1 << 20


class _NoChange(Exception):  # noqa: N818 - not an error.
    """A cure left the request as it was when it failed."""


class Attempts:
    def __init__(self, request: Request, config: Config, record: Record) -> None:
        self.request, self.config, self.record = request, config, record
        self._loop = asyncio.get_running_loop()
        self.deadline = self._loop.time() + config.timeouts.total
        self._admitted = record.repairs
        self._opening: Message | None = None  # The first message of this attempt.
        self._refused: Message | None = None  # And of the last one, if this attempt is its cure.

    async def run(self, route: Route, attempt: Attempt[Result]) -> Result:
        deployments = route.in_order(self.request)
        try:
            for deployment in deployments[:-1]:
                if (result := await self._try(attempt, deployment, Standing(last_target=False))) is not None:
                    return result
            result = await self._try(attempt, deployments[-1], Standing(last_target=True))
        except GatewayError as error:
            if error.code == "context_length_exceeded" and route.on_overflow and not self.record.first_content:
                return await self.run(route.on_overflow, attempt)
            if error.code == "backend_not_found" and route.passes_name:
                error.status, error.code, error.param = 404, "model_not_found", "model"
            raise
        assert result is not None
        return result

    async def post(self, deployment: Deployment, request: Request) -> aiohttp.ClientResponse:
        adapter = deployment.adapter
        message = adapter.encode(request, self.record.repairs)
        if self._opening is None:
            self._opening = message
            if message == self._refused:
                raise _NoChange
            self.record.attempts += 1
        response = await adapter.link.post(message.path, message.body, self.record.id)
        if response.status == 200:
            return response
        async with response:
            body = await read_up_to(response, _ERROR_BYTES)
        raise adapter.error(request, response.status, body, response.headers)

    async def _try(self, attempt: Attempt[Result], deployment: Deployment, standing: Standing) -> Result | None:
        """None means that the next target should have a go."""
        policy, budget = self.config.retries, deployment.backend.retry_budget
        budget.earn(policy.budget)
        self._refused = None
        while True:
            try:
                return await self._once(attempt, deployment, standing)
            except _NoChange:
                assert standing.previous is not None
                error = standing.previous
            except GatewayError as failure:
                error = failure
            standing.budget_left = budget.left
            move = decide(error, standing, policy)
            pause = delay(error, standing, policy, random.random()) if move is Move.RETRY else 0
            if self.record.first_content or move is Move.FAIL or self._loop.time() + pause >= self.deadline:
                raise error
            if move is Move.NEXT:
                return None
            if move is Move.RETRY:
                standing.retries += 1
                budget.spend()
                await asyncio.sleep(pause)
            elif error.cure:
                standing.cures |= {error.cure}
            standing.previous, self._refused = error, self._opening if move is Move.CURE else None

    async def _once(self, attempt: Attempt[Result], deployment: Deployment, standing: Standing) -> Result:
        record, backend = self.record, deployment.backend
        record.backend, record.price, record.repairs = backend.name, deployment.target.price, self._admitted.copy()
        self._opening = None
        try:
            backend.breaker.began(time.monotonic())
            async with backend.gate:
                if not backend.adapter.up:
                    await self.in_time(backend.adapter.wait_until_up(patient=standing.last_target))
                traits = await deployment.traits(self.request, standing.cures)
                record.profile = traits.profile.name
                result = await attempt(deployment, traits)
        except GatewayError as error:
            record.failures += [f"{backend.name}: {error.cause}"] if error.cause else []
            deployment.failed(error)
            raise
        deployment.succeeded(standing.cures)
        return result

    async def in_time(self, work: Awaitable[Result]) -> Result:
        try:
            async with asyncio.timeout_at(self.deadline):
                return await work
        except TimeoutError:
            raise timed_out("total", self.config.timeouts) from None
