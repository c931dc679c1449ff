"""The recent past, in bounded memory. `add` runs for every request, so it only counts and copies.

It never keeps the record itself, whose errors hold the request's frames, and so its body.
"""

from collections import deque

from gateway.history.captures import CaptureBuffer
from gateway.history.summaries import RequestSummary, entry_of
from gateway.history.timeline import Step, Tally, Timeline, bin_of
from gateway.record import Record

RECENT = 1000
TROUBLED = 250
"""Requests with an error or a retry. They are also kept apart, or a busy minute would push them out."""
_WILDCARD_MODELS = 32
_NUMBERS_PER_WORKER = 10**10


class Journal:
    def __init__(self, worker: int = 0) -> None:
        self.timeline, self.buffer = Timeline(), CaptureBuffer()
        self.last_faults: dict[str, str] = {}
        """By backend, in weir's own words."""
        self._recent: deque[RequestSummary] = deque(maxlen=RECENT)
        self._troubled: deque[RequestSummary] = deque(maxlen=TROUBLED)
        self._wildcard_models: set[str] = set()
        self._count, self._captures = worker * _NUMBERS_PER_WORKER, False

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
        """Newest first."""
        older = (entry for entry in reversed(self._troubled) if entry.number < self._recent[0].number)
        return [*reversed(self._recent), *older]

    def add(self, record: Record) -> None:
        """Called at the end of every request."""
        self._count += 1
        self._recent.append(entry := entry_of(self._count, record))
        if entry.troubled:
            self._troubled.append(entry)
        step = self.timeline.at(record.ended)
        _count_request(step[None], entry)
        if record.attempts:
            self._count_attempts(step, record, entry)
        if entry.repairs:
            repairs, model = step[record.backend].repairs, self._model(record, entry)
            for name, mode in entry.repairs:
                repairs[name, mode, model] += 1
        if self._captures and record.capture:
            self.buffer.put(entry.number, record, record.capture)

    def _count_attempts(self, step: Step, record: Record, entry: RequestSummary) -> None:
        for attempt in record.attempts:
            name = attempt.deployment.backend.name
            tally = step[name]
            tally.sums["count"] += 1
            if attempt.succeeded:
                _count_answer(tally, entry, attempt.began, attempt.ended)
            elif (error := attempt.error) and not error.clients_fault:
                tally.sums["failed"] += 1
                tally.faults[error.kind] += 1
                self.last_faults[name] = error.cause[:200] or error.kind

    def _model(self, record: Record, entry: RequestSummary) -> str:
        """Under a wildcard, clients choose the names. Only the first few that were answered count apart."""
        known = self._wildcard_models
        if entry.model and record.model_label.endswith("*"):
            if entry.outcome == "ok" and len(known) < _WILDCARD_MODELS:
                known.add(entry.model)
            if entry.model in known:
                return entry.model
        return record.model_label


def _count_request(tally: Tally, entry: RequestSummary) -> None:
    sums = tally.sums
    sums["repaired" if entry.repairs and entry.outcome == "ok" else entry.outcome] += 1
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
    if entry.repairs:
        tally.sums["repaired"] += 1
    if entry.first_content:
        tally.first_content[bin_of(entry.first_content - began)] += 1
        if entry.completion_tokens:
            tally.sums["streamed_tokens"] += entry.completion_tokens - 1
            tally.sums["streamed_seconds"] += ended - entry.first_content
