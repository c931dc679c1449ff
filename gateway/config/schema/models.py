"""The entries under `models`."""

from functools import cached_property
from typing import Annotated

from pydantic import (
    Field,
)

from adapters.settings import Section
from gateway.config.schema.timeouts import ReplyTimeouts
from gateway.config.values import (
    Amount,
    Modes,
    Needed,
    ParameterName,
    Parameters,
    Seconds,
    Word,
    one_of,
)
from normalizers.events import Usage
from normalizers.request.presets import Presets


class Price(Section):
    """What a million tokens cost."""

    input: Amount
    output: Amount = 0
    cached_input: Amount | None = None
    cache_write: Amount | None = None
    """Left out, it is 1.25 times `input`, as at the vendors that charge for it."""
    cache_write_1h: Amount | None = None
    """For a write that is kept for an hour. Left out, it is twice `input`."""

    def of(self, usage: Usage) -> float:
        """In millionths."""
        read, written, for_an_hour = usage.cached, usage.cache_written, usage.cache_written_for_an_hour
        cost = (usage.prompt - read - written) * self.input + usage.completion * self.output
        cost += read * self._or_input(self.cached_input, times=1)
        cost += (written - for_an_hour) * self._or_input(self.cache_write, times=1.25)
        cost += for_an_hour * self._or_input(self.cache_write_1h, times=2)
        return round(cost, 6)

    def _or_input(self, price: float | None, times: float) -> float:
        return self.input * times if price is None else price


class _WithPresets(Section):
    """The keys that a model and a target share."""

    defaults: Parameters = Field(default_factory=dict)
    overrides: Parameters = Field(default_factory=dict)
    drop: list[ParameterName] = Field(default_factory=list)

    @cached_property
    def presets(self) -> Presets:
        return Presets(self.drop, self.defaults, self.overrides)


class Target(_WithPresets):
    """A backend, and the model's name there."""

    backend: str
    model: Word | None = None
    profile: str | None = None
    needs: list[Needed] = Field(default_factory=list)
    priority: int | None = None
    weight: Annotated[Amount, Field(gt=0)] | None = None
    price: Price | None = None
    timeouts: ReplyTimeouts = Field(default_factory=ReplyTimeouts)


class Model(_WithPresets):
    """A name that clients use, and the targets that answer to it."""

    targets: Annotated[list[Target], Field(min_length=1)]
    balance: Annotated[str, one_of(("least_busy", "load", "prefix"), "a way to balance")] | None = None
    on_overflow: str | None = None
    cache_ttl: Seconds | None = None
    simulate_stream: bool = False
    stream_text_calls: bool = False
    resume: bool = False
    timeouts: ReplyTimeouts = Field(default_factory=ReplyTimeouts)
    repairs: Modes = Field(default_factory=dict)

    @property
    def priorities(self) -> list[int]:
        """With no word on balancing, the targets are tried in their order."""
        if self.balance or any(target.weight or target.priority is not None for target in self.targets):
            return [target.priority or 0 for target in self.targets]
        return list(range(len(self.targets)))
