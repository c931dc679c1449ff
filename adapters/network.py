"""What lies between weir and a backend: a proxy, and the authority that signed its certificate."""

import errno
import ipaddress
import os
import ssl
from contextlib import suppress

from yarl import URL

_THIS_MACHINE = ("localhost", "127.0.0.0/8", "::1", "0.0.0.0", "::")
"""Servers print the last two as their address, and people paste them."""
NO_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


def out_of_descriptors() -> bool:
    """Then a failure to connect, or to look a name up, says nothing of the backend."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno in NO_DESCRIPTORS
    return False


def trusting(ca_file: str) -> ssl.SSLContext:
    """The system's authorities, and those in the file."""
    context = ssl.create_default_context()
    context.load_verify_locations(ca_file)
    context.set_alpn_protocols(["http/1.1"])
    return context


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.upper(), "")).strip()


def proxy_for(url: URL) -> URL | None:
    """By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, read once. aiohttp would read them for each request."""
    proxy, host = _variable(f"{url.scheme}_proxy"), (url.host or "").rstrip(".")
    exempt = [*_THIS_MACHINE, *_variable("no_proxy").lower().replace(",", " ").split()]
    if not proxy or any(_covers(entry, host, url.port) for entry in exempt):
        return None
    with suppress(ValueError):
        found = URL(proxy if "://" in proxy else f"http://{proxy}")
        if found.scheme in ("http", "https") and found.host and found.port:
            return found
    raise ValueError(f"is reached through {url.scheme.upper()}_PROXY, which must be an http or https URL.")


def _covers(entry: str, host: str, port: int | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = entry.removesuffix(f":{port}").strip("*.[]")
    return entry == "*" or f".{host}".endswith(f".{name}")
