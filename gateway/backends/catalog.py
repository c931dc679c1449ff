"""The models that clients can name, with what their servers say of them.

A server is asked only when somebody wants to know. While it does not answer, its last list stands.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import structlog

from adapters.listing import DEFAULT_TAG, read_listing
from adapters.lookup import text_at
from gateway.backends.backend import Backend
from gateway.backends.deployment import Deployment
from gateway.backends.routing import Route, Router
from gateway.config.schema import Config
from normalizers.codec import Json
from normalizers.errors import GatewayError, quoted

Allowed = Callable[[str], bool]
"""Whether a caller may use the model of that name."""

_FRESH = 5
"""Seconds for which a list serves requests that did not ask for one."""
_LONGEST_WAIT = 5
_MOST_LABELS = 200


@dataclass
class _Listing:
    """What one server last said that it serves."""

    backend: Backend
    cards: dict[str, Json] = field(default_factory=dict)
    """By the server's name for each model."""
    trouble: GatewayError | None = None
    asked: float = -inf
    asking: asyncio.Task[None] | None = None

    def card(self, model: str) -> Json:
        """Empty if the server does not list the model."""
        return self.cards.get(model) or self.cards.get(model + DEFAULT_TAG, {})

    def refresh(self, max_age: float, vendors_too: bool) -> asyncio.Task[None] | None:
        """Returns the look-up that is under way, if one is."""
        is_due = self.asking is None and time.monotonic() - self.asked >= max_age
        if is_due and (vendors_too or not self.backend.adapter.is_vendor):
            self.asking = asyncio.create_task(self._ask())
        return self.asking

    async def _ask(self) -> None:
        try:
            self.cards = {card["id"]: card for card in await read_listing(self.backend.adapter)}
            self.trouble = None
        except GatewayError as error:
            if not self.trouble or self.trouble.cause != error.cause:
                structlog.get_logger().warning("backend lists no models", backend=self.backend.name, cause=error.cause)
            self.trouble = error
        finally:
            self.asked, self.asking = time.monotonic(), None


class Entry(NamedTuple):
    """One model in the list."""

    name: str
    card: Json
    """The server's own fields. `parent` is set for a LoRA adapter, and is a name that clients know."""


class Catalog:
    """The list of models under one config."""

    def __init__(self, config: Config, router: Router) -> None:
        self._config, self._router = config, router
        self._listings: dict[Backend, _Listing] = {}
        self._labels: set[str] = set()
        self._named = [name for name in config.models if not name.endswith("*")]
        self._wildcards = [name for name in config.models if name.endswith("*")]

    async def entries(self, allowed: Allowed, max_age: float = 0) -> list[Entry]:
        """Raises if there are none, and a backend that could not be asked may be why."""
        await self._refresh(list(self._config.models), max_age)
        found: dict[str, Json] = {}
        for entry in self._own_entries():
            if allowed(entry.name):
                found.setdefault(entry.name, entry.card)
        for name in filter(allowed, self._named):
            for entry in self._adapters_of(name):
                found.setdefault(entry.name, entry.card)
        if not found:
            self._raise_trouble()
        return [Entry(*item) for item in found.items()]

    async def base_models(self, allowed: Allowed) -> list[str]:
        """The names, without LoRA adapters."""
        if not self._wildcards:
            return list(filter(allowed, self._named))
        return [entry.name for entry in await self.entries(allowed, _FRESH) if not entry.card.get("parent")]

    async def look_for(self, name: str) -> None:
        """A name that the config does not know may be an adapter that was loaded a moment ago."""
        if name not in self._config.models and not self._router.route(name):
            await self._refresh(self._named, _FRESH)

    def require(self, name: str, allowed: Allowed) -> Route:
        """An adapter is open to whoever may use its model."""
        if name not in self._config.models and not self._router.route(name):
            for parent in filter(allowed, self._named):
                if any(entry.name == name for entry in self._adapters_of(parent)):
                    return self._router.route_as(parent, name)
        return self._router.require(name, allowed)

    def label(self, name: str, route: Route, use: Callable[[str], object]) -> None:
        """Calls `use`, now or soon, if a name is fit for metrics: a server lists it, and few are in use."""
        if name in self._labels:
            use(name)
            return
        if len(self._labels) >= _MOST_LABELS:
            return
        prefix = route.name.removesuffix("*") if route.name.endswith("*") else ""
        served = name.removeprefix(prefix)
        passing = [each for each in route.deployments if each.model == served]

        def check(_: object = None) -> None:
            listed = any(self._listing(each).card(served) for each in passing)
            if listed and len(self._labels) < _MOST_LABELS and name.isprintable():
                self._labels.add(name)
                use(name)

        check()
        for deployment in () if name in self._labels else passing:
            if asking := self._listing(deployment).refresh(_FRESH, vendors_too=True):
                asking.add_done_callback(check)

    async def check_backends(self) -> None:
        """Logs each server that is down or refuses weir's key. Vendors are left alone."""
        await self._refresh(list(self._config.models), 0, ask_vendors=False)

    def _deployments(self, name: str) -> list[Deployment]:
        return self._router.require(name).deployments

    def _listing(self, deployment: Deployment) -> _Listing:
        backend = deployment.backend
        if backend not in self._listings:
            self._listings[backend] = _Listing(backend)
        return self._listings[backend]

    async def _refresh(self, names: list[str], max_age: float, ask_vendors: bool = True) -> None:
        """A vendor is asked only for a wildcard, whose names nobody else knows."""
        asking = set()
        for name in names:
            for deployment in self._deployments(name):
                needs_names = name.endswith("*") and not deployment.target.model
                if task := self._listing(deployment).refresh(max_age, ask_vendors and needs_names):
                    asking.add(task)
        if asking:
            await asyncio.wait(asking, timeout=_LONGEST_WAIT)

    def _own_entries(self) -> Iterator[Entry]:
        for name in self._named:
            cards = (self._card(each) for each in self._deployments(name))
            yield Entry(name, next(filter(None, cards), {}))
        for wildcard in self._wildcards:
            prefix = wildcard.removesuffix("*")
            for deployment in self._deployments(wildcard):
                if deployment.target.model:
                    yield Entry(prefix + deployment.target.model, self._card(deployment))
                    continue
                for name, card in self._listing(deployment).cards.items():
                    parent = text_at(card, "parent")
                    yield Entry(prefix + name, card | {"parent": prefix + parent} if parent else card)

    def _card(self, deployment: Deployment) -> Json:
        """Of a model that the config names, and that so has no parent among the clients' names."""
        card = self._listing(deployment).card(deployment.model)
        return card | {"parent": None} if card.get("parent") else card

    def _adapters_of(self, name: str) -> Iterator[Entry]:
        """Not those that the config serves under a name of their own, for which keys may have rules."""
        for deployment in self._deployments(name):
            for adapter, card in self._listing(deployment).cards.items():
                if card.get("parent") == deployment.model and not self._is_configured(adapter):
                    yield Entry(adapter, card | {"parent": name})

    def _is_configured(self, adapter: str) -> bool:
        targets = (target for model in self._config.models.values() for target in model.targets)
        return self._router.route(adapter) is not None or any(target.model == adapter for target in targets)

    def _raise_trouble(self) -> None:
        for wildcard in self._wildcards:
            for listing in map(self._listing, self._deployments(wildcard)):
                if trouble := listing.trouble:
                    backend = quoted(listing.backend.name)
                    message = f"The models cannot be listed: the backend {backend} {trouble.cause}."
                    raise GatewayError(502, message, code=trouble.code, cause=trouble.cause)
