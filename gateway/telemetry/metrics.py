"""The metrics of requests. The `gen_ai` names are those of OpenTelemetry's semantic conventions 1.41.

Every label's value is from the config or from a fixed list, so no client and no backend can add a series.
"""

from collections.abc import Sequence

from gateway.config.schema import Config
from gateway.record import AttemptRecord, Record
from gateway.telemetry.instruments import AnyInstrument, Counter, Histogram, Labels, Observable
from normalizers.events import Usage

_SECONDS = tuple(0.01 * 2**power for power in range(17))
_SHORT = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5)
_TOKENS = tuple(4**power for power in range(14))

_MODEL, _KEY, _ERROR, _TOKEN_TYPE = "gen_ai.request.model", "weir.key", "error.type", "gen_ai.token.type"
_TARGET = (_MODEL, "weir.backend")
_CALL = (*_TARGET, "gen_ai.operation.name", "gen_ai.provider.name")


class Metrics:
    """The process's instruments, and what each finished request adds to them."""

    def __init__(self, state_metrics: Sequence[Observable]) -> None:
        outcome, http = (*_CALL, _ERROR), ("http.route", "http.response.status_code")
        self.duration = Histogram("gen_ai.server.request.duration", "s", "A whole request.", outcome, _SECONDS)
        self.first_token = Histogram(
            "gen_ai.server.time_to_first_token", "s", "From a request to its stream's first content.", _CALL, _SECONDS
        )
        self.per_token = Histogram(
            "gen_ai.server.time_per_output_token", "s", "A stream's mean, after its first token.", _CALL, _SHORT
        )
        self.attempt = Histogram("gen_ai.client.operation.duration", "s", "One attempt.", outcome, _SECONDS)
        self.usage = Histogram(
            "gen_ai.client.token.usage", "{token}", "The tokens of a request.", (*_CALL, _TOKEN_TYPE), _TOKENS
        )
        self.loop_lag = Histogram("weir.event_loop.lag", "s", "How late a timer fired.", (), _SHORT)
        self.requests = Counter("weir.requests", "{request}", "Requests that ended.", (*_TARGET, *http, _ERROR))
        self.tokens = Counter("weir.tokens", "{token}", "Tokens used.", (*_TARGET, _KEY, _TOKEN_TYPE))
        self.cost = Counter("weir.cost", "{money}", "Money spent, at the config's prices.", (*_TARGET, _KEY))
        self.repairs = Counter(
            "weir.repairs", "{request}", "Requests that had a repair.", (*_TARGET, "weir.repair", "weir.mode")
        )
        self.retries = Counter(
            "weir.retries", "{attempt}", "Failed attempts that another followed.", (*_TARGET, _ERROR)
        )
        self.cache = Counter("weir.cache.requests", "{request}", "Look-ups in the cache.", (_MODEL, "weir.cache"))
        self.refusals = Counter("weir.limit.refusals", "{request}", "Requests over a key's limit.", (_KEY, _ERROR))
        self.instruments: list[AnyInstrument] = [*vars(self).values(), *state_metrics]

    def expect(self, config: Config) -> None:
        """A rate cannot see a series' first event. For a key that runs out, that may be the only one."""
        for name, key in config.keys.items():
            for error in ("rate_limit_exceeded", "insufficient_quota") if key.limited else ():
                self.refusals.values.setdefault((name, error), 0)

    def add(self, record: Record) -> None:
        model, tries, error = record.model_label, record.attempts, record.error_kind
        target = (model, record.backend or "")
        self.requests.values[*target, record.route, str(record.status), error] += 1
        for repair, mode in record.repairs.fired:
            self.repairs.values[*target, repair, mode] += 1
        if record.cache:
            self.cache.values[model, record.cache] += 1
        if record.limited:
            self.refusals.values[record.key or "", error] += 1
        if not record.operation:
            return
        for attempt in tries:
            self._add_attempt(record, attempt)
        call = (*target, record.operation, tries[-1].deployment.provider if tries else "")
        self.duration.record((*call, error), record.ended - record.began)
        if record.first_content:
            self.first_token.record(call, record.first_content - record.began)
        if record.usage:
            self._add_usage(record, record.usage, target, call)

    def _add_attempt(self, record: Record, attempt: AttemptRecord) -> None:
        target = (record.model_label, attempt.deployment.backend.name)
        labels = (*target, record.operation, attempt.deployment.provider, attempt.error_kind)
        self.attempt.record(labels, attempt.ended - attempt.began)
        if attempt is not record.attempts[-1]:
            self.retries.values[*target, attempt.error_kind] += 1

    def _add_usage(self, record: Record, usage: Usage, target: Labels, call: Labels) -> None:
        key = record.key or ""
        for kind, count in (("input", usage.prompt), ("output", usage.completion)):
            if count:
                self.usage.record((*call, kind), count)
                self.tokens.values[*target, key, kind] += count
        if cost := record.cost:
            self.cost.values[*target, key] += cost
        if record.first_content and usage.completion > 1 and not record.error_kind:
            self.per_token.record(
                call, max(record.attempts[-1].ended - record.first_content, 0) / (usage.completion - 1)
            )
