"""A request as a server span, with a client span for each attempt and an event for each repair.

Spans are filled in and ended with the request. The `gen_ai` names are those of the semantic conventions 1.41.
"""

import time
from collections.abc import Mapping
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode

from gateway.capture import Capture
from gateway.record import AttemptRecord, Record, Trace
from gateway.telemetry import content
from normalizers.codec import Json
from normalizers.repairs import Repairs
from normalizers.request.kinds import Generation, Request

_PARAMETERS = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Tracer:
    """Opens a trace for each request."""

    def __init__(self, tracer: trace.Tracer, with_content: bool) -> None:
        self._tracer, self._with_content = tracer, with_content

    def begin(self, record: Record, method: str, headers: Mapping[str, str]) -> Trace:
        method = method if method in _METHODS else "_OTHER"
        carried = {name: value for name in propagate.get_global_textmap().fields if (value := headers.get(name))}
        parent = propagate.extract({name: value for name, value in carried.items() if value.isascii()}, Context())
        name, attributes = f"{method} {record.route}".strip(), {"http.request.method": method}
        span = self._tracer.start_span(name, parent, SpanKind.SERVER, attributes)
        if self._with_content and span.is_recording():
            record.capture = Capture()
        return _Spans(self._tracer, span, trace.set_span_in_context(span, parent), self._with_content)


class _Spans(Trace):
    """A request's span, and one below it for each attempt."""

    def __init__(self, tracer: trace.Tracer, root: Span, context: Context, with_content: bool) -> None:
        super().__init__(trace.format_trace_id(root.get_span_context().trace_id), {})
        self._tracer, self._root, self._context, self._with_content = tracer, root, context, with_content
        self._epoch = time.time() - time.monotonic()
        self._operation = ""
        self._asked: Json = {}
        self._spans: dict[AttemptRecord, Span] = {}

    def describe(self, request: Request) -> None:
        self._operation = request.operation
        if isinstance(request, Generation) and self._root.is_recording():
            asked = {name: request.body.get(name) for name in _PARAMETERS}
            asked |= {"max_tokens": request.max_tokens, "choice.count": request.n if request.n > 1 else None}
            numbers: Json = {name: value for name, value in asked.items() if type(value) in (int, float)}
            self._asked = {f"gen_ai.request.{name}": value for name, value in numbers.items() if abs(value) < 2**63}

    def headers(self, attempt: AttemptRecord) -> dict[str, str]:
        headers: dict[str, str] = {}
        propagate.inject(headers, trace.set_span_in_context(self._span(attempt), self._context))
        headers.pop("baggage", None)  # It is the application's, and no business of a vendor's.
        return headers

    def end(self, record: Record) -> None:
        if self._root.is_recording():
            for attempt in record.attempts:
                self._end_attempt(record, attempt)
            self._end_root(record)
        self._spans.clear()

    def _at(self, moment: float) -> int:
        return int((self._epoch + moment) * 1e9)

    def _span(self, attempt: AttemptRecord) -> Span:
        if attempt not in self._spans:
            name = _text(f"{self._operation} {attempt.deployment.target.model or ''}".strip())
            began = self._at(attempt.began)
            self._spans[attempt] = self._tracer.start_span(name, self._context, SpanKind.CLIENT, start_time=began)
        return self._spans[attempt]

    def _end_root(self, record: Record) -> None:
        attributes = {
            "http.route": record.route,
            "http.response.status_code": record.status,
            "url.path": record.path,
            "weir.request_id": record.id,
            "weir.model": record.model_label,
            "weir.key": record.key,
            "user.id": record.user,
            "weir.cache": record.cache,
            "weir.cost": record.cost,
            "error.type": record.error_kind,
        }
        if record.error and record.error.status >= 500:
            self._root.set_status(StatusCode.ERROR, record.error.cause or None)
        self._close(self._root, attributes, None if record.attempts else record.repairs, record.ended)

    def _end_attempt(self, record: Record, attempt: AttemptRecord) -> None:
        deployment, span = attempt.deployment, self._span(attempt)
        url = deployment.adapter.client.url
        attributes = self._asked | {
            "gen_ai.operation.name": self._operation,
            "gen_ai.provider.name": deployment.provider,
            "gen_ai.request.model": deployment.model,
            "gen_ai.request.stream": record.stream or None,
            "server.address": url.host,
            "server.port": url.port,
            "weir.backend": deployment.backend.name,
            "weir.profile": attempt.traits and attempt.traits.profile.name,
            "error.type": attempt.error_kind,
        }
        if attempt is record.attempts[-1]:
            attributes |= _outcome(record, attempt)
            if self._with_content and record.capture:
                span.set_attributes(content.attributes(record.capture))
        if attempt.error:
            span.set_status(StatusCode.ERROR, attempt.error.cause or None)  # Its message may quote the prompt.
        self._close(span, attributes, attempt.repairs, attempt.ended)

    def _close(self, span: Span, attributes: Json, repairs: Repairs | None, ended: float) -> None:
        given = {name: value for name, value in attributes.items() if value not in (None, "")}
        span.set_attributes({name: _text(value) if type(value) is str else value for name, value in given.items()})
        for repair, mode in repairs.fired if repairs else ():
            span.add_event("weir.repair", {"weir.repair": repair, "weir.mode": mode}, self._at(ended))
        span.end(self._at(ended))


def _text(text: str) -> str:
    """One lone surrogate would cost the whole batch of spans."""
    return text[:200].encode(errors="replace").decode()


def _outcome(record: Record, attempt: AttemptRecord) -> dict[str, Any]:
    usage, first = record.usage, record.first_content
    return {
        "gen_ai.response.finish_reasons": [_text(reason) for reason in record.finish_reasons] or None,
        "gen_ai.response.time_to_first_chunk": first and first - attempt.began,
        "gen_ai.usage.input_tokens": usage and usage.prompt,
        "gen_ai.usage.output_tokens": usage and usage.completion,
        "gen_ai.usage.cache_read.input_tokens": (usage and usage.cached) or None,
        "gen_ai.usage.reasoning.output_tokens": (usage and usage.reasoning) or None,
    }
