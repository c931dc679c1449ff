"""A capture as the page shows it, with its secrets removed. This decodes a whole reply, so it runs in a thread."""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.history.captures import SAID_BYTES, Call, Kept
from gateway.history.excerpts import Excerpt, said
from gateway.recording.secrets import Secrets
from normalizers.codec import Json, loads
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import Generation

_SLICE = 16 << 10


def words(kept: Kept) -> Json:
    """The reply before and after its repairs. `before` is None where weir had no chat or completion to repair."""
    last = kept.calls[-1] if kept.calls and kept.calls[-1].attempt == len(kept.attempt_errors) - 1 else None
    before = last and _before(last)
    secrets, in_failure = Secrets(kept.secrets), Secrets(kept.secrets, short_too=True)
    return {
        "before": secrets.out_of(loads(before.data)) if before else None,
        "after": secrets.out_of(loads(kept.said.data)),
        "whole": kept.said.whole and (not before or before.whole),
        "relayed": kept.relayed,
        "error": in_failure.out_of(kept.error),
        "attempt_errors": in_failure.out_of(kept.attempt_errors),
    }


def wire(kept: Kept) -> Json:
    """The bodies, as they were sent."""
    secrets, in_failure = Secrets(kept.secrets), Secrets(kept.secrets, short_too=True)

    def request(excerpt: Excerpt) -> Json:
        return {"text": secrets.out_of(excerpt.data.decode(errors="backslashreplace")), "whole": excerpt.whole}

    def reply(excerpt: Excerpt, error: str | None) -> Json:
        (data,) = (secrets if error is None else in_failure).out_of_reply([excerpt.data])
        return {"text": data.decode(errors="backslashreplace"), "whole": excerpt.whole}

    def describe(call: Call) -> Json:
        head = {"attempt": call.attempt, "path": secrets.out_of(call.path), "status": call.status}
        return head | {"sent": request(call.sent), "received": reply(call.received, kept.attempt_errors[call.attempt])}

    calls = list(map(describe, kept.calls))
    return {"body": request(kept.body), "written": reply(kept.written, kept.error), "calls": calls}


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
