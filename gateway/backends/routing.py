"""From the name that a client uses to the deployments behind it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from adapters.registry import TYPES
from gateway.backends.backend import Backend
from gateway.backends.balance import DEFAULT_RULE, RULES, Candidate, order
from gateway.backends.deployment import Deployment
from gateway.config.schema import Config, Model, Target
from normalizers.errors import GatewayError, near_miss, quoted
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Mode, Repair
from normalizers.request.kinds import Request

_LONGEST_NAME = 512


@dataclass(frozen=True)
class Route:
    """A model that clients can name, with its targets."""

    name: str
    """As the config has it, so it may be a wildcard."""
    settings: Model
    deployments: list[Deployment]
    modes: dict[Repair, Mode]
    passes_name: bool = False
    """The client chose the backend's model, so a model that the backend lacks is the client's mistake."""
    on_overflow: "Route | None" = None

    def replicas(self) -> list[Deployment]:
        """The deployments, each with its discovered replicas in its place."""
        return [replica for deployment in self.deployments for replica in deployment.replicas()]

    def in_order(self, request: Request) -> list[Deployment]:
        if len(self.deployments) == 1 and not self.deployments[0].backend.replicas:
            return self.deployments
        replicas, priorities = [], []
        for deployment, priority in zip(self.deployments, self.settings.priorities, strict=False):
            for replica in deployment.replicas():
                replicas.append(replica)
                priorities.append(priority)
        rule = RULES[self.settings.balance or DEFAULT_RULE]
        loads = rule.loads([replica.backend for replica in replicas])
        candidates = list(map(_candidate, replicas, priorities, loads))
        return [replicas[at] for at in order(candidates, rule.key(request), rule.sticky)]


def _candidate(replica: Deployment, priority: int, load: float) -> Candidate:
    backend = replica.backend
    return Candidate(
        name=f"{backend.name}{backend.address}/{replica.model}",
        priority=priority,
        weight=replica.target.weight or 1,
        load=load,
        full=backend.queue.full,
        available=backend.available(time.monotonic(), replica.model),
        stalled=backend.may_be_slow,
    )


class Router:
    """One config's routes, and the backends that they use."""

    def __init__(self, config: Config, connect: Callable[[str, str], Backend]) -> None:
        """`connect` gives the backend of a name, for a model."""
        self._config, self._connect = config, connect
        self._profiles = {name: profile.build(name) for name, profile in config.profiles.items()}
        self.backends: dict[tuple[str, str], Backend] = {}
        self._connect_all()
        self._named: dict[str, Route] = {}
        self._names = [name for name in config.models if not name.endswith("*")]
        prefixes = sorted((name[:-1] for name in config.models if name.endswith("*")), key=len, reverse=True)
        self._wildcards = {prefix: config.models[f"{prefix}*"] for prefix in prefixes}
        self._wildcard_route = lru_cache(maxsize=256)(self._build_wildcard)
        self.route_as = lru_cache(maxsize=256)(self._build_as)

    def route(self, name: str) -> Route | None:
        if name in self._named:
            return self._named[name]
        if name in self._config.models and not name.endswith("*"):
            self._named[name] = self._build(name, name)
            return self._named[name]
        return self._wildcard_route(name) if len(name) <= _LONGEST_NAME else None

    def require(self, name: str, allowed: Callable[[str], bool] = bool) -> Route:
        """A model that a caller may not use does not exist, as far as it can tell."""
        route = self.route(name) if allowed(name) else None
        if route is None:
            raise unknown_model(name, list(filter(allowed, self._names)))
        return route

    def _connect_all(self) -> None:
        with_alternative = set()
        for name, model in self._config.models.items():
            backends = [self._backend(target.backend, target.model or name) for target in model.targets]
            if len(backends) > 1:
                with_alternative.update(backends)
        for backend in self.backends.values():
            backend.take_over(has_alternative=backend in with_alternative)

    def _build_wildcard(self, name: str) -> Route | None:
        for prefix in self._wildcards:
            if name.startswith(prefix) and name != prefix:
                return self._build(f"{prefix}*", name.removeprefix(prefix))
        return None

    def _build_as(self, entry: str, name: str) -> Route:
        """The route of the configured name `entry`, with the model `name` on every target."""
        model = self._config.models[entry]
        deployments = [self._deploy(target, name) for target in model.targets]
        return Route(entry, model, deployments, self._config.repairs | model.repairs)

    def _build(self, entry: str, name: str) -> Route:
        model = self._config.models[entry]
        deployments = [self._deploy(target, target.model or name) for target in model.targets]
        passes_name = entry.endswith("*") and not model.targets[-1].model
        larger = self.route(model.on_overflow) if model.on_overflow else None
        return Route(entry, model, deployments, self._config.repairs | model.repairs, passes_name, larger)

    def _deploy(self, target: Target, model: str) -> Deployment:
        pinned = (PROFILES | self._profiles).get(target.profile or "")
        return Deployment(self._backend(target.backend, model), target, model, pinned, list(self._profiles.values()))

    def _backend(self, name: str, model: str) -> Backend:
        key = (name, model if TYPES[self._config.backends[name].type].runs_model else "")
        if key not in self.backends:
            self.backends[key] = self._connect(*key)
        return self.backends[key]


def unknown_model(name: str, known: list[str]) -> GatewayError:
    hint = near_miss(name, known) or " `/v1/models` lists the models."
    return GatewayError(404, f"The model {quoted(name)} does not exist.{hint}", code="model_not_found", param="model")
