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
_EVENT_BYTES = 150
_PARSED_LOGPROBS = 8
"""Times their size as JSON."""
_STEP = 1 << 16
_STEP_ON_A_BUDGET = 1 << 10


def counted(response: BackendResponse, room: Holding) -> Callable[[], Awaitable[bytes]]:
    """A `read` that takes room for all that it returns. If the length is announced, it takes that at once."""
    read, announced = response.read, response.headers.get("Content-Length", "")
    ahead = int(announced) if announced.isdecimal() else 0
    unused = 0

    async def read_counted() -> bytes:
        nonlocal ahead, unused
        data = await read()
        if len(data) > unused:
            more, ahead = max(len(data), ahead), 0
            await room.add(more * _COPIES)
            unused += more
        unused -= len(data)
        return data

    return read_counted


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
        size = (len(self._stages.output) + received - self._decoded) * _COPIES + len(self._undelivered) * _EVENT_BYTES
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
