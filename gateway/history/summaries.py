"""What is remembered of a request: names and numbers, each of a bounded size, and nothing that was said."""

import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict

from gateway.record import CLIENT_GONE, AttemptRecord, PassedOver, Record
from normalizers.codec import Json
from normalizers.repairs import Mode, Repair

LONGEST = 200
"""Characters of any text that a client or a backend chose."""
MOST_ATTEMPTS = 16

_REPAIRS = list(Repair)
REPLY_REPAIRS = frozenset(_REPAIRS[_REPAIRS.index(Repair.STOP_STRING) :])
"""Only these count against a backend. The others mend what a client sent."""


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
    def speakers(self) -> list[AttemptSummary]:
        """The attempt that gave the first content, and those that went on with it."""
        first = self.first_content
        return [each for each in self.attempts if first and (each.ended >= first or not each.ended)]

    def backend_behind(self, repair: str) -> str:
        """The backend that a repair is counted under: the last, but for a resumed stream the one that was cut."""
        if repair == Repair.RESUME and self.speakers:
            return self.speakers[0].backend
        return self.attempts[-1].backend if self.attempts else ""

    def matches(self, wanted: Mapping[str, str]) -> bool:
        """`wanted` is a query string's fields. Each word of `q` must occur somewhere."""
        exact = {"model": self.counted_as, "key": self.key, "user": self.user}
        if any(field in wanted and wanted[field] != (value or "") for field, value in exact.items()):
            return False
        if wanted.get("show") == "errors" and not self.troubled:
            return False
        if "used" in wanted and not self.is_usage:
            return False
        return self._has_backend_and_repair(wanted) and self._has_words(wanted.get("q", "")[:LONGEST])

    def _has_backend_and_repair(self, wanted: Mapping[str, str]) -> bool:
        """With a repair, `backend` is the one that it is counted under. Otherwise it is any that was tried."""
        backend, repair = wanted.get("backend"), wanted.get("repair")
        if not repair and wanted.get("show") != "repaired":
            return backend is None or any(each.backend == backend for each in self.attempts)
        names = [name for name, mode in self.repairs if mode == wanted.get("mode", "on")]
        if repair:
            names = [name for name in names if name == repair]
        if wanted.get("of") == "reply":
            names = [name for name in names if name in REPLY_REPAIRS]
        return any(backend in (None, self.backend_behind(name)) for name in names)

    def _has_words(self, words: str) -> bool:
        if not words:
            return True
        texts = [self.id, self.path, self.model, self.key, self.user, str(self.status), self.error, self.trace_id]
        texts += [name for name, _ in self.repairs]
        for attempt in self.attempts:
            texts += [attempt.backend, attempt.replica, attempt.error]
        text = " ".join(filter(None, texts)).lower()
        return all(word in text for word in words.lower().split())

    def describe(self) -> Json:
        """It ended `at`, or has got so far. Other times are in seconds since it began."""
        now = time.monotonic()

        def since(moment: float) -> float:
            return round((moment or now) - self.began, 5)

        return asdict(self) | {
            "at": round(time.time() - now + (self.ended or now), 2),
            "began": 0,
            "ended": since(self.ended),
            "first_content": self.first_content and since(self.first_content),
            "repairs": dict(self.repairs),
            "attempts": [
                asdict(one) | {"began": since(one.began), "ended": since(one.ended), "open": not one.ended}
                for one in self.attempts
            ],
            "passed_over": [each._asdict() for each in self.passed_over],
        }


def summary_of(record: Record, counted_as: str) -> RequestSummary:
    usage, error = record.usage, record.error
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
        list(map(_passed_over, record.passed_over[:MOST_ATTEMPTS])),
        bool(record.operation) and not record.limited,
    )


def _outcome(record: Record) -> str:
    if not record.ended:
        return "open"
    if record.error:
        return "failed" if record.error.status >= 500 else "refused"
    return "left" if record.status == CLIENT_GONE else "ok"


def _passed_over(target: PassedOver) -> PassedOver:
    return target._replace(model=target.model[:LONGEST])


def _attempt(one: AttemptRecord) -> AttemptSummary:
    deployment = one.deployment
    return AttemptSummary(
        deployment.backend.name,
        deployment.backend.address,
        deployment.model[:LONGEST],
        one.traits.profile.name if one.traits else None,
        one.began,
        one.ended,
        one.error_kind if one.ended else "",
        one.error.cause[:LONGEST] if one.error else "",
        one.resumed_after,
    )
