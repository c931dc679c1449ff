"""The requests in flight, and the recent past in bounded memory.

`begin` and `add` run for every request, so they only count and copy. A record is not kept past its end: its errors hold
the request's frames, and so its body.
"""

import secrets
from collections import deque
from collections.abc import Callable

from gateway.history.captures import CaptureBuffer, Replayable
from gateway.history.summaries import LONGEST, REPLY_REPAIRS, RequestSummary, summary_of
from gateway.history.timeline import Step, Tally, Timeline, bin_of
from gateway.history.usage import UsageStep
from gateway.record import AttemptRecord, Record

RECENT = 1000
TROUBLED = 250
"""Requests with an error or a retry. They are also kept apart, or a busy minute would push them out."""
_WILDCARD_MODELS = 32
_NUMBER_BITS = 52
"""JavaScript holds a number of 53 exactly."""


class Journal:
    """One process's requests."""

    def __init__(self) -> None:
        self.timeline, self.usage = Timeline(Step), Timeline(UsageStep)
        self.buffer = CaptureBuffer()
        self.last_faults: dict[str, str] = {}
        """By backend, in weir's own words."""
        self.last_answers: dict[str, float] = {}
        """By backend, when its latest reply or refusal ended."""
        self._open: dict[int, tuple[Record, Callable[[], None]]] = {}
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

    def entries(self) -> list[RequestSummary]:
        """The requests that have ended, newest first."""
        recent = {entry.number for entry in self._recent}
        older = [entry for entry in reversed(self._troubled) if entry.number not in recent]
        return [*reversed(self._recent), *older]

    def in_flight(self) -> list[RequestSummary]:
        """Oldest first."""
        return [self._so_far(record) for record, _ in self._open.values()]

    def find(self, number: int) -> RequestSummary | None:
        if number in self._open:
            return self._so_far(self._open[number][0])
        return next((entry for entry in self.entries() if entry.number == number), None)

    def cancel(self, number: int) -> bool:
        """False if no such request is in flight here."""
        if number not in self._open:
            return False
        record, cancel = self._open[number]
        if record.ended:
            return False
        cancel()
        return True

    def begin(self, record: Record, cancel: Callable[[], None]) -> None:
        self._number += 1
        record.number = self._number
        self._open[record.number] = (record, cancel)

    def add(self, record: Record, recording: Replayable | None = None) -> None:
        """Called at the end of every request."""
        self._open.pop(record.number, None)
        entry = summary_of(record, self._counted_as(record))
        self._recent.append(entry)
        if entry.troubled:
            self._troubled.append(entry)
        step = self.timeline.at(record.ended)
        _count_request(step[None], entry)
        for attempt in record.attempts:
            self._count_attempt(step, attempt, entry)
        if entry.repairs:
            _count_repairs(step, entry)
        if entry.is_usage:
            self.usage.at(record.ended).count(entry)
        if self._captures and record.capture:
            self.buffer.put(record, record.capture, recording)

    def _so_far(self, record: Record) -> RequestSummary:
        entry = summary_of(record, self._counted_as(record))
        entry.waits_for = record.waits_for
        return entry

    def _count_attempt(self, step: Step, attempt: AttemptRecord, entry: RequestSummary) -> None:
        name, error = attempt.deployment.backend.name, attempt.error
        tally = step[name]
        tally.sums["count"] += 1
        if attempt.succeeded:
            self.last_answers[name] = attempt.ended
            _count_answer(tally, entry, attempt.began, attempt.ended)
        elif error and error.clients_fault:
            self.last_answers[name] = attempt.ended
        elif error:
            tally.sums["failed"] += 1
            tally.faults[error.kind] += 1
            self.last_faults[name] = error.cause[:LONGEST] or error.kind

    def _counted_as(self, record: Record) -> str:
        """Under a wildcard, clients choose the names. Only the first few that were answered count apart."""
        if not (record.model and record.model_label.endswith("*")):
            return record.model_label
        model, known = record.model[:LONGEST], self._wildcard_models
        was_answered = record.attempts and record.attempts[-1].succeeded
        if was_answered and len(known) < _WILDCARD_MODELS:
            known.add(model)
        return model if model in known else record.model_label


def _count_request(tally: Tally, entry: RequestSummary) -> None:
    sums = tally.sums
    sums["repaired" if entry.repairs and entry.repaired and entry.outcome == "ok" else entry.outcome] += 1
    if entry.prompt_tokens is not None:
        sums["prompt_tokens"] += entry.prompt_tokens
        sums["completion_tokens"] += entry.completion_tokens or 0
        if entry.cost:
            sums["cost"] += entry.cost
    if entry.model and entry.outcome == "ok":
        tally.latency[bin_of(entry.ended - entry.began)] += 1
        if entry.first_content:
            tally.first_content[bin_of(entry.first_content - entry.began)] += 1


def _count_answer(tally: Tally, entry: RequestSummary, began: float, ended: float) -> None:
    tally.latency[bin_of(ended - began)] += 1
    if entry.first_content and entry.first_content >= began:  # Not so for an attempt that went on with a stream.
        tally.first_content[bin_of(entry.first_content - began)] += 1
        if entry.completion_tokens:
            tally.sums["streamed_tokens"] += entry.completion_tokens - 1
            tally.sums["streamed_seconds"] += ended - entry.first_content


def _count_repairs(step: Step, entry: RequestSummary) -> None:
    """Each by itself. And once for the backend that answered, if its reply needed any."""
    answered = entry.attempts and not entry.attempts[-1].error
    modes = set()
    for name, mode in entry.repairs:
        backend = entry.backend_behind(name)
        step[backend or None].repairs[name, mode, entry.counted_as] += 1
        if answered and name in REPLY_REPAIRS and backend == entry.attempts[-1].backend:
            modes.add(mode)
    for mode in modes:
        step[entry.attempts[-1].backend].sums["repaired" if mode == "on" else "observed"] += 1
