"""The section `store`."""

from typing import Annotated, Self

from pydantic import (
    ByteSize,
    Field,
    SecretStr,
    model_validator,
)

from adapters.settings import Section
from gateway.config.values import (
    UNIX,
    Address,
    Seconds,
    Size,
    Word,
    one_of,
)


class SentinelSettings(Section):
    """How to find Redis's primary through Sentinel."""

    primary: Word
    others: list[Address] = Field(default_factory=list)
    password: SecretStr | None = None


class StoreSettings(Section):
    """Where the state that outlives a request is kept."""

    redis: SecretStr | None = None
    cluster: bool = False
    sentinel: SentinelSettings | None = None
    prefix: Annotated[str, Field(pattern=r"^[\w:.-]+$")] = "weir"
    timeout: Seconds = 0.5
    budgets_when_down: Annotated[str, one_of(("allow", "refuse"), "a policy")] = "allow"
    lease: Seconds = 30
    memory_bytes: Size = ByteSize(64 << 20)

    @model_validator(mode="after")
    def _sentinel_is_reachable(self) -> Self:
        if not self.sentinel:
            return self
        if self.cluster:
            raise ValueError("may have `cluster` or `sentinel`, but not both.")
        if not self.redis or self.redis.get_secret_value().strip().startswith(UNIX):
            raise ValueError("needs a Sentinel's address in `redis`, such as redis://sentinel:26379.")
        if any(address.startswith(UNIX) for address in self.sentinel.others):
            raise ValueError("needs HOST:PORT for each of `sentinel.others`.")
        return self
