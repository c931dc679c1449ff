"""The hot path: one read from the backend, one synchronous pass, one write to the client."""

import asyncio
import math
import time
from collections.abc import Awaitable

import aiohttp

from adapters.client import BackendResponse, unreachable
from gateway.serving.attempt import Attempt, timed_out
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

    def __init__(self, attempt: Attempt, exchange: Exchange, deliver: Deliver | None) -> None:
        self._attempt, self._exchange = attempt, exchange
        self._decoder, self._stages, self._deliver = exchange.decoder, exchange.stages, exchange.delivering(deliver)
        self._record, self._open = attempt.context.record, attempt.record.open
        self._undelivered: list[Event] = []
        self._slow_client: Awaitable[None] | None = None
        self._received = self._progress = 0
        self._review_at = math.inf

        self._now, self._idle = asyncio.get_running_loop().time, attempt.timeouts.idle
        self._deadline, self._running_out = attempt.first_deadline(self._stages.streamed)
        self._timer = MovableTimeout(self._deadline)
        self._settled = False

    async def read(self, request: Generation) -> list[Event]:
        """Returns the events that it did not deliver."""
        attempt, stages, sent_at = self._attempt, self._stages, self._now()
        try:
            await self._read_in_time(request)
            return self._undelivered + stages.close()
        except BaseException as error:
            record, sent = attempt.context.record, self._exchange.sent
            if record.first_content or is_clients_doing(error):
                unseen = None if stages.output else unseen_output(attempt, sent, stages.streamed, self._now() - sent_at)
                record.usage = cautious_usage(stages.usage or unseen, sent, stages.output)
            if isinstance(error, GatewayError):
                self._exchange.reconsider(error)
            raise

    async def _read_in_time(self, request: Generation) -> None:
        try:
            with self._timer, await self._attempt.send(request) as response:
                if self._stages.streamed:
                    await self._read_stream(request, response)
                else:
                    await self._read_whole(response)
        except aiohttp.ClientError as error:
            if not self._was_whole():
                raise unreachable(error) from None
        except TimeoutError:
            if not (self._was_whole() or self._stages.ended):  # The stages will say what an ended one lacks.
                which = "total" if self._now() >= self._attempt.deadline else self._running_out
                raise timed_out(which, self._attempt.timeouts) from None

    async def _read_stream(self, request: Generation, response: BackendResponse) -> None:
        tally = StreamTally(self._attempt.context, request, self._stages, self._undelivered)
        self._review_at = tally.step
        while await response.pump(self._take):
            await self._catch_up()
            if self._received > self._review_at:
                self._review_at = self._received + tally.step
                await tally.review(self._received, self._decoder.progress)
                self._take_events(self._stages.feed([]))
                await self._catch_up()
        await self._read_end()

    async def _read_whole(self, response: BackendResponse) -> None:
        """It may come as a stream all the same."""
        while data := await response.read():
            if not self._take(data):
                await self._catch_up()
        await self._read_end()

    async def _read_end(self) -> None:
        if self._decoder.progress:
            self._take_events(self._last_events())
        else:  # One body is decoded only now, and may be large.
            self._take_events(await self._attempt.context.memory.work(self._last_events))
        await self._catch_up()

    def _take(self, data: bytes) -> bool:
        """All that is done for one read. Returns False if something must be awaited before the next."""
        self._received += len(data)
        self._take_events(self._stages.feed(self._decoder.feed(data)))
        return self._slow_client is None and self._received <= self._review_at

    def _take_events(self, events: list[Event]) -> None:
        stages, record = self._stages, self._record
        if stages.failure and not record.first_content:
            raise stages.failure
        if events and self._deliver:
            record.first_content = record.first_content or time.monotonic()
            self._slow_client = self._deliver(events)
        else:
            self._undelivered += events
        if self._slow_client:  # That time is not the backend's fault.
            self._timer.set(self._attempt.deadline)
            self._open.waits_for = "client"
            return
        if stages.failure:
            raise stages.failure
        if not self._settled:
            has_output = stages.output or record.first_content or self._open.holds_output
            if stages.ended or stages.cut:
                self._settled, self._running_out, self._deadline = True, "total", self._now() + _LINGER
            elif has_output and self._decoder.progress != self._progress:
                self._open.heard, self._open.waits_for = True, "next_output"
                self._progress, self._running_out = self._decoder.progress, "idle"
                self._deadline = self._now() + self._idle
        self._timer.set(min(self._deadline, self._attempt.deadline))

    async def _catch_up(self) -> None:
        """Waits for a client that has fallen behind."""
        if slow_client := self._slow_client:
            self._slow_client = None
            await slow_client
            self._open.waits_for = "next_output"
            self._take_events([])

    def _last_events(self) -> list[Event]:
        return self._stages.feed(self._decoder.feed(b""))

    def _was_whole(self) -> bool:
        """When the connection failed, or time ran out."""
        if not self._stages.complete:
            return False
        self._undelivered += self._last_events()
        return not self._stages.failure
