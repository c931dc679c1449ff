"""Drops clients that have stopped reading. Each holds a backend's slot, or a whole reply in memory."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

_LOOKS = 4
"""In each `timeouts.client`."""


async def drop_deaf_clients(server: web.Server, patience: Callable[[], float]) -> None:
    """Runs until it is cancelled. A client that reads slowly stays, for as long as it reads at all."""
    behind: dict[asyncio.Transport, tuple[int, int]] = {}  # The unsent bytes, and for how many looks they have stood.
    while True:
        await asyncio.sleep(min(patience(), 3600) / _LOOKS)
        earlier, behind = behind, {}
        for connection in server.connections:
            transport = connection.transport
            if transport is None or not transport.get_write_buffer_size():
                continue
            unsent = transport.get_write_buffer_size() + _queued_in_kernel(transport)
            before, looks = earlier.get(transport, (0, 0))
            looks = looks + 1 if unsent == before else 0
            if looks < _LOOKS:
                behind[transport] = unsent, looks
            else:
                transport.abort()


def _queued_in_kernel(transport: asyncio.Transport) -> int:
    """The kernel holds megabytes, and asks for more only when a good part has gone. A slow reader shows here first."""
    socket = transport.get_extra_info("socket")
    if sys.platform == "linux" and socket is not None:
        import fcntl
        import termios

        with suppress(OSError, ValueError):
            return int.from_bytes(fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    return 0
