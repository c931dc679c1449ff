"""From the name that a client uses to the deployments behind it."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache

import aiohttp

from adapters.base import Adapter
from adapters.link import Wire
from adapters.registry import TYPES
from gateway.config.schema import Config, Model, Target
from gateway.deployment import Deployment
from normalizers.errors import GatewayError, near_miss, quoted
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Mode, Repair

_LONGEST_NAME = 512


@dataclass(frozen=True)
class Route:
    deployments: list[Deployment]
    modes: dict[Repair, Mode]
    simulate_stream: bool
    passes_name: bool
    """The client chose the backend's model, so a model that the backend lacks is the client's mistake."""


class Router:
    def __init__(self, config: Config, session: aiohttp.ClientSession, wire: Wire) -> None:
        self._config, self._session, self._wire = config, session, wire
        self._profiles = {name: profile.build(name) for name, profile in config.profiles.items()}
        self.adapters: dict[tuple[str, str], Adapter] = {}
        self._named = {
            name: self._build(model, name) for name, model in config.models.items() if not name.endswith("*")
        }
        prefixes = sorted((name[:-1] for name in config.models if name.endswith("*")), key=len, reverse=True)
        self._wildcards = {prefix: config.models[f"{prefix}*"] for prefix in prefixes}
        self._wildcard_route = lru_cache(maxsize=256)(self._build_wildcard)
        for model in self._wildcards.values():
            for target in model.targets:
                self._adapter(target.backend, target.model or "")

    def route(self, name: str) -> Route:
        if route := self._named.get(name) or (len(name) <= _LONGEST_NAME and self._wildcard_route(name)):
            return route
        raise unknown_model(name, list(self._named))

    async def model_names(self) -> list[str]:
        """The configured names, and those of a wildcard's backends that answer."""
        wild = [(prefix, target) for prefix, model in self._wildcards.items() for target in model.targets]
        listings = await asyncio.gather(*(self._listing(target) for _, target in wild))
        passed = (prefix + name for (prefix, _), names in zip(wild, listings, strict=True) for name in names)
        return list(dict.fromkeys([*self._named, *passed]))

    async def _listing(self, target: Target) -> list[str]:
        if target.model:
            return [target.model]
        adapter = await self._adapter(target.backend, "").resolve()
        return await adapter.models() or []

    def _build_wildcard(self, name: str) -> Route | None:
        for prefix, model in self._wildcards.items():
            if name.startswith(prefix) and name != prefix:
                return self._build(model, name.removeprefix(prefix), wildcard=True)
        return None

    def _build(self, model: Model, name: str, wildcard: bool = False) -> Route:
        deployments = [self._deploy(target, target.model or name) for target in model.targets]
        passes_name = wildcard and not model.targets[-1].model
        return Route(deployments, self._config.repairs | model.repairs, model.simulate_stream, passes_name)

    def _deploy(self, target: Target, model: str) -> Deployment:
        pinned = (PROFILES | self._profiles).get(target.profile or "")
        adapter, own = self._adapter(target.backend, model), list(self._profiles.values())
        return Deployment(target.backend, adapter, model, pinned, own, frozenset(target.needs))

    def _adapter(self, backend: str, model: str) -> Adapter:
        settings = self._config.backends[backend]
        kind = TYPES[settings.type]
        key = (backend, model if kind.runs_model else "")
        if key not in self.adapters:
            self.adapters[key] = kind(settings, self._session, self._wire, model)
        return self.adapters[key]


def unknown_model(name: str, known: list[str]) -> GatewayError:
    hint = near_miss(name, known) or " `/v1/models` lists the models."
    return GatewayError(404, f"The model {quoted(name)} does not exist.{hint}", code="model_not_found", param="model")
