"""An attempt at a chat or a completion."""

import asyncio
from dataclasses import dataclass

import aiohttp

from adapters.link import unreachable
from gateway.backends.deployment import Deployment
from gateway.exchange.attempts import Attempts
from gateway.exchange.relay import Deliver, Relay
from gateway.exchange.seals import Seals
from gateway.exchange.tokens import Estimator, rough_usage
from gateway.exchange.watchdog import Watchdog
from normalizers.errors import GatewayError
from normalizers.events import Event, Finish
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import ChatRequest, Generation
from normalizers.request.plan import Traits, plan


@dataclass(slots=True)
class Generating:
    """An attempt hands `deliver` the events as they come, and returns those that are left."""

    attempts: Attempts
    request: Generation
    estimator: Estimator
    seals: Seals
    deliver: Deliver | None
    metered: bool

    async def attempt(self, deployment: Deployment, traits: Traits) -> list[Event]:
        record, issuer = self.attempts.record, deployment.adapter.issuer
        sent = self.request.changed(model=deployment.model)
        if self.metered and deployment.adapter.self_hosted and not sent.search_field:
            sent = sent.changed(stream=True)  # Or nobody would know how much a client that leaves had generated.
        if isinstance(sent, ChatRequest):
            sent = await self.seals.restore(sent, issuer, record.repairs)
        sent, reading = plan(sent, traits, record.repairs)
        pipeline = Pipeline(reading, record.repairs)
        try:
            events = await self._relay(deployment, sent, pipeline) + pipeline.close()
        except BaseException as error:
            # A client pays for a reply that it walked out on, that broke in its hands, or that it ruled out itself.
            ruled_out = isinstance(error, GatewayError) and error.code == "tool_choice_ignored"
            if record.first_content or ruled_out or isinstance(error, asyncio.CancelledError):
                record.usage = rough_usage(pipeline.usage, sent, pipeline.output)
            raise
        deployment.findings.splits_reasoning |= pipeline.server_splits_reasoning
        record.finish_reasons = [event.reason for event in events if isinstance(event, Finish)]
        usage = await self.estimator.settle(pipeline.usage, sent, pipeline.output, record, self.request.wants_usage)
        if issuer:
            events = await self.seals.keep(events, issuer, pipeline.first_call_ids)
        return [*events, usage] if usage else events

    async def _relay(self, deployment: Deployment, sent: Generation, pipeline: Pipeline) -> list[Event]:
        attempts = self.attempts
        relay = Relay(
            pipeline, deployment.adapter.decoder(sent), attempts.config.timeouts, attempts.deadline, attempts.record
        )
        try:
            async with Watchdog() as watchdog:
                watchdog.set(relay.next_deadline)
                with await attempts.post(deployment, sent) as answer:
                    await relay.run(answer, watchdog, self.deliver)
        except (TimeoutError, aiohttp.ClientError) as error:
            if not relay.survives_hang_up():
                raise unreachable(error) if isinstance(error, aiohttp.ClientError) else relay.timeout() from None
        return relay.undelivered
