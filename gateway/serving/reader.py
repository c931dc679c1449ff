"""The hot path: one read from the backend, one synchronous pass, one write to the client."""

import asyncio
import time

import aiohttp

from adapters.base import Decoder
from adapters.client import BackendResponse, unreachable
from gateway.serving.attempt import Attempt, Timeout, timed_out
from gateway.serving.relay import RelayDecoder, RelayPipeline
from gateway.serving.reply import Deliver
from gateway.serving.tally import StreamTally
from gateway.serving.timeout import MovableTimeout
from normalizers.events import Event
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import Generation

_LINGER = 0.1
"""Seconds to read on once the reply is settled: for its usage, and so that the connection can be used again."""


class ReplyReader:
    """Sends one attempt's request and reads the reply to its end, within the attempt's timeouts."""

    __slots__ = ("_attempt", "_decoder", "_end", "_now", "_running_out", "_stages", "_timeouts", "_undelivered")

    def __init__(self, attempt: Attempt, decoder: Decoder | RelayDecoder, stages: Pipeline | RelayPipeline) -> None:
        self._attempt, self._decoder, self._stages = attempt, decoder, stages
        self._timeouts, self._end = attempt.timeouts, attempt.deadline
        self._now = asyncio.get_running_loop().time
        self._running_out: Timeout = "total"
        self._undelivered: list[Event] = []

    async def run(self, request: Generation, deliver: Deliver | None) -> list[Event]:
        """Returns the events that it did not deliver."""
        first, self._running_out = self._attempt.first_deadline(self._stages.streamed)
        try:
            with MovableTimeout(first) as timer, await self._attempt.send(request) as response:
                await self._read_all(request, response, deliver, timer, first)
        except aiohttp.ClientError as error:
            if not self._was_whole():
                raise unreachable(error) from None
        except TimeoutError:
            if not (self._was_whole() or self._stages.ended):  # The stages will say what an ended one lacks.
                which = "total" if self._now() >= self._end else self._running_out
                raise timed_out(which, self._timeouts) from None
        return self._undelivered

    async def _read_all(
        self,
        request: Generation,
        response: BackendResponse,
        deliver: Deliver | None,
        timer: MovableTimeout,
        deadline: float,
    ) -> None:
        stages, decoder, context = self._stages, self._decoder, self._attempt.context
        record, read = context.record, response.read_through if stages.streamed else response.read
        tally = StreamTally(context, request, stages, self._undelivered)
        received, due = 0, tally.step
        opened = self._attempt.record.open
        idle, end, progress, settled = self._timeouts.idle, self._end, 0, False
        while True:
            data = await read()
            received += len(data)
            if received > due and stages.streamed:
                due = received + tally.step
                await tally.review(received, decoder.progress)
            if data or decoder.progress:
                events = stages.feed(decoder.feed(data))
            else:  # A whole reply is decoded at its end.
                events = await context.memory.work(lambda: stages.feed(decoder.feed(b"")))
            if stages.failure and not record.first_content:
                raise stages.failure
            if events and deliver:
                record.first_content = record.first_content or time.monotonic()
                if slow_client := deliver(events):
                    timer.set(end)  # That is not the backend's fault.
                    opened.waits_for = "client"
                    await slow_client
                    opened.waits_for = "next_output"
            else:
                self._undelivered += events
            if stages.failure:
                raise stages.failure
            if not data:
                return
            if not settled:
                if settled := stages.ended or stages.cut:
                    self._running_out, deadline = "total", self._now() + _LINGER
                elif decoder.progress != progress and (stages.output or record.first_content or opened.holds_output):
                    opened.heard, opened.waits_for = True, "next_output"
                    self._running_out, deadline, progress = "idle", self._now() + idle, decoder.progress
            timer.set(min(end, deadline))

    def _was_whole(self) -> bool:
        """When the connection failed, or time ran out."""
        if not self._stages.complete:
            return False
        self._undelivered += self._stages.feed(self._decoder.feed(b""))
        return not self._stages.failure
