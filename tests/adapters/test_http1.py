"""The client's side of HTTP, against servers that write raw bytes."""

import asyncio
import gzip
import re
import zlib
from contextlib import suppress
from unittest.mock import Mock

import aiohttp
import pytest
from yarl import URL

from adapters.client import BackendClient, TransportLimits, unreachable
from adapters.http1 import RoundTrip

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
PACKED = gzip.compress(b"hello")
PACKED_IN_CHUNKS = b"%x\r\n%b\r\n0\r\n\r\n" % (len(PACKED), PACKED)


def compressed(body, encoding=b"gzip"):
    return OK + b"Content-Encoding: %b\r\nContent-Length: %d\r\n\r\n%b" % (encoding, len(body), body)


class Server:
    def __init__(self, pieces, hangs_up, reads_body):
        self.pieces, self.hangs_up, self.reads_body = pieces, hangs_up, reads_body
        self.connections, self.requests, self.written = 0, [], 0
        self.left = asyncio.Event()
        self.drops = ()
        """The numbers of the requests that it hangs up on, from 1."""

    async def serve(self, reader, writer):
        self.connections += 1
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"Content-Length: (\d+)", head)
                body = await reader.readexactly(int(length[1])) if length and self.reads_body else b""
                self.requests.append((head, body))
                if len(self.requests) in self.drops:
                    break
                for piece in self.pieces:
                    writer.write(piece)
                    await writer.drain()
                    self.written += len(piece)
                    await asyncio.sleep(0.001)
                if self.hangs_up:
                    break
                if not self.reads_body:
                    await self.left.wait()
                    break
        writer.close()
        self.left.set()


@pytest.fixture
def connect(rig):
    async def connect(*pieces, hangs_up=False, reads_body=True, as_proxy=False, headers=None):
        server = Server(pieces, hangs_up, reads_body)
        listening = await asyncio.start_server(server.serve, "127.0.0.1")
        rig.callback(listening.close)
        rig.callback(server.left.set)
        url = URL(f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}")
        session = await rig.enter_async_context(TransportLimits(5, 1, 1).session(aiohttp.TCPConnector(limit=0)))
        if as_proxy:
            proxy = url.with_user("u").with_password("p")
            return BackendClient(session, URL("http://models.invalid:81"), {}, [], proxy), server
        return BackendClient(session, url, headers or {}, []), server

    return connect


async def fetch(client, body=b"{}", **headers):
    with await client.send("POST", "/x", body, headers) as response:
        return await response.read_up_to(1 << 30)


WHOLE = {
    "a length": (HELLO, True),
    "chunks": (CHUNKED + b"2\r\nhe\r\n3;note\r\nllo\r\n0\r\nTrailer: x\r\n\r\n", True),
    "an interim response": (b"HTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + HELLO, True),
    "gzip": (compressed(PACKED), True),
    "gzip in chunks": (OK + b"Content-Encoding: gzip\r\n" + CHUNKED[len(OK) :] + PACKED_IN_CHUNKS, True),
    "gzip of each write": (compressed(gzip.compress(b"he") + gzip.compress(b"") + gzip.compress(b"llo")), True),
    "gzip that was flushed and never closed": (compressed(PACKED[:-8]), True),
    "deflate": (compressed(zlib.compress(b"hello"), b"deflate"), True),
    "deflate without its header": (compressed(zlib.compress(b"hello", wbits=-15), b"Deflate"), True),
    "an encoding that is none": (compressed(b"hello", b"utf-8"), True),
    "an offer to upgrade": (OK + b"Upgrade: h2c\r\nConnection: Upgrade\r\n" + HELLO[len(OK) :], True),
    "bare line feeds": (b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello", True),
    "a header that is not UTF-8": (OK + b"Server: caf\xe9\r\nContent-Length: 5\r\n\r\nhello", True),
    "no length": (OK + b"\r\nhello", False),
    "HTTP/1.0": (b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello", False),
    "a goodbye": (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", False),
}


@pytest.mark.parametrize("torn", [False, True])
@pytest.mark.parametrize("kind", WHOLE)
async def test_a_whole_response_is_read_and_its_connection_is_used_again_if_it_may_be(connect, kind, torn):
    data, keeps = WHOLE[kind]
    pieces = [data[at : at + 1] for at in range(len(data))] if torn else [data]
    client, server = await connect(*pieces, hangs_up=not keeps)
    assert [await fetch(client), await fetch(client)] == [b"hello", b"hello"]
    assert server.connections == (1 if keeps else 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "closed the connection"),
        (OK + b"Content-Le", "closed the connection"),
        (HELLO[:-1], "closed the connection"),
        (CHUNKED + b"5\r\nhello\r\n", "closed the connection"),
        (CHUNKED + b"5\r\nhello\r\nnot a size\r\n", "closed the connection"),
        (compressed(PACKED)[:-4], "closed the connection"),
        (compressed(b"not gzip"), "cannot be decompressed"),
        (compressed(b"\x0b\x02\x80hello\x03", b"br"), "cannot be decompressed"),
        (b"SSH-2.0-OpenSSH\r\n", "did not answer in HTTP"),
        (OK + b"Long: " + b"x" * 1_000_000, "did not answer in HTTP"),
    ],
    ids=lambda value: repr(value[-16:]),
)
async def test_a_broken_response_never_passes_as_whole(connect, data, cause):
    client, _ = await connect(data, hangs_up=True)
    with pytest.raises(aiohttp.ClientError) as raised:
        await fetch(client)
    assert cause in unreachable(raised.value).cause


@pytest.mark.parametrize("status", [204, 304])
async def test_a_status_without_a_body_waits_for_none(connect, status):
    client, server = await connect(b"HTTP/1.1 %d None\r\nContent-Length: 5\r\n\r\n" % status)
    assert ([await fetch(client), await fetch(client)], server.connections) == ([b"", b""], 1)


@pytest.mark.parametrize(
    ("body", "drops", "answer", "requests"),
    [(None, [2], b"hello", 3), (None, [2, 3], None, 3), ({}, [2], None, 2)],
    ids=["GET", "GET twice", "POST"],
)
async def test_only_what_is_safe_to_repeat_is_sent_again_on_a_dropped_connection(
    connect, body, drops, answer, requests
):
    client, server = await connect(HELLO)
    server.drops = drops
    await fetch(client)
    assert (await client.look_up("/x", body, patience=20), len(server.requests)) == (answer, requests)


async def test_what_came_before_a_break_is_read_first(connect):
    client, server = await connect(CHUNKED + b"5\r\nhello\r\n", hangs_up=True)
    with await client.send("POST", "/x", b"", {}) as response:
        await server.left.wait()
        assert await response.read() == b"hello"
        with pytest.raises(aiohttp.ClientError):
            await response.read()


async def test_a_response_that_nobody_asked_for_reaches_no_request(connect):
    client, server = await connect(HELLO + HELLO.replace(b"hello", b"stray"))
    assert [await fetch(client), await fetch(client)] == [b"hello", b"hello"]
    assert server.connections == 2


async def test_leaving_early_hangs_up_and_leaving_late_disturbs_no_other_request(connect):
    client, server = await connect(CHUNKED, b"5\r\nhello\r\n")
    with await client.send("POST", "/x", b"", {}):
        pass
    await server.left.wait()

    client, server = await connect(HELLO)
    earlier = await client.send("POST", "/x", b"", {})
    later = asyncio.create_task(fetch(client))
    await asyncio.sleep(0)
    earlier.close()
    assert (await later, server.connections) == (b"hello", 1)


async def test_a_reader_that_falls_behind_slows_the_server(connect):
    piece = b"x" * (1 << 20)
    client, server = await connect(OK + b"Content-Length: %d\r\n\r\n" % (64 << 20), *[piece] * 64)
    with await client.send("POST", "/x", b"", {}) as response:
        await asyncio.sleep(0.3)
        assert server.written < 32 << 20
        assert len(await response.read_up_to(1 << 30)) == 64 << 20


@pytest.mark.parametrize("goes_on", [True, False])
async def test_pumping_gives_every_piece_once_and_in_order(connect, goes_on):
    client, _ = await connect(CHUNKED + b"1\r\na\r\n", b"1\r\nb\r\n", b"1\r\nc\r\n", b"1\r\nd\r\n0\r\n\r\n")
    pieces = []
    with await client.send("POST", "/x", b"", {}) as response:
        while await response.pump(lambda piece: pieces.append(piece) or goes_on):
            pieces.append(await asyncio.sleep(0.002, b""))
    assert b"".join(pieces) == b"abcd"


async def test_what_the_taker_of_a_piece_raises_comes_out_of_the_pump(connect):
    client, _ = await connect(CHUNKED, b"", b"", b"1\r\na\r\n")
    with await client.send("POST", "/x", b"", {}) as response, pytest.raises(ValueError, match="invalid literal"):
        await response.pump(int)


async def test_a_packed_body_comes_in_bounded_pieces(connect):
    client, _ = await connect(compressed(gzip.compress(bytes(8 << 20))))
    sizes = []
    with await client.send("POST", "/x", b"", {}) as response:
        while piece := await response.read():
            sizes.append(len(piece))
    assert (sum(sizes), max(sizes)) == (8 << 20, 1 << 18)


async def test_a_large_body_arrives_whole(connect):
    client, server = await connect(HELLO)
    body = bytes(range(256)) * 80_001
    assert await fetch(client, body) == b"hello"
    assert server.requests[0][1] == body


async def test_a_refusal_before_the_bodys_end_is_heard(connect):
    client, server = await connect(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno", reads_body=False)
    assert [await fetch(client, bytes(32 << 20)), await fetch(client)] == [b"no", b"no"]
    assert server.connections == 2


async def test_a_refusal_ends_an_upload_that_the_socket_would_take_at_once():
    connection = Mock()
    connection.transport.is_closing.return_value = False
    trip = RoundTrip(connection)
    asyncio.get_running_loop().call_soon(trip.data_received, b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n")
    await trip.send(b"head", bytes(8 << 20))
    written = sum(len(call.args[0]) for call in connection.transport.write.call_args_list)
    assert (trip.status, written < 1 << 20) == (413, True)


async def test_a_connection_that_has_yet_to_resume_writing_is_not_pooled():
    connection = Mock()
    connection.transport.is_closing.return_value = False
    connection.transport.get_write_buffer_size.return_value = 0
    trip = RoundTrip(connection)
    trip.pause_writing()
    trip.data_received(HELLO)
    assert (await trip.read(), connection.release.called, connection.close.called) == (b"hello", False, True)
    connection.transport.set_protocol.assert_called_once_with(trip)


async def test_a_header_is_sent_once_whatever_its_case(connect):
    client, server = await connect(HELLO, headers={"host": "named", "x-team": "a"})
    await fetch(client, **{"X-Team": "b"})
    head = server.requests[0][0].lower()
    assert (re.findall(rb"\nhost: (.*)\r", head), re.findall(rb"x-team: (.*)\r", head)) == ([b"named"], [b"b"])


@pytest.mark.parametrize("value", ["a\r\nInjected: b", "a\nb", "a\rb"])
async def test_a_header_cannot_add_a_line(connect, value):
    client, server = await connect(HELLO)
    with pytest.raises(ValueError, match="line break"):
        await fetch(client, name=value)
    assert server.connections == 0


async def test_a_proxy_for_plain_http_is_told_the_whole_url(connect):
    client, server = await connect(HELLO, as_proxy=True)
    assert await fetch(client) == b"hello"
    head = server.requests[0][0]
    assert head.startswith(b"POST http://models.invalid:81/x HTTP/1.1\r\nHost: models.invalid:81\r\n")
    assert b"\r\nProxy-Authorization: Basic dTpw\r\n" in head
