"""A request's record to a recording, in two steps: a quick one on the event loop, and the rest in a thread."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from adapters.registry import type_name
from adapters.replay.adapter import Replay
from adapters.replay.format import VERSION, Attempt, Chunk, Exchange, Failure, Recording
from adapters.replay.traits import noted
from gateway.capture import BackendCapture
from gateway.record import AttemptRecord, Record
from gateway.recording.secrets import Secrets
from normalizers.codec import dumps, loads
from normalizers.errors import GatewayError
from normalizers.request.kinds import EmbeddingRequest, RelayedRequest, Request
from normalizers.request.plan import DeploymentTraits

_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "x-amzn-errortype")
"""All that weir reads. The others can name an account."""
_OVERHEAD = 4096


def worth_recording(record: Record) -> bool:
    """A backend was called, and the result is not itself a replay. Half of a resumed reply must not pass for one."""
    called = [each for each in record.attempts if each.exchanges]
    if called and called[-1].resumed_after is not None:
        return False
    return bool(called) and not isinstance(called[-1].deployment.adapter, Replay)


@dataclass(slots=True)
class _Raw:
    """What an exchange still lacks."""

    sent: bytes
    pieces: list[tuple[float, bytes]]


class PendingRecording:
    """It keeps bodies as bytes and nothing of the record, so `size` is the memory that it holds."""

    def __init__(self, record: Record, request: Request, secrets: set[str]) -> None:
        tries = [each for each in record.attempts if each.exchanges and not isinstance(each.deployment.adapter, Replay)]
        exchanges = [exchange for each in tries for exchange in each.exchanges]
        self.began = datetime.fromtimestamp(time.time() - (time.monotonic() - record.began), UTC)
        self._request_id, self._operation, self._request = record.id, request.operation, dumps(request.body)
        self._attempts = [(_attempt(each), each.traits) for each in tries]
        self._raw = [_Raw(dumps(exchange.message.body), exchange.pieces) for exchange in exchanges]
        self._secrets = secrets
        self.size = _OVERHEAD + len(self._request) + sum(len(raw.sent) for raw in self._raw)
        self.size += sum(exchange.kept for exchange in exchanges)

    def finished(self) -> Recording:
        secrets, raws = Secrets(self._secrets), iter(self._raw)
        for attempt, traits in self._attempts:
            in_answer = Secrets(self._secrets, short_too=True) if attempt.error else secrets
            _describe(attempt, traits, in_answer)
            for exchange, raw in zip(attempt.exchanges, raws, strict=False):
                exchange.path, exchange.sent = secrets.out_of([exchange.path, loads(raw.sent)])
                exchange.headers = in_answer.out_of(exchange.headers)
                pieces = in_answer.out_of_reply([piece for _, piece in raw.pieces])
                exchange.chunks = [Chunk.of(at, piece) for (at, _), piece in zip(raw.pieces, pieces, strict=True)]
        return Recording(
            weir_recording=VERSION,
            time=self.began.isoformat(timespec="microseconds"),
            request_id=secrets.out_of(self._request_id),
            operation=self._operation,
            request=secrets.out_of(loads(self._request)),
            attempts=[attempt for attempt, _ in self._attempts],
        )


def _attempt(made: AttemptRecord) -> Attempt:
    deployment, error, sent = made.deployment, made.error, made.exchanges[0].request
    return Attempt(
        backend=deployment.backend.name,
        type=type_name(deployment.adapter),
        model=deployment.model,
        issuer=deployment.adapter.issuer,
        stream=sent.body.get("stream") is True,
        relayed=sent.route.partition("?")[0] if isinstance(sent, RelayedRequest) else None,
        repairs=made.repairs.made,
        outcome=_outcome(made),
        error=_failure(error) if error else None,
        exchanges=list(map(_exchange, made.exchanges)),
    )


def _outcome(made: AttemptRecord) -> Literal["succeeded", "failed", "abandoned"]:
    if made.succeeded:
        return "succeeded"
    return "failed" if made.error else "abandoned"


def _ending(exchange: BackendCapture) -> Literal["complete", "interrupted", "too_large"]:
    if exchange.overflowed:
        return "too_large"
    return "complete" if exchange.ended else "interrupted"


def _failure(error: GatewayError) -> Failure:
    return Failure(status=error.status, code=error.code, message=error.message, retryable=error.retryable)


def _exchange(exchange: BackendCapture) -> Exchange:
    return Exchange(
        path=exchange.message.path,
        inputs=len(exchange.request.inputs) if isinstance(exchange.request, EmbeddingRequest) else None,
        status=exchange.status,
        headers={name.lower(): value for name, value in exchange.headers.items() if name.lower() in _HEADERS},
        end=_ending(exchange),
    )


def _describe(attempt: Attempt, traits: DeploymentTraits | None, secrets: Secrets) -> None:
    if traits:
        for name, value in noted(traits).items():
            setattr(attempt, name, value)
    if error := attempt.error:
        error.code, error.message = secrets.out_of([error.code, error.message])
