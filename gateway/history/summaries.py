"""What is remembered of a request: names and numbers, each of a bounded size, and nothing that was said."""

from typing import Literal

from msgspec import Struct

from gateway.record import CLIENT_GONE, AttemptRecord, PassedOver, Record
from normalizers.repairs import Mode, Repair

LONGEST = 200
"""Characters of any text that a client or a backend chose."""
MOST_ATTEMPTS = 16

_REPAIRS = list(Repair)
REPLY_REPAIRS = frozenset(_REPAIRS[_REPAIRS.index(Repair.STOP_STRING) :])
"""Only these count against a backend. The others mend what a client sent."""

Outcome = Literal["open", "ok", "left", "refused", "failed"]
"""`left` means that the client hung up. `refused` is an error under 500."""


class AttemptSummary(Struct, gc=False):
    """One attempt. While it lasts, `ended` is 0."""

    backend: str
    replica: str
    model: str
    profile: str | None
    began: float
    ended: float
    error: str
    cause: str
    resumed_after: int | None


class RequestSummary(Struct, gc=False):
    """One request. While it is in flight, `ended` is 0."""

    number: int
    id: str
    path: str
    model: str | None
    counted_as: str
    """The model's name in the dashboard's counts."""
    key: str | None
    user: str | None
    stream: bool | None
    status: int
    outcome: Outcome
    error: str
    began: float
    ended: float
    first_content: float | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cost: float | None
    cache: str | None
    finish_reason: str | None
    trace_id: str | None
    repairs: list[tuple[str, Mode]]
    attempts: list[AttemptSummary]
    passed_over: list[PassedOver]
    is_usage: bool
    """It asked for a model, within its key's limits."""
    waits_for: str | None = None

    @property
    def troubled(self) -> bool:
        return self.outcome in ("failed", "refused") or len(self.attempts) > 1

    @property
    def repaired(self) -> bool:
        return any(mode == "on" for _, mode in self.repairs)

    @property
    def answered_by(self) -> str | None:
        """The backend of the last attempt, if that succeeded."""
        if not self.attempts or self.attempts[-1].error:
            return None
        return self.attempts[-1].backend

    @property
    def streaming_attempts(self) -> list[AttemptSummary]:
        """The attempt that gave the first content, and those that resumed its stream."""
        if not self.first_content:
            return []
        return [each for each in self.attempts if not each.ended or each.ended >= self.first_content]

    def backend_behind(self, repair: str) -> str:
        """The backend that a repair is counted under: the last, but for a resumed stream the one that was cut."""
        if repair == Repair.RESUME and self.streaming_attempts:
            return self.streaming_attempts[0].backend
        return self.attempts[-1].backend if self.attempts else ""


def summary_of(record: Record, counted_as: str) -> RequestSummary:
    """The arguments go by position, which is quicker, since this runs for every request."""
    usage = record.usage
    return RequestSummary(
        record.number,
        record.id,
        record.path[:LONGEST],
        record.model and record.model[:LONGEST],
        counted_as,
        record.key,
        record.user and record.user[:LONGEST],
        record.stream,
        record.status,
        _outcome(record),
        record.error.kind if record.error else "",
        record.began,
        record.ended,
        record.first_content,
        usage.prompt if usage else None,
        usage.completion if usage else None,
        record.cost,
        record.cache,
        record.finish_reasons[0][:LONGEST] if record.finish_reasons else None,
        record.trace.id,
        record.repairs.fired,
        list(map(_attempt, record.attempts[-MOST_ATTEMPTS:])),
        _passed_over(record) if record.passed_over else [],
        bool(record.operation) and not record.limited,
    )


def _outcome(record: Record) -> Outcome:
    if record.error:
        return "failed" if record.error.status >= 500 else "refused"
    return "left" if record.status == CLIENT_GONE else "ok"


def _passed_over(record: Record) -> list[PassedOver]:
    return [target._replace(model=target.model[:LONGEST]) for target in record.passed_over[:MOST_ATTEMPTS]]


def _attempt(attempt: AttemptRecord) -> AttemptSummary:
    deployment = attempt.deployment
    return AttemptSummary(
        deployment.backend.name,
        deployment.backend.address,
        deployment.model[:LONGEST],
        attempt.traits.profile.name if attempt.traits else None,
        attempt.began,
        attempt.ended,
        attempt.error_kind if attempt.ended else "",
        attempt.error.cause[:LONGEST] if attempt.error else "",
        attempt.resumed_after,
    )
