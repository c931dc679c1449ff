"""The client's side of HTTP over TLS, which each event loop implements in its own way."""

import asyncio
import socket
import ssl
import time
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest
import trustme
import uvloop
from yarl import URL

from adapters.client import BackendClient, TransportLimits

OK = b"HTTP/1.1 200 OK\r\n"
LARGE = bytes(range(256)) * 12_001


@pytest.fixture(params=[uvloop.new_event_loop, asyncio.SelectorEventLoop], ids=["uvloop", "asyncio"])
def run(request):
    with asyncio.Runner(loop_factory=request.param) as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 20))


def serve_one(listening, context, answer):
    """It closes the socket without TLS's own goodbye, as many servers do."""
    with (
        suppress(OSError),
        context.wrap_socket(listening.accept()[0], server_side=True) as connection,
        connection.makefile("rb") as request,
    ):
        while request.readline().strip():
            pass
        answer(request, connection)


@asynccontextmanager
async def connected(answer):
    authority = trustme.CA()
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(20)
        server = asyncio.create_task(asyncio.to_thread(serve_one, listening, serving, answer))
        async with TransportLimits(20, 1, 1).session(aiohttp.TCPConnector()) as session:
            yield BackendClient(session, URL(f"https://127.0.0.1:{listening.getsockname()[1]}"), {}, [], ssl=trusting)
        await server


@pytest.mark.parametrize("length", [b"", b"Content-Length: 300003\r\n"], ids=["no length", "a length"])
def test_a_slow_reader_gets_all_that_the_server_sent_before_it_closed(run, length):
    def overfill(_, connection):
        connection.sendall(OK + length + b"\r\n" + bytes(300_000))
        time.sleep(0.1)
        connection.sendall(b"end")

    async def read_late():
        async with connected(overfill) as client:
            with await client.send("GET", "/x", b"", {}) as response:
                await asyncio.sleep(0.3)
                return await response.read_up_to(1 << 20)

    body = run(read_late())
    assert (len(body), body[-3:]) == (300_003, b"end")


def test_a_large_body_arrives_whole(run):
    def compare(request, connection):
        connection.sendall(OK + b"\r\n" + (b"same" if request.read(len(LARGE)) == LARGE else b"other"))

    async def upload():
        async with connected(compare) as client:
            with await client.send("POST", "/x", LARGE, {}) as response:
                return await response.read_up_to(10)

    assert run(upload()) == b"same"


@pytest.mark.parametrize("turns", range(4))
def test_a_session_closes_whenever_its_open_request_is_left(run, turns):
    def begin(request, connection):
        connection.sendall(OK + b"\r\n")
        request.read()

    async def leave():
        async with connected(begin) as client:
            response = await client.send("GET", "/x", b"", {})
            closing = asyncio.create_task(client.session.close())
            for _ in range(turns):
                await asyncio.sleep(0)
            response.close()
            _, pending = await asyncio.wait([closing], timeout=5)
            closing.cancel()
            return pending

    assert not run(leave())
