"""One reply in the client's API, whether it is translated or relayed, streamed or whole."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.exchange.exchange import Exchange
from gateway.exchange.origin import Origin
from gateway.exchange.relay import Deliver
from gateway.fronts.shared.blocks import Blocks
from gateway.fronts.shared.draft import Draft
from gateway.http.visit import Visit
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError
from normalizers.events import Event, Verbatim
from normalizers.request.kinds import ChatRequest

# JSON allows these raw, but many clients split lines at them.
_LINE_BREAKS = [(char.encode(), f"\\u{ord(char):04x}".encode()) for char in "\x85\u2028\u2029"]


class Writer(Blocks):
    def __init__(self, request: ChatRequest) -> None:
        super().__init__()
        self.request = request
        self.relayed = False
        self._streamed, self._begun = request.stream, False
        self._out: list[bytes] = []

    @abstractmethod
    def body(self) -> Json:
        """The finished reply."""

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
        return data

    def encode(self, events: list[Event]) -> bytes:
        if type(first := events[0]) is Verbatim:
            return self._relay(first.data)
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
        if not data.isascii():
            for raw, escaped in _LINE_BREAKS:
                data = data.replace(raw, escaped)
        return data


def accept(visit: Visit, draft: Draft, origin: Origin) -> tuple[ChatRequest, Exchange]:
    request = draft.request()
    with draft.in_own_words():
        request, exchange = visit.accept(request)
    visit.record.stream = request.stream
    exchange.comes_from(origin)
    return request.changed(stream_options={"include_usage": True}) if request.stream else request, exchange


async def answer(
    visit: Visit, draft: Draft, exchange: Exchange, writer: Writer, then: Callable[[], Awaitable[None]] | None = None
) -> web.StreamResponse:
    """`then` runs once the reply is complete, before the client can know that."""

    async def produce(deliver: Deliver | None) -> bytes:
        with draft.in_own_words():
            ending = writer.close(await exchange.generate(writer.request, deliver))
        if then:
            await then()
        return ending

    return await visit.stream(writer, produce) if writer.request.stream else visit.json(await produce(None))
