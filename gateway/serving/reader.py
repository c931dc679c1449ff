"""The hot path: one read from the backend, one synchronous pass, one write to the client."""

import asyncio
import time

import aiohttp

from adapters.client import BackendResponse, unreachable
from gateway.serving.attempt import Attempt, Timeout, timed_out
from gateway.serving.exchanges import Exchange
from gateway.serving.reply import Deliver
from gateway.serving.spending import is_clients_doing, unseen_output
from gateway.serving.tally import StreamTally
from gateway.serving.timeout import MovableTimeout
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import Generation
from normalizers.usage import cautious_usage

_LINGER = 0.1
"""Seconds to read on once the reply is settled: for its usage, and so that the connection can be used again."""


class ReplyReader:
    """Sends one attempt's request and reads the reply to its end, within the attempt's timeouts."""

    __slots__ = ("_attempt", "_deliver", "_exchange", "_running_out", "_undelivered")

    def __init__(self, attempt: Attempt, exchange: Exchange, deliver: Deliver | None) -> None:
        self._attempt, self._exchange = attempt, exchange
        self._deliver = exchange.delivering(deliver)
        self._running_out: Timeout = "total"
        self._undelivered: list[Event] = []

    async def read(self, request: Generation) -> list[Event]:
        """Returns the events that it did not deliver."""
        attempt, stages = self._attempt, self._exchange.stages
        try:
            if stages.streamed:
                # In a task of its own, a chunk wakes the reader's coroutines, and not all those that lead here.
                await asyncio.create_task(self._read_in_time(request))
            else:
                await self._read_in_time(request)
            return self._undelivered + stages.close()
        except BaseException as error:
            record, sent = attempt.context.record, self._exchange.sent
            if record.first_content or is_clients_doing(error):
                unseen = None if stages.streamed or stages.output else unseen_output(attempt, sent)
                record.usage = cautious_usage(stages.usage or unseen, sent, stages.output)
            if isinstance(error, GatewayError):
                self._exchange.reconsider(error)
            raise

    async def _read_in_time(self, request: Generation) -> None:
        attempt, stages = self._attempt, self._exchange.stages
        first, self._running_out = attempt.first_deadline(stages.streamed)
        try:
            with MovableTimeout(first) as timer, await attempt.send(request) as response:
                await self._read_all(request, response, timer, first)
        except aiohttp.ClientError as error:
            if not self._was_whole():
                raise unreachable(error) from None
        except TimeoutError:
            if not (self._was_whole() or stages.ended):  # The stages will say what an ended one lacks.
                is_past_total = asyncio.get_running_loop().time() >= attempt.deadline
                raise timed_out("total" if is_past_total else self._running_out, attempt.timeouts) from None

    async def _read_all(
        self, request: Generation, response: BackendResponse, timer: MovableTimeout, deadline: float
    ) -> None:
        stages, decoder, deliver = self._exchange.stages, self._exchange.decoder, self._deliver
        context, opened = self._attempt.context, self._attempt.record.open
        record, now = context.record, asyncio.get_running_loop().time
        read = response.read_through if stages.streamed else response.read
        tally = StreamTally(context, request, stages, self._undelivered)
        received, due = 0, tally.step
        idle, end, progress, settled = self._attempt.timeouts.idle, self._attempt.deadline, 0, False
        while True:
            data = await read()
            received += len(data)
            if received > due and stages.streamed:
                due = received + tally.step
                await tally.review(received, decoder.progress)
            if data or decoder.progress:
                events = stages.feed(decoder.feed(data))
            else:  # A whole reply is decoded at its end.
                events = await context.memory.work(self._last_events)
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
                    self._running_out, deadline = "total", now() + _LINGER
                elif decoder.progress != progress and (stages.output or record.first_content or opened.holds_output):
                    opened.heard, opened.waits_for = True, "next_output"
                    self._running_out, deadline, progress = "idle", now() + idle, decoder.progress
            timer.set(min(end, deadline))

    def _last_events(self) -> list[Event]:
        return self._exchange.stages.feed(self._exchange.decoder.feed(b""))

    def _was_whole(self) -> bool:
        """When the connection failed, or time ran out."""
        if not self._exchange.stages.complete:
            return False
        self._undelivered += self._last_events()
        return not self._exchange.stages.failure
