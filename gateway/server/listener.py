"""The config's addresses, as listening sockets."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from gateway.config.schema import Config, Tls
from gateway.config.source import ConfigError
from gateway.config.values import UNIX

BACKLOG = 4096


class Listeners(NamedTuple):
    """The gateway's listening sockets. `admin` is None where the main port serves the dashboard too."""

    main: socket.socket
    admin: socket.socket | None = None

    def urls(self, config: Config) -> tuple[str, str]:
        """Of the API and of the dashboard."""
        api = _url(config.listen, self.main, config.tls, "/v1")
        if self.admin and config.admin.listen:
            return api, _url(config.admin.listen, self.admin, config.admin.tls, "/ui")
        return api, _url(config.listen, self.main, config.tls, "/ui")

    def announce(self, config: Config) -> None:
        url, dashboard = self.urls(config)
        structlog.get_logger().info("listening", url=url, dashboard=dashboard, models=list(config.models)[:20])


@contextmanager
def open_listeners(config: Config) -> Iterator[Listeners]:
    addresses = filter(None, (config.listen, config.admin.listen))
    with ExitStack() as stack:
        yield Listeners(*[stack.enter_context(listening(address)) for address in addresses])


@contextmanager
def listening(address: str) -> Iterator[socket.socket]:
    path = Path(address.removeprefix(UNIX)) if address.startswith(UNIX) else None
    try:
        listener = _on_file(path) if path else _on_port(address)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {address}: {_problem(error, bool(path))}.") from None
    made = path and path.stat().st_ino
    try:
        with listener:
            yield listener
    finally:
        with suppress(OSError):
            if path and path.stat().st_ino == made and _is_stale(path):  # A successor may have taken the name.
                path.unlink()


def _url(address: str, listener: socket.socket, tls: Tls | None, path: str) -> str:
    if address.startswith(UNIX):
        return address
    scheme, host = "https" if tls else "http", address.rpartition(":")[0]
    return f"{scheme}://{host}:{listener.getsockname()[1]}{path}"


def _on_port(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    family, _, _, _, found = min(socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM))
    both = found[0] == "::" and socket.has_dualstack_ipv6()
    return socket.create_server(found, family=family, backlog=BACKLOG, dualstack_ipv6=both)


def _on_file(path: Path) -> socket.socket:
    if _is_stale(path):
        path.unlink()
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)
    path.chmod(0o666)  # As open as loopback is. The folder's permissions decide.
    return listener


def _is_stale(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED


def _problem(error: OSError | UnicodeError, is_file: bool) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "there is no such host"
    if error.errno == errno.EADDRINUSE:
        return "that file is in use" if is_file else "the port is in use; choose another with --listen"
    return os.strerror(error.errno).lower() if error.errno else "the path is too long"
