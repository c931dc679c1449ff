"""The words of recent requests, kept as plain bytes so that their size is known. Secrets are still in them."""

from dataclasses import dataclass
from typing import cast

from msgspec.structs import replace

from adapters.base import Adapter
from gateway.capture import BackendCapture, Capture
from gateway.history.excerpts import Excerpt, first_bytes, first_characters, json_bytes, said
from gateway.history.summaries import MOST_ATTEMPTS
from gateway.record import Record
from normalizers.request.kinds import Generation, RelayedRequest

BUFFER_BYTES = 64 << 20
REQUEST_BYTES, REPLY_BYTES, SAID_BYTES = 256 << 10, 2 << 20, 256 << 10
_MESSAGE = 2000
_MOST_KEPT, _MOST_EXCHANGES = 1000, 6
_OVERHEAD = 4096


@dataclass(slots=True)
class Call:
    """One HTTP exchange with a backend."""

    attempt: int
    adapter: Adapter
    shell: Generation | None
    """The request that a decoder needs, with its body in `fitted`. None where the reply is shown only as bytes."""
    fitted: Excerpt
    path: str
    sent: Excerpt
    status: int | None
    received: Excerpt
    ended: bool


@dataclass(slots=True)
class Kept:
    body: Excerpt
    written: Excerpt
    said: Excerpt
    error: str | None
    attempt_errors: list[str | None]
    calls: list[Call]
    secrets: set[str]
    relayed: bool

    @property
    def size(self) -> int:
        of_calls = (part for call in self.calls for part in (call.fitted, call.sent, call.received))
        texts = filter(None, (self.error, *self.secrets, *self.attempt_errors, *(call.path for call in self.calls)))
        parts = (self.body, self.written, self.said, *of_calls)
        return _OVERHEAD + sum(len(part.data) for part in parts) + 4 * sum(map(len, texts))


class CaptureBuffer:
    """The oldest make room."""

    def __init__(self) -> None:
        self.kept: dict[int, Kept] = {}
        self.size = 0

    def put(self, number: int, record: Record, capture: Capture) -> None:
        kept = self.kept[number] = _keep(record, capture)
        self.size += kept.size
        while self.size > BUFFER_BYTES or len(self.kept) > _MOST_KEPT:
            self.size -= self.kept.pop(next(iter(self.kept))).size


def _keep(record: Record, capture: Capture) -> Kept:
    tries, large = record.attempts[-MOST_ATTEMPTS:], len(capture.body) > REQUEST_BYTES
    exchanges = [(at, exchange) for at, attempt in enumerate(tries) for exchange in attempt.exchanges][
        -_MOST_EXCHANGES:
    ]
    return Kept(
        first_bytes([capture.body], REQUEST_BYTES),
        first_bytes(capture.written, REPLY_BYTES),
        said(capture.events, SAID_BYTES),
        first_characters(record.error.message, _MESSAGE) if record.error else None,
        [first_characters(attempt.error.message, _MESSAGE) if attempt.error else None for attempt in tries],
        [_call(at, tries[at].deployment.adapter, exchange, large) for at, exchange in exchanges],
        record.secrets(),
        any(isinstance(exchange.request, RelayedRequest) for _, exchange in exchanges[-1:]),
    )


def _call(attempt: int, adapter: Adapter, exchange: BackendCapture, large: bool) -> Call:
    request, received = exchange.request, first_bytes((piece for _, piece in exchange.pieces), REPLY_BYTES)
    repairable = isinstance(request, Generation) and not isinstance(request, RelayedRequest)
    shell = cast(Generation, replace(request, body={})) if repairable else None
    return Call(
        attempt,
        adapter,
        shell,
        json_bytes(request.body if shell else {}, REQUEST_BYTES, large),
        first_characters(exchange.message.path, _MESSAGE),
        json_bytes(exchange.message.body, REQUEST_BYTES, large),
        exchange.status,
        Excerpt(received.data, received.whole and not exchange.overflowed),
        exchange.ended,
    )
