"""The requests in flight, and the recent past in bounded memory.

`begin` and `add` run for every request, so they only count and copy. A record is not kept past its end: its errors hold
the request's frames, and so its body.
"""

import secrets
from collections import deque
from collections.abc import Callable

from gateway.history.captures import CaptureBuffer, Replayable
from gateway.history.summaries import LONGEST, RequestSummary, summary_of
from gateway.history.timeline import Timeline
from gateway.history.traffic import TrafficStep
from gateway.history.usage import UsageStep
from gateway.record import Record

RECENT = 1000
TROUBLED = 250
"""Requests with an error or a retry. They are also kept apart, or a busy minute would push them out."""
_WILDCARD_MODELS = 32
_NUMBER_BITS = 52
"""JavaScript holds a number of 53 exactly."""


class Journal:
    """One process's requests."""

    def __init__(self) -> None:
        self.traffic = Timeline(TrafficStep)
        self.usage = Timeline(UsageStep)
        self.buffer = CaptureBuffer()
        self._open: dict[int, tuple[Record, Callable[[], None]]] = {}
        """By its number, each request in flight and the way to cancel it."""
        self._recent: deque[RequestSummary] = deque(maxlen=RECENT)
        self._troubled: deque[RequestSummary] = deque(maxlen=TROUBLED)
        self._wildcard_models: set[str] = set()
        # Links hold a request's number. With a random start, no other worker and no later process has the same.
        self._number = secrets.randbits(_NUMBER_BITS)
        self._captures = False

    @property
    def captures(self) -> bool:
        """Whether prompts and replies are kept. Turning it off forgets them."""
        return self._captures

    @captures.setter
    def captures(self, on: bool) -> None:
        self._captures = on
        if not on:
            self.buffer = CaptureBuffer()

    def begin(self, record: Record, cancel: Callable[[], None]) -> None:
        self._number += 1
        record.number = self._number
        self._open[record.number] = (record, cancel)

    def add(self, record: Record, recording: Replayable | None = None) -> None:
        """Called at the end of every request."""
        self._open.pop(record.number, None)
        request = summary_of(record, self._counted_as(record))
        self._recent.append(request)
        if request.troubled:
            self._troubled.append(request)
        self.traffic.at(record.ended).count(request, record.attempts)
        if request.is_usage:
            self.usage.at(record.ended).count(request)
        if self._captures and record.capture:
            self.buffer.put(record, record.capture, recording)

    def ended(self) -> list[RequestSummary]:
        """Newest first."""
        recent = {request.number for request in self._recent}
        older = [request for request in reversed(self._troubled) if request.number not in recent]
        return [*reversed(self._recent), *older]

    def in_flight(self) -> list[RequestSummary]:
        """Oldest first."""
        return [self._so_far(record) for record, _ in self._open.values()]

    def find(self, number: int) -> RequestSummary | None:
        if number in self._open:
            record, _ = self._open[number]
            return self._so_far(record)
        return next((request for request in self.ended() if request.number == number), None)

    def cancel(self, number: int) -> bool:
        """False if no such request is in flight here."""
        if number not in self._open:
            return False
        record, cancel = self._open[number]
        if record.ended:
            return False
        cancel()
        return True

    def _so_far(self, record: Record) -> RequestSummary:
        """It counts as open until `add` has its capture, which is a moment after its end."""
        request = summary_of(record, self._counted_as(record))
        request.outcome = "open"
        request.waits_for = record.waits_for
        return request

    def _counted_as(self, record: Record) -> str:
        """Under a wildcard, clients choose the names. Only the first few that were answered count apart."""
        if not (record.model and record.model_label.endswith("*")):
            return record.model_label
        model = record.model[:LONGEST]
        was_answered = record.attempts and record.attempts[-1].succeeded
        if was_answered and len(self._wildcard_models) < _WILDCARD_MODELS:
            self._wildcard_models.add(model)
        return model if model in self._wildcard_models else record.model_label
