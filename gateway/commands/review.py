"""A recording before and after repair. "After" comes from a gateway of its own, with the recording for its backend."""

from pathlib import Path
from typing import Any

from adapters.replay.adapter import Replay
from adapters.replay.files import ANY_SIZE
from adapters.replay.format import Attempt, Exchange, Recording
from adapters.replay.playback import Server
from gateway.capture import Capture, summarize
from gateway.config.load import from_data
from gateway.record import Record
from gateway.service import Service
from gateway.serving.operations.embed import Embed, Embedded
from gateway.serving.operations.generate import Generate
from gateway.serving.reply import CollectedReply
from gateway.serving.serve import serve
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import Event
from normalizers.repairs import Repairs
from normalizers.request.kinds import EmbeddingRequest, Generation, Request

_LIMITS = {"n": ANY_SIZE.choices, "stops": ANY_SIZE.stops, "stop_length": ANY_SIZE.stop_length}


async def review(file: Path, recording: Recording) -> Json:
    """Raises GatewayError if the recording cannot be played."""
    settings = {
        "backends": {"recording": {"type": "replay", "path": str(file)}},
        "models": {"*": {"targets": [{"backend": "recording"}], "simulate_stream": True}},
        "retries": {"count": 0},
        "limits": _LIMITS,
    }
    record = Record("replay", Repairs({}), capture=Capture())
    async with Service.running(from_data(settings)) as service:
        after = None if recording.attempts[-1].relayed else await _play(service, recording.asked, record)
        adapter = service.backends[0].adapter
        assert isinstance(adapter, Replay)
        attempts = [_before(attempt, recording.asked, adapter) for attempt in recording.attempts]
    traits = record.attempts[-1].traits if record.attempts else None
    return {
        "time": recording.time or None,
        "request_id": recording.request_id or None,
        "operation": recording.operation,
        "request": recording.request,
        "before": attempts,
        "after": after,
        "profile": traits and traits.profile.name,
        "repairs": record.repairs.made,
    }


async def _play(service: Service, request: Request, record: Record) -> Json:
    async def discard(events: list[Event]) -> None:
        """The capture has them."""

    after: Json = {"choices": [], "error": None}
    context = service.context(record)
    try:
        if isinstance(request, Generation):
            await serve(context, Generate(request), CollectedReply[list[Event]](discard if request.stream else None))
        elif isinstance(request, EmbeddingRequest):
            reply = CollectedReply[Embedded]()
            await serve(context, Embed(request), reply)
            after["vectors"] = len(reply.result.vectors)
    except GatewayError as error:
        if error.code in ("recording_not_found", "recording_unusable") and not record.attempts_sent:
            raise
        after["error"] = {"status": error.status, "code": error.code, "message": error.message}
    usage = record.usage and {"prompt_tokens": record.usage.prompt, "completion_tokens": record.usage.completion}
    return after | {"choices": summarize(record.capture.events if record.capture else []), "usage": usage}


def _before(attempt: Attempt, request: Request, replay: Replay) -> Json:
    exchange, adapter = attempt.exchanges[-1], replay.stand_in(attempt.type)
    said: dict[str, Any] = {"choices": []}
    if exchange.status == 200 and adapter and isinstance(request, Generation) and not attempt.only_counts:
        decoder = Server.of(attempt, adapter).decoder(request)
        pieces = [chunk.data for chunk in exchange.chunks if chunk.data]
        if exchange.end == "complete":
            pieces.append(b"")
        said["choices"] = summarize([event for piece in pieces for event in decoder.feed(piece)])
    if exchange.status != 200 or attempt.only_counts or any("error" in choice for choice in said["choices"]):
        said["body"] = _body(exchange)
    return {
        "backend": attempt.backend or None,
        "type": attempt.type,
        "model": attempt.model,
        "relayed": attempt.relayed,
        "status": exchange.status,
        "chunks": sum(len(each.chunks) for each in attempt.exchanges),
        "end": exchange.end,
        "error": attempt.error and attempt.error.message,
        "repairs": attempt.repairs if attempt.profile else None,
    } | said


def _body(exchange: Exchange) -> str:
    return b"".join(chunk.data for chunk in exchange.chunks).decode(errors="backslashreplace")
