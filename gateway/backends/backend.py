"""One server: its adapter, its connections and its health. It lasts through every reload that leaves it as it was."""

import asyncio
import time
from typing import Literal, NamedTuple

import aiohttp
import structlog
from yarl import URL

from adapters.base import Load
from adapters.client import TransportLimits
from adapters.network import out_of_descriptors
from adapters.registry import TYPES
from gateway.backends import discovery
from gateway.backends.breaker import Breaker, ModelBreakers, is_servers_fault
from gateway.backends.load import LoadWatch
from gateway.backends.queue import QueueLimits, Queues
from gateway.backends.retry import RetryBudget
from gateway.backends.stalls import StallWatch
from gateway.config.schema import BackendPolicy
from normalizers.errors import GatewayError

LOOKUP_INTERVAL = 2.0
_MISSED_CHECKS = 2
_SELF_HOSTED_INTERVAL = 5

State = Literal["healthy", "busy", "stalled", "out_of_turn"]


class Status(NamedTuple):
    """How a server stands, for people."""

    state: State
    reason: str
    """It completes "The backend ...". A healthy server has none."""
    waiting: int
    """Requests that have had no output from it yet, whether they are in its queue or sent."""
    longest_wait: float


class Backend:
    """A server, or with `discover` a name whose addresses are each a `Backend` in `replicas`."""

    def __init__(
        self, name: str, settings: BackendPolicy, limits: TransportLimits, model: str, queues: Queues, address: str = ""
    ) -> None:
        """`model` is for a type of backend that starts a process for each. `address` is a replica's."""
        self.identity = (name, settings, limits, model)
        self.name, self.settings, self.address = name, settings, address
        self._url, self._queues = str(getattr(settings, "url", "")), queues
        self._log = structlog.get_logger().bind(backend=name, **({"replica": address} if address else {}))
        resolver = discovery.PinnedResolver(address) if address else None
        # Servers close idle connections after as little as 5 s, and a request on a closing one fails.
        self._session = limits.session(aiohttp.TCPConnector(limit=0, keepalive_timeout=4, resolver=resolver))
        self.adapter = TYPES[settings.type](settings, self._session, limits, model)
        self._queue_limits = QueueLimits(settings.concurrency, settings.queue, settings.queue_timeout)
        self.queue = queues.get((name, self._url, model, address), self._queue_limits)
        self.breaker = Breaker(settings.breaker_failures, settings.breaker_cooldown)
        self.model_breakers = ModelBreakers(settings.breaker_failures, settings.breaker_cooldown)
        self.retry_budget = RetryBudget()
        self.stall_watch = StallWatch(self.adapter, self._log, bool(settings.health_interval))
        self.load_watch = LoadWatch(self.adapter, self.queue)
        self.replicas: list[Backend] = []
        """A new list whenever they change. While there are none, requests go to the name."""
        self.has_alternative = False
        """Some model has another target. Otherwise its health would change nothing, and is not checked."""
        self.fatal_error: GatewayError | None = None
        self._missed_checks = 0

    def take_over(self, has_alternative: bool) -> None:
        """A new config uses it. Its queues are shared with the same server's backends under other configs."""
        self.has_alternative = has_alternative
        for backend in (self, *self.replicas):
            backend.queue.resize(self._queue_limits)

    @property
    def load(self) -> Load | None:
        return self.load_watch.report

    @property
    def stalled(self) -> bool:
        return bool(self.stall_watch.verdict)

    @property
    def may_be_slow(self) -> bool:
        """It counts as stalled, but nothing else is wrong with it."""
        return self.stalled and not self._outage()

    @property
    def healthy(self) -> bool:
        return not (self._outage() or self.breaker.open or self.stalled)

    def available(self, now: float, model: str) -> bool:
        return not self.why_unavailable(now, model)

    def why_unavailable(self, now: float, model: str) -> str:
        """Empty if it is this backend's turn. An open breaker lets a request through now and then."""
        if reason := self.stall_watch.verdict or self._outage():
            return reason
        if not self.breaker.allows(now):
            return self._breaker_reason()
        if not self.model_breakers.allows(model, now):
            return "keeps refusing this model"
        return ""

    def status(self) -> Status:
        waiting, now = self.stall_watch.unanswered, time.monotonic()
        return Status(*self._state(), len(waiting), max((now - each.began for each in waiting), default=0))

    def _state(self) -> tuple[State, str]:
        if self.stalled:
            return "stalled", self.stall_watch.verdict
        if not self.healthy:
            return "out_of_turn", self._outage() or self._breaker_reason()
        if self.queue.full:
            return "busy", f"has all the {self.settings.concurrency} requests that `concurrency` allows"
        if self.load and self.load.waiting:
            return "busy", f"reports {self.load.waiting} in its own queue"
        return "healthy", ""

    def _outage(self) -> str:
        if not self.adapter.up:
            return "cannot start" if self.fatal_error else "is starting"
        if self._missed_checks >= _MISSED_CHECKS:
            return "does not answer its health checks"
        return ""

    def _breaker_reason(self) -> str:
        failures = self.breaker.failures
        return "has failed once" if failures == 1 else f"has failed {failures} times in a row"

    def began(self, model: str, now: float) -> None:
        """Raises for a replica that has gone since the request chose its targets."""
        if self.address and self._session.closed:
            cause = "is no longer among its name's addresses"
            raise GatewayError(502, f"The backend {cause}.", code="backend_unreachable", cause=cause)
        self.breaker.began(now)
        self.model_breakers.began(model, now)

    def succeeded(self) -> None:
        if self.breaker.failures:
            if self.breaker.open:
                self._log.info("breaker closed")
            self.breaker.succeeded()
        self.stall_watch.heard()
        self._missed_checks = 0

    def failed(self, error: GatewayError) -> None:
        if not is_servers_fault(error):
            return
        was_open = self.breaker.open
        self.breaker.failed(time.monotonic())
        if self.breaker.open and not was_open:
            self._log.warning("breaker opened", cause=error.cause)

    async def run(self) -> None:
        """Until it is cancelled, or the server turns out to be unable to run."""
        async with self._session:
            watches = [self.load_watch.run(), self.stall_watch.run(self._is_watched)]
            tasks = [asyncio.create_task(watch) for watch in watches]
            try:
                await self.adapter.supervise()
                if self.settings.discover and not self.address:
                    await self._discover()
                else:
                    await self._check_health()
            except GatewayError as error:
                self.fatal_error = error
            finally:
                for task in tasks:
                    task.cancel()

    def _is_watched(self) -> bool:
        return self.has_alternative and self.settings.health_interval != 0 and self.settings.type != "replay"

    async def _check_health(self) -> None:
        while True:
            await asyncio.sleep(self.settings.health_interval or _SELF_HOSTED_INTERVAL)
            if not self._is_watched():
                continue
            adapter = await self.adapter.resolve()
            if not (adapter.self_hosted or self.settings.health_interval):
                continue
            passed = await adapter.models() is not None
            if passed or not out_of_descriptors():
                self._checked(passed)

    def _checked(self, passed: bool) -> None:
        if passed and self._missed_checks >= _MISSED_CHECKS:
            self._log.info("backend healthy")
        self._missed_checks = 0 if passed else self._missed_checks + 1
        if self._missed_checks == _MISSED_CHECKS:
            self._log.warning("backend unhealthy")

    async def _discover(self) -> None:
        """A replica whose address has gone gets no new requests, and runs on until its last one has ended."""
        running: dict[Backend, asyncio.Task[None]] = {}
        try:
            while True:
                addresses = await discovery.addresses_of(URL(self._url).raw_host or "")
                if addresses is not None and addresses != [replica.address for replica in self.replicas]:
                    self._adopt(addresses, running)
                for replica in running:
                    replica.has_alternative = self.has_alternative or len(running) > 1
                await asyncio.sleep(LOOKUP_INTERVAL)
                for replica in running.keys() - self.replicas:
                    if not replica.stall_watch.open:
                        running.pop(replica).cancel()
        finally:
            for task in running.values():
                task.cancel()
            await asyncio.gather(*running.values(), return_exceptions=True)

    def _adopt(self, addresses: list[str], running: dict["Backend", asyncio.Task[None]]) -> None:
        known = {replica.address: replica for replica in running}
        for address in addresses - known.keys():
            replica = known[address] = Backend(*self.identity, self._queues, address)
            replica.queue.resize(self.queue.limits)  # The latest config's, which this backend's may not be.
            running[replica] = asyncio.create_task(replica.run())
        self.replicas = [known[address] for address in addresses]
        self._log.info("replicas changed", replicas=addresses)
