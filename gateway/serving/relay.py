"""A reply that goes to the client as its vendor sent it. It is read only to meter it and to see whether it is whole.

Only whole frames leave, so that a ping or a failure can follow any write. As with a chat, nothing leaves before there
is content, and the last frame waits for `close`.
"""

import re
from collections.abc import Callable, Iterable

from adapters.base import Decoder
from adapters.client import TransportLimits
from adapters.framing import too_large
from normalizers.errors import GatewayError, Relayed, broken
from normalizers.events import CallDelta, End, Event, Failure, Finish, Reasoning, Refusal, Seal, Text, Usage, Verbatim

_FRAME_END = re.compile(rb"\n\r?\n")
# A proxy on the way may complain in a form that the API's clients would pass over. That is told in weir's words.
_FAILURE_EVENT = re.compile(rb"^event: ?(error|\w+\.failed)\r?\ndata: ?\{", re.MULTILINE)
_FAILURE_BODY = re.compile(rb'"error":\s*\{')


class RelayDecoder:
    """Gives each frame's events, and then the frame itself."""

    def __init__(self, decoder: Decoder, streamed: bool, limits: TransportLimits) -> None:
        self._decoder, self._streamed = decoder, streamed
        self._limit = limits.event_bytes if streamed else limits.reply_bytes
        self._pending = bytearray()
        self._is_stream: bool | None = None

    @property
    def progress(self) -> int:
        return self._decoder.progress

    def feed(self, data: bytes) -> list[Event]:
        if not data:
            return self._close()
        if self._is_stream is None and data.strip():
            self._is_stream = not data.lstrip().startswith(b"{")
        if self._is_stream and not self._streamed:
            return [Failure(broken("it is not one JSON body"))]
        events: list[Event] = []
        pending, start, searched = self._pending, 0, max(len(self._pending) - 2, 0)
        pending += data
        ends = [found.end() for found in _FRAME_END.finditer(pending, searched)] if self._is_stream else []
        for end in ends:
            frame, start = bytes(pending[start:end]), end
            events += self._decoder.feed(frame)
            events.append(Verbatim(frame, self._decoder.under_way))
        del pending[:start]
        if len(pending) > self._limit:
            events.append(Failure(too_large(self._limit)))
        return events

    def _close(self) -> list[Event]:
        rest, self._pending = bytes(self._pending), bytearray()
        events = (self._decoder.feed(rest) if rest else []) + self._decoder.feed(b"")
        if self._streamed and self._is_stream is False:
            return [*(event for event in events if isinstance(event, Failure)), Failure(broken("it is not a stream"))]
        if not self._streamed:
            return [*events, Verbatim(rest, False)]
        # The last frame may lack its blank line. Anything else is half a frame.
        ends = any(isinstance(event, End | Failure) for event in events)
        return [*events, Verbatim(rest + b"\n\n", False)] if ends else events


class RelayPipeline:
    """Stands where a chat has its stages: it holds frames back until they may leave, and notes what they say."""

    cut = False

    def __init__(self, streamed: bool, redact: Callable[[bytes], bytes]) -> None:
        self.streamed, self._redact = streamed, redact
        self.usage: Usage | None = None
        self.finish: Finish | None = None
        self.failure: GatewayError | None = None
        self.ended = False
        self.output = bytearray()
        self._reported: GatewayError | None = None  # By the vendor, who may have a frame to add.
        self._frames: list[bytes] = []
        self._events: list[Event] = []
        self._flowing = False

    @property
    def complete(self) -> bool:
        return self.ended

    def feed(self, events: Iterable[Event]) -> list[Event]:
        ready = 0
        for event in events:
            if type(event) is Verbatim:
                self._frames.append(event.data)
                self._flowing |= event.content and self.streamed and not self.ended
                if self._flowing and not self.ended:
                    ready = len(self._frames)
            elif not self.ended:
                self._take(event)
        return self._drain(ready) if ready else []

    def close(self) -> list[Event]:
        """Raises if the reply is not whole."""
        if error := self._reported:
            said, usual_form = b"".join(self._frames), _FAILURE_EVENT if self.streamed else _FAILURE_BODY
            if usual_form.search(said):
                error.relayed = Relayed(200 if self.streamed else error.status, self._redact(said), self.streamed)
            raise error
        if not (self.ended and self.finish):
            raise broken("it ended before the model finished" if self._flowing else "it is empty")
        return self._drain(len(self._frames))

    def _take(self, event: Event) -> None:
        if isinstance(event, Failure):
            self.ended = True
            if event.error.code == "broken_reply":
                self.failure = event.error
            else:
                self._reported = event.error
        elif isinstance(event, End):
            self.ended = True
        elif isinstance(event, Usage):
            self.usage = Usage(event.prompt, event.completion, event.prompt + event.completion, event.extra)
        elif not isinstance(event, Seal):
            self._events.append(event)
            if isinstance(event, Text | Reasoning | Refusal):
                self.output += event.text.encode(errors="replace")
            elif isinstance(event, CallDelta):
                self.output += (event.name + event.arguments).encode(errors="replace")
            elif isinstance(event, Finish):
                self.finish = event

    def _drain(self, count: int) -> list[Event]:
        """The bytes, and then what they say, for the capture."""
        events = [Verbatim(b"".join(self._frames[:count]), True), *self._events]
        del self._frames[:count]
        self._events.clear()
        return events
