"""One request's dealings with backends: attempts, until one succeeds or no other is worth making.

Each attempt starts from the client's own request. Once content has been delivered, there is no other attempt.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import aiohttp

from adapters.base import Message
from adapters.link import read_up_to, unreachable
from gateway.config.schema import Config
from gateway.deployment import Deployment
from gateway.record import Record
from gateway.relay import Deliver, Relay, timed_out
from gateway.retry import Move, Standing, decide, delay
from gateway.routing import Route
from gateway.seals import Seals
from gateway.tokens import Estimator
from gateway.watchdog import Watchdog
from normalizers.codec import as_object
from normalizers.errors import GatewayError, broken
from normalizers.events import Event, Finish, Usage
from normalizers.repairs import Repair
from normalizers.reply.embeddings import Embeddings, fit_vectors
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Generation, Request
from normalizers.request.plan import Traits, fit_fields, plan

Result = TypeVar("Result")
Attempt = Callable[[Deployment, Traits], Awaitable[Result]]

_ERROR_BYTES = 1 << 20


class _NoChange(Exception):  # noqa: N818 - not an error.
    """A cure left the request as it was when it failed."""


@dataclass(slots=True)
class Exchange:
    route: Route
    config: Config
    estimator: Estimator
    seals: Seals
    record: Record
    _deadline: float = 0
    _last_sent: Message | None = None
    _must_differ: bool = False

    async def generate(self, request: Generation, deliver: Deliver | None = None) -> list[Event]:
        """Hands `deliver` the events as they come, and returns those that are left."""

        async def attempt(deployment: Deployment, traits: Traits) -> list[Event]:
            sent, issuer = request.changed(model=deployment.model), deployment.adapter.issuer
            if isinstance(sent, ChatRequest):
                sent = await self.seals.restore(sent, issuer, self.record.repairs)
            sent, reading = plan(sent, traits, self.record.repairs)
            pipeline = Pipeline(reading, self.record.repairs)
            relay = Relay(pipeline, deployment.adapter.decoder(sent), self.config.timeouts, self._deadline, self.record)
            try:
                async with Watchdog() as watchdog:
                    watchdog.set(relay.next_deadline)
                    async with await self._post(deployment, sent) as response:
                        await relay.run(response, watchdog, deliver)
            except (TimeoutError, aiohttp.ClientError) as error:
                if not relay.survives_hang_up():
                    raise unreachable(error) if isinstance(error, aiohttp.ClientError) else relay.timeout() from None
            events = relay.undelivered + pipeline.close()
            if issuer:
                events = await self.seals.keep(events, issuer, pipeline.first_call_ids)
            deployment.findings.splits_reasoning |= pipeline.server_splits_reasoning
            self.record.finish_reasons = [event.reason for event in events if isinstance(event, Finish)]
            self.record.usage = await self._usage(pipeline.usage, sent, pipeline.output, request.wants_usage)
            return [*events, self.record.usage] if self.record.usage else events

        return await self._run(request, attempt)

    async def embed(self, request: EmbeddingRequest) -> Embeddings:
        async def attempt(deployment: Deployment, traits: Traits) -> Embeddings:
            sent = fit_fields(request.changed(model=deployment.model), traits.needs, self.record.repairs)
            limit = self.config.limits.reply_bytes
            try:
                async with asyncio.timeout_at(self._deadline), await self._post(deployment, sent) as response:
                    body = await read_up_to(response, limit)
            except aiohttp.ClientError as error:
                raise unreachable(error) from None
            except TimeoutError:
                raise timed_out("total", self.config.timeouts) from None
            if len(body) > limit:
                raise broken(f"it is larger than {limit} bytes (`limits.reply_bytes`)", retryable=False)
            if (reply := as_object(body)) is None:
                raise broken("it is cut off or is not valid JSON")
            if reply.get("error"):
                raise deployment.adapter.error(sent, 200, reply)
            found = deployment.adapter.embeddings(reply)
            vectors = fit_vectors(request, found.vectors, self.record.repairs)
            usage = self.record.usage = await self._usage(Usage(found.tokens, 0) if found.tokens else None, sent, b"")
            return Embeddings(vectors, usage.prompt if usage else None)

        return await self._run(request, attempt)

    async def _usage(
        self, given: Usage | None, request: Request, output: bytes | bytearray, seen: bool = True
    ) -> Usage | None:
        if given and given.prompt and (given.completion or not output):
            return given
        # The log has the estimate in any case. It is a repair only if the client sees it.
        if seen and not self.record.repairs.fire(Repair.USAGE_ESTIMATE):
            return given
        return await self.estimator.usage(given, request, output)

    async def _post(self, deployment: Deployment, request: Request) -> aiohttp.ClientResponse:
        adapter = deployment.adapter
        message = adapter.encode(request, self.record.repairs)
        if self._must_differ and message == self._last_sent:
            raise _NoChange
        self._last_sent = message
        self.record.attempts += 1
        response = await adapter.link.post(message.path, message.body, self.record.id)
        if response.status == 200:
            return response
        async with response:
            body = await read_up_to(response, _ERROR_BYTES)
        raise adapter.error(request, response.status, body, response.headers)

    async def _run(self, request: Request, attempt: Attempt[Result]) -> Result:
        self._deadline = asyncio.get_running_loop().time() + self.config.timeouts.total
        *earlier, last = self.route.deployments
        for deployment in earlier:
            if (result := await self._try(request, attempt, deployment, Standing(last_target=False))) is not None:
                return result
        result = await self._try(request, attempt, last, Standing(last_target=True))
        assert result is not None
        return result

    async def _try(
        self, request: Request, attempt: Attempt[Result], deployment: Deployment, standing: Standing
    ) -> Result | None:
        """None means that the next target should have a go."""
        record, policy, loop = self.record, self.config.retries, asyncio.get_running_loop()
        admitted, move = record.repairs, Move.NEXT
        while True:
            record.backend, record.repairs, self._must_differ = deployment.backend, admitted.copy(), move is Move.CURE
            try:
                traits = await self._traits(request, deployment, standing)
                result = await attempt(deployment, traits)
                deployment.learn(standing.cures)
                return result
            except _NoChange:
                assert standing.previous is not None
                error = standing.previous
            except GatewayError as failure:
                error = self._noted(failure, deployment)
            move, pause = decide(error, standing, policy), delay(error, standing, policy, random.random())
            if (
                record.first_content
                or move is Move.FAIL
                or loop.time() + (pause if move is Move.RETRY else 0) >= self._deadline
            ):
                raise error
            if move is Move.NEXT:
                record.repairs = admitted
                return None
            if move is Move.RETRY:
                standing.retries += 1
                await asyncio.sleep(pause)
            elif error.cure:
                standing.cures |= {error.cure}
            standing.previous = error

    async def _traits(self, request: Request, deployment: Deployment, standing: Standing) -> Traits:
        if not deployment.adapter.up:
            try:
                async with asyncio.timeout_at(self._deadline):
                    await deployment.adapter.wait_until_up(patient=standing.last_target)
            except TimeoutError:
                raise timed_out("total", self.config.timeouts) from None
        traits = await deployment.traits(request)
        self.record.profile = traits.profile.name
        return Traits(traits.profile, traits.needs | standing.cures, traits.opened) if standing.cures else traits

    def _noted(self, error: GatewayError, deployment: Deployment) -> GatewayError:
        if error.cause:
            self.record.failures.append(f"{deployment.backend}: {error.cause}")
        if error.retryable:
            deployment.suspect()
        if error.code == "backend_not_found" and self.route.passes_name:
            error.status, error.code, error.param = 404, "model_not_found", "model"
        return error
