"""The entries under `keys`."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    model_validator,
)

from adapters.settings import Count, Section
from gateway.config.values import (
    Amount,
    KeyHash,
    Moment,
    Word,
    hashed,
    one_of,
)


class Budget(Section):
    """What a key may spend in a day or a month."""

    tokens: Count | None = None
    money: Annotated[Amount, Field(ge=1e-6)] | None = None
    per: Annotated[str, one_of(("day", "month"), "a period")]

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.tokens is None) == (self.money is None):
            raise ValueError("must have either `tokens` or `money`.")
        return self


class Key(Section):
    """A client's key, and what it may do."""

    hash: KeyHash
    models: list[Word] = Field(default_factory=lambda: ["*"])
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    concurrency: Count | None = None
    budget: Budget | None = None
    priority: int = 0
    admin: bool = False
    expires: Moment | None = None

    @model_validator(mode="before")
    @classmethod
    def _hash_secret(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "secret" not in data:
            return data
        secret = str(data["secret"] or "").strip()
        if data.get("hash") or not re.fullmatch(r"[!-~]+", secret):
            raise ValueError("must have either a `hash`, or a `secret` of visible ASCII characters.")
        return {name: value for name, value in data.items() if name != "secret"} | {"hash": hashed(secret)}

    @model_validator(mode="before")
    @classmethod
    def _no_blank_models(cls, data: Any) -> Any:
        """A list whose items were commented out must not come to mean all."""
        return data | {"models": []} if isinstance(data, dict) and data.get("models", "*") is None else data

    @property
    def limited(self) -> bool:
        return bool(self.requests_per_minute or self.tokens_per_minute or self.concurrency or self.budget)

    def may_use(self, model: str) -> bool:
        return any(model.startswith(name[:-1]) if name.endswith("*") else model == name for name in self.models)
