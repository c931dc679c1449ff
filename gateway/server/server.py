"""Serves, and stops when told to without dropping a request."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import get_args

import structlog
from aiohttp import web

from gateway.config.reload import Reloader
from gateway.config.schema import Config
from gateway.http.call import Audience
from gateway.server.handler import RequestHandler
from gateway.server.listener import BACKLOG, listening, url_of
from gateway.service import Service

_ALL: tuple[Audience, ...] = get_args(Audience)
_LAST_WORDS = 1
"""Seconds in which a request that was cut short can be told so."""


@asynccontextmanager
async def running(config: Config) -> AsyncIterator[tuple[Service, str, str]]:
    """The whole gateway, with the URLs of its API and its dashboard. The admin port is the last to close."""
    async with AsyncExitStack() as stack:
        own = config.admin.listen
        main = stack.enter_context(listening(config.listen))
        admin = stack.enter_context(listening(own)) if own else main
        service = await stack.enter_async_context(Service.running(config))
        service.telemetry.export()
        if own:
            await stack.enter_async_context(_serving(service, admin, set(_ALL) - {"client"}, patient=False))
        await stack.enter_async_context(_serving(service, main, ("probe", "client") if own else _ALL, patient=True))
        yield service, url_of(config.listen, main, "/v1"), url_of(own or config.listen, admin, "/ui")


@asynccontextmanager
async def _serving(
    service: Service, listener: socket.socket, audiences: Collection[Audience], patient: bool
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
    try:
        await (site := web.SockSite(runner, listener, backlog=BACKLOG)).start()
        yield
    finally:
        service.stopping = True
        await site.stop()
        await _drain(routes, server, service.snapshot.config.shutdown.grace if patient else 0)
        await runner.cleanup()


async def _drain(routes: RequestHandler, server: web.Server, grace: float) -> None:
    def idle() -> bool:
        unsent = (each.transport.get_write_buffer_size() for each in server.connections if each.transport)
        return not routes.open and not any(unsent)

    await _until(idle, grace)
    for call in routes.open:
        call.cut_short()
    await _until(idle, _LAST_WORDS)


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not condition():  # noqa: ASYNC110 - a transport has no event for an empty buffer.
                await asyncio.sleep(0.02)


async def run_server(reloader: Reloader) -> int:
    """Returns the exit status."""
    loop, log = asyncio.get_running_loop(), structlog.get_logger()
    stop = loop.create_future()

    def on_signal() -> None:
        if stop.done():
            os._exit(1)  # Asked twice.
        stop.set_result(None)

    if sys.platform != "win32":
        _allow_many_connections()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, on_signal)
        loop.add_signal_handler(signal.SIGHUP, reloader.asked.set)
    async with running(reloader.config) as (service, url, dashboard):
        log.info("listening", url=url, dashboard=dashboard, models=list(reloader.config.models)[:20])
        reloading = asyncio.create_task(reloader.run(service.load))
        await asyncio.wait([stop, service.fatal_error], return_when=asyncio.FIRST_COMPLETED)
        reloading.cancel()
        if stop.done():
            service.stopping = True
            log.info("stopping", open_requests=service.telemetry.open_requests)
            await asyncio.sleep(service.snapshot.config.shutdown.delay)
    return 1 if service.fatal_error.done() else 0


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 20)), hard))
