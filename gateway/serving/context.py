"""What the steps of one request share. It knows nothing of HTTP."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.access.allowance import Allowance
from gateway.access.keys import ANYONE, Caller
from gateway.access.meter import Meter
from gateway.backends.deployment import Deployment
from gateway.backends.routing import Route
from gateway.memory import Reservation
from gateway.record import Record
from gateway.serving.cache import UNCACHED, Cache, CacheEntry
from gateway.serving.snapshot import Snapshot
from gateway.store.base import Store


@dataclass(slots=True)
class RequestContext:
    """One request's config, caller, record and memory, with the process's store, meter and cache."""

    snapshot: Snapshot
    record: Record
    store: Store
    meter: Meter
    cache: Cache
    memory: Reservation
    caller: Caller = ANYONE
    may_cache: bool = True
    client_headers: Mapping[str, str] = field(default_factory=dict)
    """Looked up without regard to case."""
    keeps_text: bool = False
    """Its front keeps a stream's text, to say it again at the end."""
    allowance: Allowance | None = None
    """What it may spend, if its key has a budget."""
    pinned: Deployment | None = None
    """The only deployment that may answer, for a command that examines it."""

    def route_for(self, model: str) -> Route:
        record = self.record
        record.model = model
        route = self.snapshot.catalog.require(model, self.caller.may_use)
        record.model_label = route.name
        if model != route.name:
            self.snapshot.catalog.label(model, route, partial(setattr, record, "model_label"))
        record.repairs.modes = route.modes
        if self.pinned:
            return replace(route, deployments=[self.pinned], on_overflow=None)
        return route

    def headers_for(self, deployment: Deployment) -> dict[str, str]:
        """Those of the client's that the backend's `forward_headers` lists, and that a header can hold."""
        headers = {}
        for name in self.snapshot.config.backends[deployment.target.backend].forward_headers:
            value = self.client_headers.get(name, "")
            if value and value.isprintable():
                headers[name] = value
        return headers

    def cache_entry(self, key: str | None, route: Route) -> AbstractAsyncContextManager[CacheEntry]:
        ttl = route.settings.cache_ttl
        if key is None or ttl is None:
            return UNCACHED
        patience = self.snapshot.config.timeouts.first_event
        return self.cache.entry(key, ttl, self.record, self.memory.reply, patience)
