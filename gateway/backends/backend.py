"""One server: its adapter, its connections and its health. It lasts through every reload that leaves it as it was."""

import asyncio
import time

import aiohttp
import structlog

from adapters.base import Load
from adapters.client import TransportLimits
from adapters.registry import TYPES
from gateway.backends.breaker import Breaker
from gateway.backends.queue import Queues
from gateway.backends.retry import RetryBudget
from gateway.config.schema import BackendPolicy
from normalizers.errors import GatewayError

_MISSED_CHECKS = 2
_SELF_HOSTED_INTERVAL = 5
_LOAD_INTERVAL = 1


class Backend:
    def __init__(self, name: str, settings: BackendPolicy, limits: TransportLimits, model: str, queues: Queues) -> None:
        """`model` is for a type of backend that starts a process for each."""
        self.identity = (name, settings, limits, model)
        self.name, self.settings = name, settings
        # Servers close idle connections after as little as 5 s, and a request on a closing one fails.
        self._session = limits.session(aiohttp.TCPConnector(limit=0, keepalive_timeout=4))
        self.adapter = TYPES[settings.type](settings, self._session, limits, model)
        self.queue = queues.get((name, getattr(settings, "url", ""), model, ""), settings)
        self.breaker = Breaker(settings.breaker_failures, settings.breaker_cooldown)
        self.retry_budget = RetryBudget()
        self.has_alternative = False
        """Some model has another target. Otherwise its health would change nothing, and is not checked."""
        self.fatal_error: GatewayError | None = None
        self.load: Load | None = None
        self._missed_checks = 0
        self._log = structlog.get_logger().bind(backend=name)

    @property
    def healthy(self) -> bool:
        return self.adapter.up and self._missed_checks < _MISSED_CHECKS and not self.breaker.open

    def available(self, now: float) -> bool:
        return self.adapter.up and self._missed_checks < _MISSED_CHECKS and self.breaker.allows(now)

    def succeeded(self) -> None:
        if self.breaker.open:
            self._log.info("breaker closed")
        self.breaker.succeeded()
        self._missed_checks = 0

    def failed(self, error: GatewayError) -> None:
        """Only what says something of the server counts: not a bad request, a missing model or a quirk."""
        sick = error.status >= 500 and error.retryable and not error.cure
        if sick or error.code in ("backend_timeout", "backend_unauthorized"):
            was_open = self.breaker.open
            self.breaker.failed(time.monotonic())
            if self.breaker.open and not was_open:
                self._log.warning("breaker opened", cause=error.cause)

    async def run(self) -> None:
        """Until it is cancelled, or the server turns out to be unable to run."""
        async with self._session:
            watching = asyncio.create_task(self._watch_load())
            try:
                await self.adapter.supervise()
                await self._check_health()
            except GatewayError as error:
                self.fatal_error = error
            finally:
                watching.cancel()

    async def _watch_load(self) -> None:
        while self.adapter.runs_model:
            self.load = await self.adapter.load()
            await asyncio.sleep(_LOAD_INTERVAL)

    async def _check_health(self) -> None:
        while True:
            await asyncio.sleep(self.settings.health_interval or _SELF_HOSTED_INTERVAL)
            if not self.has_alternative or self.settings.health_interval == 0:
                continue
            adapter = await self.adapter.resolve()
            if adapter.self_hosted or self.settings.health_interval:
                self._checked(passed=await adapter.models() is not None)

    def _checked(self, passed: bool) -> None:
        if passed and self._missed_checks >= _MISSED_CHECKS:
            self._log.info("backend healthy")
        self._missed_checks = 0 if passed else self._missed_checks + 1
        if self._missed_checks == _MISSED_CHECKS:
            self._log.warning("backend unhealthy")
