"""How much of what was written to a connection has not reached its client."""

import asyncio
import sys
from contextlib import suppress


def has_unsent(transport: asyncio.Transport) -> bool:
    """Whether this process may still hold some of it."""
    if transport.get_write_buffer_size():
        return True
    # TLS does not count what it has encrypted and passed down. That waits only while the kernel has some too.
    return transport.get_extra_info("ssl_object") is not None and queued_in_kernel(transport) > 0


def queued_in_kernel(transport: asyncio.Transport) -> int:
    """The kernel holds megabytes, and asks for more only when a good part has gone. A slow reader shows here first."""
    socket = transport.get_extra_info("socket")
    if sys.platform == "linux" and socket is not None:
        import fcntl
        import termios

        with suppress(OSError, ValueError):
            return int.from_bytes(fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    return 0
