"""Serves, and stops when told to without dropping a request."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from ssl import SSLContext
from typing import get_args

import structlog
from aiohttp import web

from gateway.config.reload import Reloader
from gateway.config.schema import Config
from gateway.http.call import Audience
from gateway.http.deaf import drop_deaf_clients
from gateway.http.unsent import has_unsent
from gateway.server.handler import RequestHandler
from gateway.server.listener import BACKLOG, Listeners, open_listeners
from gateway.server.tls import tls_context
from gateway.service import Service

_ALL: frozenset[Audience] = frozenset(get_args(Audience))
_PUBLIC: frozenset[Audience] = frozenset({"probe", "client"})
_LAST_WORDS = 1
"""Seconds in which a request that was cut short can be told so."""


@asynccontextmanager
async def running(config: Config) -> AsyncIterator[tuple[Service, str, str]]:
    """The whole gateway, with the URLs of its API and its dashboard."""
    with open_listeners(config) as listeners:
        async with Service.running(config) as service, serving(service, listeners):
            yield service, *listeners.urls(config)


@asynccontextmanager
async def serving(service: Service, listeners: Listeners) -> AsyncIterator[None]:
    """Answers on the listeners, and at the end drains them. The admin port is the last to close."""
    service.telemetry.export()
    async with AsyncExitStack() as stack:
        if listeners.admin:
            tls = tls_context(lambda: service.snapshot.config.admin.tls)
            await stack.enter_async_context(_port(service, listeners.admin, tls, _ALL - {"client"}))
        tls = tls_context(lambda: service.snapshot.config.tls)
        audiences = _PUBLIC if listeners.admin else _ALL
        await stack.enter_async_context(_port(service, listeners.main, tls, audiences))
        yield


@asynccontextmanager
async def _port(
    service: Service, listener: socket.socket, tls: SSLContext | None, audiences: Collection[Audience]
) -> AsyncIterator[None]:
    routes, timeouts = RequestHandler(service, audiences), service.snapshot.config.timeouts
    if hasattr(socket, "TCP_USER_TIMEOUT") and listener.family != socket.AF_UNIX:  # For a client that never reads.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(min(timeouts.total + 1, 1e6) * 1000))
    server = web.Server(
        routes.handle,
        handler_cancellation=True,  # When a client leaves, that closes its connection to the backend.
        keepalive_timeout=timeouts.client,  # It runs until a request's headers are complete.
        lingering_time=min(timeouts.client, 10),  # For the rest of a body that was refused.
        auto_decompress=False,
        access_log=None,
    )
    runner = web.ServerRunner(server, shutdown_timeout=0.05)
    await runner.setup()
    site = web.SockSite(runner, listener, ssl_context=tls, backlog=BACKLOG)
    dropping = asyncio.create_task(drop_deaf_clients(server, lambda: service.snapshot.config.timeouts.client))
    try:
        await site.start()
        yield
    finally:
        service.stopping = True
        dropping.cancel()
        await site.stop()
        await _drain(routes, server, service.snapshot.config.shutdown.grace if "client" in audiences else 0)
        await runner.cleanup()


async def _drain(routes: RequestHandler, server: web.Server, grace: float) -> None:
    def idle() -> bool:
        unsent = (has_unsent(each.transport) for each in server.connections if each.transport)
        return not routes.open and not any(unsent)

    await _until_steady(idle, grace)
    for call in routes.open:
        call.cut_short()
    await _until_steady(idle, _LAST_WORDS)


async def _until_steady(condition: Callable[[], bool], seconds: float) -> None:
    """Until it holds twice running: a buffer that is empty once may be about to be filled again."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            held = condition()
            while True:
                await asyncio.sleep(0.005 if held else 0.02)
                held_before, held = held, condition()
                if held_before and held:
                    return


async def run_server(reloader: Reloader) -> int:
    """Returns the exit status."""
    stop = _handle_signals(reloader)
    if sys.platform != "win32":
        _allow_many_connections()
    if reloader.config.workers == 1:
        return await _serve_alone(reloader, stop)
    from gateway.server.workers.supervisor import supervise  # One process needs none of it.

    return await supervise(reloader, stop)


def _handle_signals(reloader: Reloader) -> asyncio.Future[None]:
    """Returns a future that is done when weir has been told to stop."""
    loop = asyncio.get_running_loop()
    stop = loop.create_future()

    def on_signal() -> None:
        if stop.done():
            os._exit(1)  # Asked twice.
        stop.set_result(None)

    if sys.platform != "win32":
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, on_signal)
        loop.add_signal_handler(signal.SIGHUP, reloader.asked.set)
    return stop


async def _serve_alone(reloader: Reloader, stop: asyncio.Future[None]) -> int:
    async def reload(config: Config) -> None:
        service.load(config)

    with open_listeners(reloader.config) as listeners:
        async with Service.running(reloader.config) as service, serving(service, listeners):
            listeners.announce(reloader.config)
            checking = asyncio.create_task(service.snapshot.catalog.check_backends())
            reloading = asyncio.create_task(reloader.run(reload))
            await asyncio.wait([stop, service.fatal_error], return_when=asyncio.FIRST_COMPLETED)
            checking.cancel()
            reloading.cancel()
            if stop.done():
                service.stopping = True
                structlog.get_logger().info("stopping", open_requests=service.telemetry.open_requests)
                await asyncio.sleep(service.snapshot.config.shutdown.delay)
    return 1 if service.fatal_error.done() else 0


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 20)), hard))
