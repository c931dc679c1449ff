"""The addresses behind a backend's name, and how to reach one of them under that name."""

import asyncio
import socket

from aiohttp.abc import AbstractResolver, ResolveResult

_NO_ADDRESS = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", None))


async def addresses_of(host: str) -> list[str] | None:
    """None if the resolver cannot say now. A server with addresses of both families must count once, so IPv4 wins."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        return [] if isinstance(error, socket.gaierror) and error.errno in _NO_ADDRESS else None
    addresses = {str(address[0]) for *_, address in found}
    return sorted({address for address in addresses if ":" not in address} or addresses)


class PinnedResolver(AbstractResolver):
    """Takes every connection to one address. The URL keeps the name, and so do `Host` and TLS."""

    def __init__(self, address: str) -> None:
        self._address = address

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [ResolveResult(hostname=host, host=self._address, port=port, family=family, proto=0, flags=flags)]

    async def close(self) -> None:
        pass
