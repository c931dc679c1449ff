"""Listens, and stops when told to."""

import asyncio
import errno
import gc
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from aiohttp import web

from gateway.config.reload import Reloader
from gateway.config.schema import Config
from gateway.config.source import ConfigError
from gateway.http.routes import Routes
from gateway.service import Service

_BACKLOG = 2048
_GRACE = 25
"""Seconds for open requests to finish after a signal. Kubernetes waits 30."""


def bind(config: Config) -> socket.socket:
    host, port = config.address
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (socket.gaierror, UnicodeError):
        problem = "there is no such host"
    except OSError as error:
        in_use = "the port is in use; choose another with --listen"
        problem = in_use if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0).lower()
    raise ConfigError(f"Cannot listen on {config.listen}: {problem}.")


@asynccontextmanager
async def serving(service: Service, listener: socket.socket) -> AsyncIterator[None]:
    # A handler is cancelled when its client leaves, and that closes its connection to the backend.
    server = web.Server(Routes(service).handle, handler_cancellation=True, auto_decompress=False, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=_GRACE / 2)  # aiohttp waits that long twice.
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        yield
    finally:
        await runner.cleanup()


async def serve(config: Config, reloader: Reloader | None) -> int:
    """Returns the exit status."""
    listener, loop = bind(config), asyncio.get_running_loop()
    stop = loop.create_future()

    def on_signal() -> None:
        if stop.done():
            os._exit(1)  # Asked twice.
        stop.set_result(None)

    if sys.platform != "win32":
        _allow_many_connections()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, on_signal)
        if reloader:
            loop.add_signal_handler(signal.SIGHUP, reloader.asked.set)
    async with Service.running(config) as service, serving(service, listener):
        gc.freeze()  # What exists now lives for ever, so the collector need not look at it again.
        url = f"http://{config.listen.rpartition(':')[0]}:{listener.getsockname()[1]}/v1"
        structlog.get_logger().info("listening", url=url, models=list(config.models)[:20])
        reloading = asyncio.ensure_future(reloader.run(service.load) if reloader else loop.create_future())
        await asyncio.wait([stop, service.hopeless], return_when=asyncio.FIRST_COMPLETED)
        reloading.cancel()
    return 1 if service.hopeless.done() else 0


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 20)), hard))
