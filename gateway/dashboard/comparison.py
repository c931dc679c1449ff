"""A capture as the page shows it, with its secrets removed. This decodes a whole reply, so it runs in a thread."""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.history.captures import REPLY_BYTES, SAID_BYTES, Call, Kept
from gateway.history.excerpts import Excerpt, first_bytes, said
from gateway.history.summaries import RequestSummary
from gateway.recording.secrets import Secrets
from normalizers.codec import Json, loads
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import Generation

_SLICE = 16 << 10


def words(kept: Kept, request: RequestSummary) -> Json:
    """The reply before and after its repairs. `before` is None where weir had no chat or completion to repair.

    A resumed stream also has `parts`: what each attempt said. `before` is then all of them as one.
    """
    secrets, in_failure = Secrets(kept.secrets), Secrets(kept.secrets, short_too=True)
    excerpts = {call.attempt: _before(call) for call in _calls_that_spoke(kept, request)}
    parts = {attempt: loads(excerpt.data) for attempt, excerpt in excerpts.items() if excerpt}
    raw = list(parts.values())
    joined = _as_one(raw) if len(raw) > 1 else next(iter(raw), None)
    before = secrets.out_of(joined)
    has_parts = len(raw) > 1 and before == joined  # A secret could lie across a cut.
    return {
        "before": before,
        "after": secrets.out_of(loads(kept.said.data)),
        "parts": [
            {"attempt": attempt, "said": in_failure.out_of(part[0])} for attempt, part in parts.items() if has_parts
        ],
        "whole": kept.said.whole and all(excerpt.whole for excerpt in excerpts.values() if excerpt),
        "relayed": kept.relayed,
        "error": in_failure.out_of(kept.error),
        "attempt_errors": in_failure.out_of(kept.attempt_errors),
        "has_recording": kept.recording is not None,
    }


def _calls_that_spoke(kept: Kept, request: RequestSummary) -> list[Call]:
    """The last call of the last attempt, and before it those of any attempts that it went on from."""
    speakers = request.speakers or request.attempts[-1:]
    last_calls = {call.attempt: call for call in kept.calls}
    return [call for attempt, call in last_calls.items() if request.attempts[attempt] in speakers]


def _as_one(parts: list[list[Json]]) -> list[Json]:
    """Only a reply with one choice is resumed. A call that was cut is written again, so the last part has them all."""
    choices = [part[0] for part in parts]
    return [choices[-1] | {kind: "".join(choice[kind] for choice in choices) for kind in ("reasoning", "content")}]


def wire(kept: Kept) -> Json:
    """The bodies, as they were sent."""
    secrets, in_failure = Secrets(kept.secrets), Secrets(kept.secrets, short_too=True)

    def request(excerpt: Excerpt) -> Json:
        return {"text": secrets.out_of(excerpt.data.decode(errors="backslashreplace")), "whole": excerpt.whole}

    def reply(excerpt: Excerpt, error: str | None) -> Json:
        shown = first_bytes([excerpt.data], REPLY_BYTES)
        (data,) = (secrets if error is None else in_failure).out_of_reply([shown.data])
        return {"text": data.decode(errors="backslashreplace"), "whole": excerpt.whole and shown.whole}

    def describe(call: Call) -> Json:
        head = {"attempt": call.attempt, "path": secrets.out_of(call.path), "status": call.status}
        return head | {"sent": request(call.sent), "received": reply(call.received, kept.attempt_errors[call.attempt])}

    return {
        "path": secrets.out_of(kept.path),
        "body": request(kept.body),
        "written": reply(kept.written, kept.error),
        "calls": list(map(describe, kept.calls)),
    }


def _before(call: Call) -> Excerpt | None:
    if call.status != 200 or not call.shell:
        return None
    try:
        excerpt = said(_events(call, replace(call.shell, body=loads(call.fitted.data))), SAID_BYTES)
    except (GatewayError, LookupError, TypeError):
        if call.fitted.whole:
            raise
        return None  # The decoder needed a part of the request that was left out.
    return None if excerpt.data == b"[]" else Excerpt(excerpt.data, excerpt.whole and call.received.whole)


def _events(call: Call, request: Generation) -> Iterator[Event]:
    decoder, (data, whole) = call.adapter.decoder(request), call.received
    for start in range(0, len(data), _SLICE):
        yield from decoder.feed(data[start : start + _SLICE])
    if whole and call.ended:
        yield from decoder.feed(b"")
