"""Drops clients that have stopped reading. Each holds a backend's slot, or a whole reply in memory."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from gateway.http.unsent import has_unsent, queued_in_kernel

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
            if transport is None or not has_unsent(transport):
                continue
            unsent = transport.get_write_buffer_size() + queued_in_kernel(transport)
            before, looks = earlier.get(transport, (0, 0))
            looks = looks + 1 if unsent == before else 0
            if looks < _LOOKS:
                behind[transport] = unsent, looks
            else:
                transport.abort()
