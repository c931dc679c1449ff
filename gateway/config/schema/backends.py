"""The entries under `backends`. Each type of backend adds its own keys, which are with its adapter."""

from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    create_model,
    model_validator,
)
from yarl import URL

from adapters.network import proxy_for
from adapters.registry import TYPES
from adapters.settings import Count, Section, Settings
from gateway.config.schema.timeouts import BackendTimeouts
from gateway.config.values import (
    Amount,
    ClientHeader,
    RoutePath,
    Seconds,
    one_of,
)


class BackendPolicy(Settings):
    """The keys that every backend has, beside those of its type."""

    concurrency: Count | None = None
    queue: Annotated[int, Field(ge=0)] = 100
    queue_timeout: Seconds = 30
    health_interval: Amount | None = None
    breaker_failures: Count = 5
    breaker_cooldown: Seconds = 5
    timeouts: BackendTimeouts = Field(default_factory=BackendTimeouts)
    discover: Annotated[str, one_of(("dns",), "a way to discover replicas")] | None = None
    forward_headers: list[ClientHeader] = Field(default_factory=list)
    routes: list[RoutePath] = Field(default_factory=list)

    @model_validator(mode="after")
    def _can_discover(self) -> Self:
        url = getattr(self, "url", None)
        if self.discover and not url:
            raise ValueError("has `discover`, which needs a `url`.")
        if self.discover and url and proxy_for(URL(url)):
            raise ValueError("has `discover`, but a proxy would choose the address. Add its host to NO_PROXY.")
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way to a worker. Each type's class is made at run time, so pickle cannot find it by its name."""
        return _blank_backend, (type(self).__name__,), self.__getstate__()


class _Typed(Section):
    """A backend's `type` alone, which decides what its other keys are."""

    type: Annotated[str, one_of(TYPES, "a type of backend")] = "auto"


@cache
def _backend_section(kind: str) -> type[Settings]:
    return create_model(kind, __base__=(BackendPolicy, TYPES[kind].settings))


def _blank_backend(kind: str) -> Settings:
    return object.__new__(_backend_section(kind))


def _backend(section: Any, info: ValidationInfo) -> Any:
    if not isinstance(section, dict):
        return section
    kind = _Typed.model_validate({"type": section.get("type")}).type
    return _backend_section(kind).model_validate(section, context=info.context)


AnyBackend = Annotated[SerializeAsAny[BackendPolicy], BeforeValidator(_backend)]
"""A backend of any type, with that type's own keys."""
