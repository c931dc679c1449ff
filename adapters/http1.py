"""One HTTP/1.1 request and its response, on a connection that is borrowed from aiohttp's connector.

The connector looks up names, shakes hands, tunnels through proxies and pools connections. llhttp parses the response.
What is left out is aiohttp's session, which costs more for each request and each read than all of weir's repairs.
Every failure is an `aiohttp.ClientError`. HEAD is not supported: the parser would wait for a body.
"""

import asyncio
from collections.abc import Callable, Mapping

import aiohttp
import httptools
from aiohttp.connector import Connection
from multidict import CIMultiDict

Take = Callable[[bytes], bool]
"""Deals with a piece of a body, and says whether it is ready for the next."""

_BUFFER = 1 << 18
"""The most bytes that wait in either direction, and so also the longest head that a response may have."""


class NotHttpError(aiohttp.ClientError):
    """What the server sent is not an HTTP response."""


def request_head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    lines = "\r\n".join(map(": ".join, headers.items()))
    head = f"{method} {target} HTTP/1.1\r\n{lines}\r\n\r\n"
    if not head.count("\r") == head.count("\n") == len(headers) + 2:
        raise ValueError("A header has a line break in it.")
    return head.encode(errors="surrogateescape")


class RoundTrip(asyncio.Protocol):
    """Stands in for the connection's own protocol, from the request's first byte until the connection is pooled."""

    def __init__(self, connection: Connection) -> None:
        transport, idle_protocol = connection.transport, connection.protocol
        if transport is None or idle_protocol is None:
            connection.close()
            raise aiohttp.ServerDisconnectedError
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self._connection, self._transport, self._idle_protocol = connection, transport, idle_protocol
        self._loop = asyncio.get_running_loop()
        self._unsent: bytes | memoryview = b""
        self._writing_paused = False
        self._pieces: list[bytes] = []
        self._buffered = 0
        self._waiter: asyncio.Future[None] | None = None
        self._take: Take | None = None
        self._whole = self._keep_alive = False
        self._error: aiohttp.ClientError | None = None

        self.on_body = self._pieces.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        # As tolerant of a server's slips as other clients are.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        transport.set_protocol(self)

    async def send(self, head: bytes, body: bytes) -> None:
        """Returns when the response's status and headers have come."""
        try:
            if self._transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            if len(body) <= _BUFFER:
                self._transport.write(head + body)
            else:
                self._transport.write(head)
                self._unsent = memoryview(body)
                self._write_more()
            while not self.status:
                await self._news()
        except BaseException:
            self.close()
            raise

    async def read(self) -> bytes:
        """Whatever has come of the body, and at its end nothing."""
        pieces = self._pieces
        while not pieces:
            if self._whole:
                return b""
            await self._news()
        data = b"".join(pieces)
        pieces.clear()
        if self._buffered > _BUFFER and self._parser:
            self._transport.resume_reading()
        self._buffered = 0
        return data

    async def pump(self, take: Take) -> bool:
        """Hands the body's pieces to `take` until that wants a pause. Returns False at the body's end.

        A piece that arrives meanwhile is handed over from the socket's callback, which spares waking a task.
        """
        while self._pieces or self._whole:
            data = await self.read()
            if not data:
                return False
            if not take(data):
                return True
        self._take = take
        try:
            await self._news()
        finally:
            self._take = None
        return True

    def close(self) -> None:
        """Gives the connection back. Unless the response was whole, that hangs up on the server."""
        if self._parser is None:
            return
        self._parser = None
        if not self._whole:
            self._error = self._error or aiohttp.ServerDisconnectedError()
        is_writing = bool(self._unsent or self._writing_paused or self._transport.get_write_buffer_size())
        self._unsent = b""
        if self._keep_alive and not is_writing and not self._transport.is_closing():
            self._transport.set_protocol(self._idle_protocol)
            self._transport.resume_reading()
            self._connection.release()
            return
        if is_writing:
            self._transport.abort()  # To close would be to wait for a server that may never read.
        self._connection.close()

    def _news(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._waiter = self._loop.create_future()
        return self._waiter

    def _write_more(self) -> None:
        """A slice at each turn of the loop, so that a refusal is read before a write fails and discards it.

        Also, TLS would keep an encrypted copy of all that it is given.
        """
        if self._unsent and not self._writing_paused and not self._transport.is_closing():
            piece, self._unsent = self._unsent[:_BUFFER], self._unsent[_BUFFER:]
            self._transport.write(piece)
            self._loop.call_soon(self._write_more)

    # The event loop calls these.

    def data_received(self, data: bytes) -> None:
        if self._parser is None:  # TLS goes on delivering while it closes.
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._keep_alive = False
            self._error = aiohttp.ClientPayloadError() if self.status else NotHttpError()
        self._buffered += len(data)
        waiter = self._waiter
        if self._whole or self._error:
            self.close()
        elif self._take and self._pieces and waiter and not waiter.done():
            self._hand_over(self._take, waiter)
            return
        elif self._buffered > _BUFFER:
            self._slow_down()
        if waiter and not waiter.done():
            waiter.set_result(None)

    def _hand_over(self, take: Take, waiter: asyncio.Future[None]) -> None:
        data, self._buffered = b"".join(self._pieces), 0
        self._pieces.clear()
        try:
            if not take(data):
                waiter.set_result(None)
        except Exception as error:  # noqa: BLE001 - `pump` raises it.
            waiter.set_exception(error)

    def _slow_down(self) -> None:
        if not self._pieces:  # All that came is head.
            self._error = NotHttpError()
            self.close()
            return
        self._transport.pause_reading()
        # A paused TLS transport reads on into a buffer, which uvloop drops if the socket ends without close_notify.
        if set_limits := getattr(self._transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)

    def connection_lost(self, error: Exception | None) -> None:
        self._idle_protocol.connection_lost(None)  # The connector waits for that when it closes.
        if self._parser is None:
            return
        is_chunked = "chunked" in self.headers.get("Transfer-Encoding", "").lower()
        ends_with_connection = not is_chunked and "Content-Length" not in self.headers
        self._whole = bool(self.status) and ends_with_connection and error is None
        self._parser, self._unsent = None, b""
        self._error = aiohttp.ServerDisconnectedError()
        self._connection.close()
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def pause_writing(self) -> None:
        self._writing_paused = True

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._write_more()

    # The parser calls these, and `on_body`.

    def on_message_begin(self) -> None:
        if self._whole:
            raise NotHttpError  # Nobody has asked for a second response.

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Or it is a trailer.
            self.headers.add(name.decode("latin-1"), value.strip().decode(errors="surrogateescape"))

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        status = self._parser.get_status_code()
        if status >= 200:
            self.status = status
        else:
            self.headers.clear()  # The real response follows.

    def on_message_complete(self) -> None:
        assert self._parser is not None
        if self.status:
            self._whole, self._keep_alive = True, self._parser.should_keep_alive()
