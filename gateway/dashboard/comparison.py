"""A capture as the page shows it, with its secrets removed. This decodes a whole reply, so it runs in a thread."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gateway.dashboard.captures import SAID_BYTES, Call, Kept
from gateway.dashboard.excerpts import Excerpt, said
from normalizers.codec import Json, loads
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import Generation

_SLICE = 16 << 10


def words(kept: Kept) -> Json:
    """The reply before and after its repairs. `before` is None where weir had no chat or completion to repair."""
    last = kept.calls[-1] if kept.calls and kept.calls[-1].attempt == len(kept.attempt_errors) - 1 else None
    before = last and _before(last)
    return {
        "before": _clean(loads(before.data), kept) if before else None,
        "after": _clean(loads(kept.said.data), kept),
        "whole": kept.said.whole and (not before or before.whole),
        "relayed": kept.relayed,
        "error": _clean(kept.error, kept),
        "attempt_errors": _clean(kept.attempt_errors, kept),
    }


def wire(kept: Kept) -> Json:
    """The bodies, as they were sent."""

    def text(excerpt: Excerpt) -> Json:
        return {"text": _clean(excerpt.data.decode(errors="backslashreplace"), kept), "whole": excerpt.whole}

    def describe(call: Call) -> Json:
        head = {"attempt": call.attempt, "path": _clean(call.path, kept), "status": call.status}
        return head | {"sent": text(call.sent), "received": text(call.received)}

    return {"body": text(kept.body), "written": text(kept.written), "calls": list(map(describe, kept.calls))}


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


def _clean(value: Any, kept: Kept) -> Any:
    if isinstance(value, list):
        return [_clean(item, kept) for item in value]
    if isinstance(value, dict):
        return {name: _clean(item, kept) for name, item in value.items()}
    if isinstance(value, str):
        for adapter in {call.adapter for call in kept.calls}:
            value = adapter.link.redact(value)
        for secret in kept.secrets:
            value = value.replace(secret, "[secret]")
    return value
