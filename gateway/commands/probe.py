"""`weir probe`, for an image that has no curl. It loads nothing else of weir, since it runs every few seconds."""

import socket
import sys
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

_TIMEOUT = 3


def probe(address: str) -> int:
    """A URL with no path, and a Unix socket, are asked for `/readyz`."""
    try:
        status = _status(address)
    except (OSError, ValueError, HTTPException) as error:
        print(f"{address} did not answer: {error}", file=sys.stderr)
        return 1
    if status != 200:
        print(f"{address} answered {status}.", file=sys.stderr)
    return int(status != 200)


def _status(address: str) -> int:
    is_file = address.startswith(("unix:", "/"))
    url = urlsplit("//localhost" if is_file else address if "://" in address else f"//{address}")
    if url.scheme not in ("", "http"):
        raise ValueError("weir serves plain HTTP")
    connection = HTTPConnection(url.hostname or "localhost", url.port, timeout=_TIMEOUT)
    try:
        if is_file:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_TIMEOUT)
            connection.sock.connect(address.removeprefix("unix:"))
        connection.request("GET", url.path.rstrip("/") or "/readyz")
        return connection.getresponse().status
    finally:
        connection.close()
