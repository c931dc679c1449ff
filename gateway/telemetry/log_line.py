"""The fields of a request's line in the log."""

import re

from gateway.record import Record
from normalizers.codec import Json


def log_fields(record: Record) -> Json:
    """What a request does not have is left out."""
    fields: Json = {"path": record.path[:200], "request_id": record.id}
    if record.trace.id:
        fields["trace_id"] = record.trace.id
    fields["status"] = record.status
    fields["ms"] = round((record.ended - record.began) * 1000, 1)
    if record.key is not None:
        fields["key"] = record.key
    if record.user is not None:
        fields["user"] = record.user
    if record.model is not None:
        fields["model"] = record.model[:200]
    if record.stream is not None:
        fields["stream"] = record.stream
    if record.attempts:
        _add_attempts(record, fields)
    _add_reply(record, fields)
    fields["repairs"] = record.repairs.made
    if observed := record.repairs.observed:
        fields["observed"] = observed
    if record.error:
        fields["error"] = _label(record.error.code) or "refused"
        if param := _label(record.error.param):
            fields["param"] = param
    return fields


def _add_attempts(record: Record, fields: Json) -> None:
    last = record.attempts[-1]
    fields["backend"] = last.deployment.backend.name
    if last.deployment.backend.address:
        fields["replica"] = last.deployment.backend.address
    if last.traits:
        fields["profile"] = last.traits.profile.name
    if sent := record.attempts_sent:
        fields["attempts"] = sent
    for each in record.attempts:
        if each.error and each.error.cause:
            fields.setdefault("failures", []).append(f"{each.deployment.backend.name}: {each.error.cause}")


def _add_reply(record: Record, fields: Json) -> None:
    if record.first_content:
        fields["first_content_ms"] = round((record.first_content - record.began) * 1000, 1)
    if reasons := ",".join(dict.fromkeys(record.finish_reasons)):
        fields["finish_reason"] = reasons[:100]
    if record.usage:
        fields["prompt_tokens"], fields["completion_tokens"] = record.usage.prompt, record.usage.completion
    if (cost := record.cost) is not None:
        fields["cost"] = cost
    if record.cache:
        fields["cache"] = record.cache


def _label(text: str | None) -> str | None:
    """A backend can put anything in an error's fields. Only what looks like a name is logged."""
    return text if text and re.fullmatch(r"[\w.\[\]-]{1,80}", text, re.ASCII) else None
