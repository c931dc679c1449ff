"""A captured reply before and after its repairs, without secrets. It is decoded whole, so this runs in a thread."""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.history.captures import SAID_BYTES, KeptCapture, KeptExchange
from gateway.history.excerpts import Excerpt, reply_excerpt
from gateway.history.summaries import RequestSummary
from gateway.recording.secrets import Secrets
from normalizers.codec import Json, loads
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.request.kinds import Generation

_SLICE = 16 << 10


def compare(capture: KeptCapture, request: RequestSummary) -> Json:
    """`before` is None where weir had no chat or completion to repair.

    A resumed stream also has `parts`: what each attempt said. `before` is then all of them as one.
    """
    secrets = Secrets(capture.secrets)
    short_secrets_too = Secrets(capture.secrets, short_too=True)
    whole = capture.said.whole
    replies: dict[int, list[Json]] = {}
    for exchange in _answering_exchanges(capture, request):
        if excerpt := _decoded(exchange):
            replies[exchange.attempt] = loads(excerpt.data)
            whole = whole and excerpt.whole
    joined = _as_one(list(replies.values()))
    before = secrets.out_of(joined)
    parts = []
    if len(replies) > 1 and before == joined:  # If a secret was removed, it could lie across the cut.
        parts = [{"attempt": index, "said": short_secrets_too.out_of(reply[0])} for index, reply in replies.items()]
    return {
        "before": before,
        "after": secrets.out_of(loads(capture.said.data)),
        "parts": parts,
        "whole": whole,
        "relayed": capture.relayed,
        "error": short_secrets_too.out_of(capture.error),
        "attempt_errors": short_secrets_too.out_of(capture.attempt_errors),
        "has_recording": capture.recording is not None,
    }


def _answering_exchanges(capture: KeptCapture, request: RequestSummary) -> list[KeptExchange]:
    """The last exchange of the last attempt, and before it those of any attempts whose stream it resumed."""
    attempts = request.streaming_attempts or request.attempts[-1:]
    last_exchanges = {exchange.attempt: exchange for exchange in capture.exchanges}
    return [exchange for index, exchange in last_exchanges.items() if request.attempts[index] in attempts]


def _as_one(replies: list[list[Json]]) -> list[Json] | None:
    """Only a reply with one choice is resumed. A call that was cut is written again, so the last part has them all."""
    if not replies:
        return None
    if len(replies) == 1:
        return replies[0]
    choices = [reply[0] for reply in replies]
    texts = {kind: "".join(choice[kind] for choice in choices) for kind in ("reasoning", "content")}
    return [choices[-1] | texts]


def _decoded(exchange: KeptExchange) -> Excerpt | None:
    """What the backend said, before any repair."""
    if exchange.status != 200 or not exchange.empty_request:
        return None
    request = replace(exchange.empty_request, body=loads(exchange.request_body.data))
    try:
        excerpt = reply_excerpt(_events(exchange, request), SAID_BYTES)
    except (GatewayError, LookupError, TypeError):
        if exchange.request_body.whole:
            raise
        return None  # The decoder needed a part of the request that was left out.
    if excerpt.data == b"[]":
        return None
    return Excerpt(excerpt.data, excerpt.whole and exchange.received.whole)


def _events(exchange: KeptExchange, request: Generation) -> Iterator[Event]:
    decoder = exchange.adapter.decoder(request)
    data = exchange.received.data
    for start in range(0, len(data), _SLICE):
        yield from decoder.feed(data[start : start + _SLICE])
    if exchange.received.whole and exchange.ended:
        yield from decoder.feed(b"")
