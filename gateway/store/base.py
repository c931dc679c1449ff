"""What a store does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

WINDOW = 60
"""Seconds for which use counts against a rate. The window slides a second at a time."""
PERIOD_TTL = 62 * 24 * 3600
"""Seconds for which a budget's counter is kept."""


class Quota(NamedTuple):
    """A key's limits. 0 is no limit."""

    requests: int = 0
    tokens: int = 0
    concurrency: int = 0
    budget: int = 0


class Lease(NamedTuple):
    """What an open request holds of its key's limits."""

    id: str
    owner: str
    quota: Quota
    period: str
    """The counter that the budget is spent from."""
    tokens: int
    cost: int
    ttl: float


@dataclass
class Counts:
    """How an owner stood when a lease was asked for, that lease aside."""

    admitted: bool = False
    leases: int = 0
    held_tokens: int = 0
    held_cost: int = 0
    spent: int = 0
    recent_requests: dict[int, int] = field(default_factory=dict)
    """By age in seconds."""
    recent_tokens: dict[int, int] = field(default_factory=dict)

    @property
    def requests(self) -> int:
        return sum(self.recent_requests.values())

    @property
    def tokens(self) -> int:
        return sum(self.recent_tokens.values()) + self.held_tokens

    def within(self, quota: Quota) -> bool:
        used = (self.requests, self.tokens, self.leases, self.spent + self.held_cost)
        return not any(0 < limit <= amount for limit, amount in zip(quota, used, strict=True))


class Store(Protocol):
    """Values that expire, and the counts behind each key's limits."""

    @property
    def up(self) -> bool: ...

    async def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def size_of(self, keys: Sequence[str]) -> int:
        """The bytes that `get` would return, so that a request can take room in the memory budget first."""

    async def put(self, key: str, value: bytes, ttl: float, owner: str = "") -> None:
        """`owner` is the caller's name. A full store makes room among the entries of whoever holds too much."""

    async def claim(self, key: str, ttl: float) -> bool:
        """Sets the key if nobody has, and says whether it did."""

    async def drop(self, key: str) -> None: ...

    async def put_field(self, key: str, name: str, value: bytes, ttl: float) -> None:
        """Sets one field of a table that is never evicted."""

    async def get_fields(self, key: str) -> list[bytes]:
        """The values of all the table's fields."""

    async def spent(self, owner: str, period: str) -> int:
        """What has been settled against a budget's counter."""

    async def admit(self, lease: Lease) -> Counts:
        """Grants the lease and counts a request, if the owner is within its quota. It is one atomic step."""

    async def grow(self, lease: Lease, larger: Lease, limit: int) -> bool:
        """Puts `larger` in the lease's place, unless the owner would then have spent and hold more than `limit`."""

    async def settle(self, lease: Lease, tokens: int, cost: int) -> None:
        """Ends the lease, if it still stands, and counts what was used."""

    async def renew(self, leases: Sequence[Lease]) -> None:
        """Gives each lease that still stands its whole time again."""

    async def close(self) -> None: ...
