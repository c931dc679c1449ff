"""What is remembered of a request: names and numbers, each of a bounded size, and nothing that was said."""

import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict

from gateway.record import CLIENT_GONE, AttemptRecord, Record
from normalizers.codec import Json
from normalizers.repairs import Mode

LONGEST = 200
"""Characters of any text that a client or a backend chose."""
MOST_ATTEMPTS = 16


class AttemptSummary(Struct, gc=False):
    backend: str
    model: str
    profile: str | None
    began: float
    ended: float
    error: str
    cause: str


class RequestSummary(Struct, gc=False):
    number: int
    """Clients choose request ids, so only this is unique."""
    id: str
    path: str
    model: str | None
    key: str | None
    stream: bool | None
    status: int
    outcome: str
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

    @property
    def troubled(self) -> bool:
        return self.outcome in ("failed", "refused") or len(self.attempts) > 1

    def matches(self, wanted: Mapping[str, str]) -> bool:
        """`wanted` is a query string's fields. Each word of `q` must occur somewhere."""
        backends, repairs = [each.backend for each in self.attempts], [name for name, _ in self.repairs]
        shown = {"errors": self.troubled, "repaired": bool(repairs)}.get(wanted.get("show", ""), True)
        exact = (("backend", backends), ("repair", repairs))
        if not shown or any(wanted.get(field) and wanted[field] not in names for field, names in exact):
            return False
        if not (words := wanted.get("q", "")[:LONGEST].lower().split()):
            return True
        own = (self.id, self.path, self.model, self.key, str(self.status), self.error, self.trace_id)
        text = " ".join(filter(None, (*own, *backends, *repairs, *(each.error for each in self.attempts)))).lower()
        return all(word in text for word in words)

    def describe(self) -> Json:
        """It ended `at`. Other times are in seconds since it began."""

        def since(moment: float | None) -> float | None:
            return round(moment - self.began, 5) if moment else None

        return asdict(self) | {
            "at": round(time.time() - time.monotonic() + self.ended, 2),
            "began": 0,
            "ended": since(self.ended),
            "first_content": since(self.first_content),
            "repairs": dict(self.repairs),
            "attempts": [asdict(one) | {"began": since(one.began), "ended": since(one.ended)} for one in self.attempts],
        }


def entry_of(number: int, record: Record) -> RequestSummary:
    usage, error = record.usage, record.error
    if error:
        outcome = "failed" if error.status >= 500 else "refused"
    else:
        outcome = "left" if record.status == CLIENT_GONE else "ok"
    return RequestSummary(
        number,
        record.id,
        record.path[:LONGEST],
        record.model and record.model[:LONGEST],
        record.key,
        record.stream,
        record.status,
        outcome,
        error.kind if error else "",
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
    )


def _attempt(one: AttemptRecord) -> AttemptSummary:
    deployment = one.deployment
    return AttemptSummary(
        deployment.backend.name,
        deployment.model[:LONGEST],
        one.traits.profile.name if one.traits else None,
        one.began,
        one.ended,
        "" if one.succeeded else one.error_kind,
        one.error.cause[:LONGEST] if one.error else "",
    )
