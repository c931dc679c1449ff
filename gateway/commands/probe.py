"""`weir probe`, for an image that has no curl. It loads nothing else of weir, since it runs every few seconds."""

import socket
import ssl
import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, urlsplit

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


def _connection(url: SplitResult) -> HTTPConnection:
    host = url.hostname or "localhost"
    if url.scheme == "http":
        return HTTPConnection(host, url.port, timeout=_TIMEOUT)
    if url.scheme != "https":
        raise ValueError("the URL must begin with http:// or https://")
    # A probe sends no secret, and asks at an address, such as loopback, that the certificate does not name.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return HTTPSConnection(host, url.port, timeout=_TIMEOUT, context=context)


def _status(address: str) -> int:
    is_file = address.startswith(("unix:", "/"))
    with_scheme = address if "://" in address else f"http://{address}"
    url = urlsplit("http://localhost" if is_file else with_scheme)
    connection = _connection(url)
    try:
        if is_file:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_TIMEOUT)
            connection.sock.connect(address.removeprefix("unix:"))
        connection.request("GET", url.path.rstrip("/") or "/readyz")
        return connection.getresponse().status
    finally:
        connection.close()
