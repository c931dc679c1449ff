"""The prompts and replies of recent requests, kept as bytes so that their size is known. Secrets are still in them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from adapters.base import Adapter, BackendRequest
from gateway.capture import BackendCapture, Capture
from gateway.history.excerpts import Excerpt, first_bytes, first_characters, json_bytes, reply_excerpt
from gateway.history.summaries import MOST_ATTEMPTS
from gateway.record import Record
from normalizers.errors import GatewayError
from normalizers.request.kinds import Generation, RelayedRequest

if TYPE_CHECKING:
    from adapters.replay.format import Recording

BUFFER_BYTES = 64 << 20
REQUEST_BYTES = 256 << 10
REPLY_BYTES = 2 << 20
LAST_REPLY_BYTES = 16 << 20
"""Of the reply that is compared. A stream takes some 250 bytes for each token."""
SAID_BYTES = 1 << 20
"""Of a reply's texts and calls, without their framing."""
_REPLAYABLE_REQUEST_BYTES = 2 << 20
_REPLAYABLE_REPLY_BYTES = 8 << 20
_LONGEST_TEXT = 2000
_MOST_KEPT = 1000
_MOST_EXCHANGES = 6
_OVERHEAD = 4096
_BYTES_A_CHARACTER = 4


class Replayable(Protocol):
    """What a recording can be made from."""

    size: int

    def finished(self) -> "Recording": ...


@dataclass(slots=True)
class KeptExchange:
    """One HTTP exchange with a backend."""

    attempt: int
    adapter: Adapter
    empty_request: Generation | None
    """What a decoder needs, but for its body. None where the reply is shown only as bytes."""
    request_body: Excerpt
    """The body of `empty_request`."""
    path: str
    sent: Excerpt
    status: int | None
    received: Excerpt
    ended: bool


@dataclass(slots=True)
class KeptCapture:
    """One request's capture, cut down to size."""

    method: str
    target: str
    content_type: str
    body: Excerpt
    written: Excerpt
    said: Excerpt
    """The reply as the client got it: each choice's texts, calls and ending."""
    error: str | None
    attempt_errors: list[str | None]
    exchanges: list[KeptExchange]
    secrets: set[str]
    relayed: bool
    recording: Replayable | None

    @property
    def size(self) -> int:
        excerpts = [self.body, self.written, self.said]
        texts = [self.target, self.content_type, self.error, *self.attempt_errors, *self.secrets]
        for exchange in self.exchanges:
            excerpts += [exchange.request_body, exchange.sent, exchange.received]
            texts.append(exchange.path)
        size = _OVERHEAD + sum(len(excerpt.data) for excerpt in excerpts)
        size += _BYTES_A_CHARACTER * sum(len(text) for text in texts if text)
        if self.recording:
            size += self.recording.size
        return size


class CaptureBuffer:
    """The latest captures, by their request's number. The oldest make room."""

    def __init__(self) -> None:
        self.kept: dict[int, KeptCapture] = {}
        self._size = 0

    def put(self, record: Record, capture: Capture, recording: Replayable | None) -> None:
        kept = _keep(record, capture, recording)
        self.kept[record.number] = kept
        self._size += kept.size
        while self._size > BUFFER_BYTES or len(self.kept) > _MOST_KEPT:
            oldest = next(iter(self.kept))
            self._size -= self.kept.pop(oldest).size


def is_small_enough_to_replay(record: Record, capture: Capture) -> bool:
    replies = sum(exchange.size for attempt in record.attempts for exchange in attempt.exchanges)
    return len(capture.body) <= _REPLAYABLE_REQUEST_BYTES and replies <= _REPLAYABLE_REPLY_BYTES


def _keep(record: Record, capture: Capture, recording: Replayable | None) -> KeptCapture:
    attempts = record.attempts[-MOST_ATTEMPTS:]
    exchanges = [(index, exchange) for index, attempt in enumerate(attempts) for exchange in attempt.exchanges]
    last = exchanges[-1][1] if exchanges else None
    is_large = len(capture.body) > REQUEST_BYTES
    kept_exchanges = []
    for index, exchange in exchanges[-_MOST_EXCHANGES:]:
        room = LAST_REPLY_BYTES if exchange is last else REPLY_BYTES
        kept_exchanges.append(_keep_exchange(index, attempts[index].deployment.adapter, exchange, is_large, room))
    return KeptCapture(
        method=capture.method,
        target=capture.target,
        content_type=capture.content_type,
        body=first_bytes([capture.body], REQUEST_BYTES),
        written=first_bytes(capture.written, REPLY_BYTES),
        said=reply_excerpt(capture.events, SAID_BYTES),
        error=_message(record.error),
        attempt_errors=[_message(attempt.error) for attempt in attempts],
        exchanges=kept_exchanges,
        secrets=record.secrets(),
        relayed=last is not None and isinstance(last.request, RelayedRequest),
        recording=recording,
    )


def _message(error: GatewayError | None) -> str | None:
    return first_characters(error.message, _LONGEST_TEXT) if error else None


def _keep_exchange(attempt: int, adapter: Adapter, exchange: BackendCapture, is_large: bool, room: int) -> KeptExchange:
    request = exchange.request
    empty_request, request_body = None, {}
    if isinstance(request, Generation) and not isinstance(request, RelayedRequest):
        empty_request, request_body = replace(request, body={}), request.body
    received = first_bytes((piece for _, piece in exchange.pieces), room)
    return KeptExchange(
        attempt=attempt,
        adapter=adapter,
        empty_request=empty_request,
        request_body=json_bytes(request_body, REQUEST_BYTES, is_large),
        path=first_characters(exchange.message.path, _LONGEST_TEXT),
        sent=_sent(exchange.message, is_large),
        status=exchange.status,
        received=Excerpt(received.data, received.whole and not exchange.overflowed),
        ended=exchange.ended,
    )


def _sent(message: BackendRequest, is_large: bool) -> Excerpt:
    if message.data is not None:
        return first_bytes([message.data], REQUEST_BYTES)
    return json_bytes(message.body, REQUEST_BYTES, is_large)
