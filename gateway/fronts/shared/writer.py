"""One reply in the client's API, whether it is translated or relayed, streamed or whole."""

from abc import abstractmethod

from adapters.framing import ServerSentEvents
from gateway.fronts.shared.blocks import Blocks
from normalizers.codec import Json, as_object, dumps, without_odd_breaks
from normalizers.errors import GatewayError
from normalizers.events import Event, Usage, Verbatim
from normalizers.request.kinds import ChatRequest


class Writer(Blocks):
    """Turns one reply's events into the bytes of an API that speaks in blocks."""

    def __init__(self, request: ChatRequest) -> None:
        super().__init__()
        self.request = request
        self.relayed = False
        self._streamed, self._begun = request.stream, False
        self._out: list[bytes] = []
        self._first_relayed = b""

    @abstractmethod
    def body(self) -> Json:
        """The finished reply; or, if it was relayed, as much as the vendor has said of it in one piece."""

    @abstractmethod
    def ping(self) -> bytes: ...

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _end(self) -> None: ...

    @abstractmethod
    def _fail(self, error: GatewayError) -> None: ...

    def _relay(self, data: bytes) -> bytes:
        self.relayed = self._begun = True
        self._first_relayed = self._first_relayed or data
        return data

    def encode(self, events: list[Event]) -> bytes:
        first = events[0]
        if type(first) is Verbatim:
            return self._relay(first.data)
        if not self._begun:
            self.usage = next((event for event in events if type(event) is Usage), self.usage)
            self._begin()
        self._take(events)
        return self._flush()

    def close(self, events: list[Event]) -> bytes:
        """A stream's last bytes, or all of an unstreamed reply."""
        data = self.encode(events)
        if self.relayed:
            return data
        self._end()
        return data + self._flush() if self._streamed else dumps(self.body())

    def error(self, error: GatewayError) -> bytes:
        if error.relayed and error.relayed.streamed:
            return error.relayed.body
        self._fail(error)
        return self._flush()

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._start()

    def _emit(self, kind: str, /, **fields: object) -> None:
        if self._streamed:
            self._out.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), dumps({"type": kind, **fields})))

    def _flush(self) -> bytes:
        data = b"".join(self._out)
        self._out.clear()
        return data if data.isascii() else without_odd_breaks(data)


def objects_in(data: bytes, name: str) -> list[Json]:
    """A vendor's whole body, or the objects of that name among its events, or else one that is empty."""
    if whole := as_object(data):
        return [whole]
    found = ((as_object(frame) or {}).get(name) for frame in ServerSentEvents(len(data)).feed(data))
    return [each for each in found if isinstance(each, dict)] or [{}]
