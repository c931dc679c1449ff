"""An attempt at a chat or a completion."""

import asyncio
from dataclasses import dataclass
from functools import partial

from gateway.backends.deployment import Deployment
from gateway.serving.attempts import Attempts
from gateway.serving.native import NativeRequest
from gateway.serving.reader import Deliver, ReplyReader
from gateway.serving.relay import RelayDecoder, RelayPipeline
from gateway.serving.seals import SealStore, in_place
from gateway.serving.tokens import Estimator
from normalizers.errors import GatewayError
from normalizers.events import Event, Finish, Seal
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import ChatRequest, Generation, RelayedRequest
from normalizers.request.plan import DeploymentTraits, plan
from normalizers.usage import rough_usage


@dataclass(slots=True)
class Generating:
    """An attempt hands `deliver` the events as they come, and returns those that are left."""

    attempts: Attempts
    request: Generation
    estimator: Estimator
    seals: SealStore
    deliver: Deliver | None
    metered: bool
    native: NativeRequest | None = None

    async def attempt(self, deployment: Deployment, traits: DeploymentTraits) -> list[Event]:
        native, request, repairs = self.native, self.request, self.attempts.record.repairs
        if not (native and isinstance(request, ChatRequest)):
            return await self._repaired(deployment, traits, request)
        if native.is_spoken_by(deployment):
            return await self._untouched(deployment, native.relayed(request, deployment, repairs))
        request = native.translated(request, deployment.adapter, traits.needs, repairs)
        try:
            return await self._repaired(deployment, traits, request)
        except GatewayError as error:
            native.reconsider(error, request)
            raise

    async def _repaired(self, deployment: Deployment, traits: DeploymentTraits, request: Generation) -> list[Event]:
        record, issuer, deliver = self.attempts.record, deployment.adapter.issuer, self.deliver
        sent = request.changed(model=deployment.model)
        if self.metered and deployment.adapter.self_hosted and not sent.search_field:
            sent = sent.changed(stream=True)  # Or nobody would know how much a client that leaves had generated.
        if isinstance(sent, ChatRequest):
            sent = await self.seals.restore(sent, issuer, record.repairs, partial=self.native is not None)
        sent, reply_plan = plan(sent, traits, record.repairs)
        reply_plan.seals_in_place = self.native is not None
        seals: list[Seal] = []
        if deliver and issuer and self.native:
            deliver = _sealing(deliver, issuer, seals)
        pipeline = Pipeline(reply_plan, record.repairs)
        events = await self._read(deployment, sent, pipeline, deliver)
        deployment.findings.splits_reasoning |= pipeline.server_splits_reasoning
        record.finish_reasons = [event.reason for event in events if isinstance(event, Finish)]
        usage = await self.estimator.settle(pipeline.usage, sent, pipeline.output, record, request.wants_usage)
        if issuer and self.native:
            events = in_place(events, issuer, seals)
            await self.seals.store(seals, issuer, pipeline.first_call_ids)
        elif issuer:
            events = await self.seals.keep(events, issuer, pipeline.first_call_ids)
        return [*events, usage] if usage else events

    async def _untouched(self, deployment: Deployment, sent: RelayedRequest) -> list[Event]:
        record, passage = self.attempts.record, RelayPipeline(sent.stream, deployment.adapter.redact)
        events = await self._read(deployment, sent, passage, self.deliver)
        record.finish_reasons = [passage.finish.reason] if passage.finish else []
        usage = await self.estimator.settle(passage.usage, sent, passage.output, record, shown=False)
        return [*events, usage] if usage else events

    async def _read(
        self, deployment: Deployment, sent: Generation, stages: Pipeline | RelayPipeline, deliver: Deliver | None
    ) -> list[Event]:
        attempts, record, decoder = self.attempts, self.attempts.record, deployment.adapter.decoder(sent)
        reader = (
            RelayDecoder(decoder, sent.stream, deployment.adapter.limits)
            if isinstance(stages, RelayPipeline)
            else decoder
        )
        pump = ReplyReader(reader, stages, record, attempts.config.timeouts, attempts.deadline)
        try:
            pumping = pump.run(partial(attempts.post, deployment, sent), deliver)
            # In a task of its own, a chunk wakes four coroutines. Here it would wake sixteen.
            return await (asyncio.create_task(pumping) if stages.streamed else pumping) + stages.close()
        except BaseException as error:
            # A client pays for a reply that it walked out on, that broke in its hands, or that it ruled out itself.
            ruled_out = isinstance(error, GatewayError) and error.code == "tool_choice_ignored"
            if record.first_content or ruled_out or isinstance(error, asyncio.CancelledError):
                record.usage = rough_usage(stages.usage, sent, stages.output)
            raise


def _sealing(deliver: Deliver, issuer: str, seen: list[Seal]) -> Deliver:
    return lambda events: deliver(in_place(events, issuer, seen))
