"""The hot path: one read from the backend, one synchronous pass, one write to the client."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from adapters.base import Decoder
from adapters.link import Answer
from gateway.config.schema import Timeouts
from gateway.exchange.passage import Copier, Passage
from gateway.exchange.watchdog import Watchdog
from gateway.record import Record
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.reply.pipeline import Pipeline

Deliver = Callable[[list[Event]], Awaitable[None]]

_LINGER = 0.1
"""Seconds to read on once the reply is settled: for its usage, and so that the connection can be used again."""


def timed_out(which: str, timeouts: Timeouts) -> GatewayError:
    what = {"first_event": "sent nothing for", "idle": "fell silent for", "total": "did not finish in"}[which]
    cause = f"{what} {getattr(timeouts, which):g} s (`timeouts.{which}`)"
    return GatewayError(504, f"The backend {cause}.", code="backend_timeout", cause=cause, retryable=which != "total")


class Relay:
    __slots__ = (
        "_decoder",
        "_limit",
        "_loop",
        "_pipeline",
        "_record",
        "_timeouts",
        "_total",
        "next_deadline",
        "undelivered",
    )

    def __init__(
        self, pipeline: Pipeline | Passage, decoder: Decoder | Copier, timeouts: Timeouts, total: float, record: Record
    ) -> None:
        self.undelivered: list[Event] = []
        self._pipeline, self._decoder, self._timeouts, self._total, self._record = (
            pipeline,
            decoder,
            timeouts,
            total,
            record,
        )
        self._loop = asyncio.get_running_loop()
        # An unstreamed reply is silent until it is finished.
        self._limit = "first_event" if pipeline.streamed else "total"
        self.next_deadline = min(self._loop.time() + timeouts.first_event, total) if pipeline.streamed else total

    async def run(self, answer: Answer, watchdog: Watchdog, deliver: Deliver | None) -> None:
        pipeline, decoder, read, now = self._pipeline, self._decoder, answer.read, self._loop.time
        idle, total, progress = self._timeouts.idle, self._total, 0
        while True:
            data = await read()
            events = pipeline.feed(decoder.feed(data))
            if pipeline.failure and not self._record.first_content:
                raise pipeline.failure
            if events and deliver:
                self._record.first_content = self._record.first_content or time.monotonic()
                watchdog.set(total)  # A slow client is not the backend's fault.
                await deliver(events)
            else:
                self.undelivered += events
            if pipeline.failure:
                raise pipeline.failure
            if not data:
                return
            if self._limit != "linger":
                if pipeline.ended or pipeline.cut:
                    self._limit, self.next_deadline = "linger", now() + _LINGER
                elif decoder.progress != progress and (pipeline.output or self._record.first_content):
                    self._limit, self.next_deadline, progress = "idle", min(now() + idle, total), decoder.progress
            watchdog.set(self.next_deadline)

    def survives_hang_up(self) -> bool:
        """Whether the reply was whole when the connection failed or time ran out."""
        if not self._pipeline.complete:
            return False
        self.undelivered += self._pipeline.feed(self._decoder.feed(b""))
        return not self._pipeline.failure

    def timeout(self) -> GatewayError:
        late = self._limit == "linger" or self._loop.time() >= self._total
        return timed_out("total" if late else self._limit, self._timeouts)
