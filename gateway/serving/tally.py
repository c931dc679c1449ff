"""What a backend's reply costs while it comes in, in memory and in its key's budget."""

from collections.abc import Awaitable, Callable

from adapters.client import BackendResponse
from adapters.logprobs import pack_entries
from gateway.memory import Holding
from gateway.serving.context import RequestContext
from gateway.serving.relay import RelayPipeline
from normalizers.events import Event, Logprobs, Usage
from normalizers.reply.pipeline import Pipeline
from normalizers.request.kinds import Generation
from normalizers.usage import count_output, rough_usage

_COPIES = 3
"""The reply as it came, as weir reads it, and as it goes to the client."""
_WIDE_COPIES = 6
"""More, for a long text that is not all ASCII: each of its characters may take 4 bytes, in more than one string."""
_KEPT_TEXT_COPIES = 16
"""A Responses stream ends with all its text four times over, and a long text waits in weir until the client reads."""
_LONG = 1 << 18
_EVENT_BYTES = 150
_PARSED_LOGPROBS = 8
"""Times their size as JSON."""
_STEP = 1 << 16
_STEP_ON_A_BUDGET = 1 << 10


class CountedReply:
    """A reply that is read whole. It takes room for all that is read, and at once if its length is announced."""

    __slots__ = ("_announced", "_long_text", "_read", "_received", "_room", "_taken", "_wide")

    def __init__(self, response: BackendResponse, room: Holding) -> None:
        self._read, self._room = response.read, room
        length = response.headers.get("Content-Length", "")
        self._announced = int(length) if length.isdecimal() else 0
        self._received = self._long_text = self._taken = 0
        self._wide = False

    async def read(self) -> bytes:
        data = await self._read()
        self._received += len(data)
        size = max(self._received, self._announced)
        if size > _LONG:
            self._wide = self._wide or not data.isascii() or b"\\u" in data
            if data.count(b'"') * 1000 < len(data):
                self._long_text += len(data)
        weight = size * _COPIES + (self._long_text * _WIDE_COPIES if self._wide else 0)
        if weight > self._taken:
            await self._room.add(weight - self._taken)
            self._taken = weight
        return data


def counted(response: BackendResponse, room: Holding) -> Callable[[], Awaitable[bytes]]:
    """A `read` for the response that keeps to the memory budget."""
    return CountedReply(response, room).read


class StreamTally:
    """Looks at a stream now and then, so that a single chunk costs nothing. Most of a stream is not kept."""

    def __init__(
        self, context: RequestContext, request: Generation, stages: Pipeline | RelayPipeline, undelivered: list[Event]
    ) -> None:
        self.step = _STEP_ON_A_BUDGET if context.allowance else _STEP
        """Bytes between two looks."""
        self._context, self._request, self._stages, self._undelivered = context, request, stages, undelivered
        self._frames = self._decoded = self._packed = 0

    async def review(self, received: int, frames: int) -> None:
        """Takes room for what is kept of the `received` bytes, which held so many `frames`.

        A reply that the key's budget no longer covers is ended.
        """
        if frames != self._frames:
            self._frames, self._decoded = frames, received
        await self._context.memory.reply.hold(self._weigh(received))
        allowance, stages = self._context.allowance, self._stages
        if allowance is None or not isinstance(stages, Pipeline) or stages.complete:
            return
        output = count_output(stages.output, frames)
        if not await allowance.covers(output):
            allowance.shortened = True
            stages.usage = rough_usage(Usage(0, output), self._request, b"")
            stages.interrupt()

    def _weigh(self, received: int) -> int:
        record = self._context.record
        text = len(self._stages.output)
        size = (text + received - self._decoded) * _COPIES + len(self._undelivered) * _EVENT_BYTES
        if text > _LONG and self._context.keeps_text:
            size += text * _KEPT_TEXT_COPIES
        elif text > _LONG and self._undelivered:
            size += text * _WIDE_COPIES
        keeps_events = bool(record.capture or record.cache)
        if keeps_events:
            size += self._frames * _EVENT_BYTES
        if not self._request.body.get("logprobs"):
            return size
        if record.first_content is None:
            self._pack_logprobs()
            return size + self._decoded * _COPIES
        return size + self._decoded * _PARSED_LOGPROBS if keeps_events else size

    def _pack_logprobs(self) -> None:
        for event in self._undelivered[self._packed :]:
            if type(event) is Logprobs:
                pack_entries(event.value)
        self._packed = len(self._undelivered)
