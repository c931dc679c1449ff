"""The words of recent requests, kept as plain bytes so that their size is known. Secrets are still in them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, cast

from msgspec.structs import replace

from adapters.base import Adapter
from gateway.capture import BackendCapture, Capture
from gateway.history.excerpts import Excerpt, first_bytes, first_characters, json_bytes, said
from gateway.history.summaries import MOST_ATTEMPTS
from gateway.record import Record
from normalizers.request.kinds import Generation, RelayedRequest

if TYPE_CHECKING:
    from adapters.replay.format import Recording

BUFFER_BYTES = 64 << 20
REQUEST_BYTES, REPLY_BYTES, SAID_BYTES = 256 << 10, 2 << 20, 1 << 20
LAST_REPLY_BYTES = 16 << 20
"""Of the reply that is compared. A stream takes some 250 bytes for each token."""
_REPLAYABLE_REQUEST_BYTES, _REPLAYABLE_BYTES = 2 << 20, 8 << 20
_MESSAGE = 2000
_MOST_KEPT, _MOST_EXCHANGES = 1000, 6
_OVERHEAD = 4096


class Replayable(Protocol):
    """What a recording can be made from."""

    size: int

    def finished(self) -> "Recording": ...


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
    """One request's capture."""

    path: str
    body: Excerpt
    written: Excerpt
    said: Excerpt
    error: str | None
    attempt_errors: list[str | None]
    calls: list[Call]
    secrets: set[str]
    relayed: bool
    recording: Replayable | None

    @property
    def size(self) -> int:
        of_calls = (part for call in self.calls for part in (call.fitted, call.sent, call.received))
        texts = filter(
            None, (self.path, self.error, *self.secrets, *self.attempt_errors, *(call.path for call in self.calls))
        )
        parts = (self.body, self.written, self.said, *of_calls)
        recording = self.recording.size if self.recording else 0
        return _OVERHEAD + sum(len(part.data) for part in parts) + 4 * sum(map(len, texts)) + recording


class CaptureBuffer:
    """The latest captures, by their request's number. The oldest make room."""

    def __init__(self) -> None:
        self.kept: dict[int, Kept] = {}
        self.size = 0

    def put(self, record: Record, capture: Capture, recording: Replayable | None) -> None:
        kept = self.kept[record.number] = _keep(record, capture, recording)
        self.size += kept.size
        while self.size > BUFFER_BYTES or len(self.kept) > _MOST_KEPT:
            self.size -= self.kept.pop(next(iter(self.kept))).size


def is_small_enough_to_replay(record: Record, capture: Capture) -> bool:
    replies = sum(exchange.size for attempt in record.attempts for exchange in attempt.exchanges)
    return len(capture.body) <= _REPLAYABLE_REQUEST_BYTES and replies <= _REPLAYABLE_BYTES


def _keep(record: Record, capture: Capture, recording: Replayable | None) -> Kept:
    tries, large = record.attempts[-MOST_ATTEMPTS:], len(capture.body) > REQUEST_BYTES
    exchanges = [(at, exchange) for at, attempt in enumerate(tries) for exchange in attempt.exchanges]
    calls = []
    for at, exchange in exchanges[-_MOST_EXCHANGES:]:
        room = LAST_REPLY_BYTES if exchange is exchanges[-1][1] else REPLY_BYTES
        calls.append(_call(at, tries[at].deployment.adapter, exchange, large, room))
    return Kept(
        first_characters(record.path, _MESSAGE),
        first_bytes([capture.body], REQUEST_BYTES),
        first_bytes(capture.written, REPLY_BYTES),
        said(capture.events, SAID_BYTES),
        first_characters(record.error.message, _MESSAGE) if record.error else None,
        [first_characters(attempt.error.message, _MESSAGE) if attempt.error else None for attempt in tries],
        calls,
        record.secrets(),
        any(isinstance(exchange.request, RelayedRequest) for _, exchange in exchanges[-1:]),
        recording,
    )


def _call(attempt: int, adapter: Adapter, exchange: BackendCapture, large: bool, room: int) -> Call:
    request, received = exchange.request, first_bytes((piece for _, piece in exchange.pieces), room)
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
