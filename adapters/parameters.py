"""What becomes of each parameter of a request: it is mapped, dropped with a named repair, or refused.

A backend's `Parameters` are data. The same table fits each request and prints `docs/reference/parameters.md`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adapters.base import cannot
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.repairs import Repair, Repairs

# Values that ask for nothing. To leave one out is no repair, and no ground for a refusal.
_IDLE: Json = {
    **dict.fromkeys(("n", "best_of", "temperature", "top_p", "repetition_penalty"), 1),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "min_p", "top_logprobs"), 0),
    **dict.fromkeys(("logprobs", "echo", "store", "use_beam_search", "continue_final_message"), False),
    "include_stop_str_in_output": False,
    "parallel_tool_calls": True,
    "service_tier": "auto",
    "modalities": ["text"],
}


def _is_idle(name: str, value: Any) -> bool:
    if name == "web_search_options":  # Its presence is the switch.
        return False
    if name == "top_k":  # Servers of open models take either for no limit.
        return value in (-1, 0)
    return value in ("", [], {}) or (name in _IDLE and value == _IDLE[name])


def merged(*objects: Json) -> Json:
    """Objects within them are merged too. Otherwise the last value wins."""
    whole: Json = {}
    for fields in objects:
        for name, value in fields.items():
            both = isinstance(value, dict) and isinstance(whole.get(name), dict)
            whole[name] = merged(whole[name], value) if both else value
    return whole


def an_object(name: str, value: Any) -> Json:
    if not isinstance(value, dict):
        raise invalid(name, f"`{name}` must be an object.", "invalid_type")
    return value


def nested(path: str, value: Any) -> Json:
    """An object that has `value` at a dotted path."""
    name, _, rest = path.partition(".")
    return {name: nested(rest, value) if rest else value}


@dataclass(frozen=True, slots=True)
class Fitting:
    """What a rule may need to know of the request that it fits."""

    server: str
    given: Json
    repairs: Repairs


class ParameterRule(ABC):
    """What becomes of one parameter."""

    @abstractmethod
    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        """What the parameter adds to the body that is sent."""

    @abstractmethod
    def __str__(self) -> str:
        """For the docs."""


@dataclass(frozen=True)
class Sent(ParameterRule):
    """The backend gets it."""

    to: str = ""
    """A dotted path, if the parameter does not keep its name."""
    most: float | None = None

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        if self.most is not None and value > self.most and fitting.repairs.fire(Repair.VALUE_ADJUSTED):
            value = self.most
        return nested(self.to, value) if self.to else {name: value}

    def __str__(self) -> str:
        words = f"`{self.to}`" if self.to else "sent"
        if self.most is not None:
            words += f", at most {self.most:g}"
        return words


class UnlessIdle(Sent):
    """For a backend that refuses the value that asks for nothing."""

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        return {} if _is_idle(name, value) else super().fields(name, value, fitting)


class Native(Sent):
    """An object in the backend's own form, which is merged with what other parameters put there."""

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        return super().fields(name, an_object(name, value), fitting)


@dataclass(frozen=True)
class Stops(ParameterRule):
    """weir enforces every stop string, so a backend is spared those that it would refuse or would cut off."""

    to: str
    most: int | None = None

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        stops = [value] if isinstance(value, str) else value
        usable = [stop for stop in stops if stop.strip()][: self.most]
        if fitting.given.get("include_stop_str_in_output"):
            usable = []
        if usable != stops and fitting.repairs.fire(Repair.STOP_WITHHELD):
            stops = usable
        return nested(self.to, stops) if stops else {}

    def __str__(self) -> str:
        if self.most:
            return f"`{self.to}`, the first {self.most}"
        return f"`{self.to}`"


@dataclass(frozen=True)
class Renamed(ParameterRule):
    """For a host that speaks OpenAI's protocol, but not this word of it."""

    to: str

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        if not fitting.repairs.fire(Repair.FIELD_RENAMED):
            return {name: value}
        return {self.to: value} if fitting.given.get(self.to) is None else {}

    def __str__(self) -> str:
        return f"renamed `{self.to}`"


@dataclass(frozen=True)
class Translated(ParameterRule):
    """The adapter's own code reads it."""

    into: str

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        return {}

    def __str__(self) -> str:
        return self.into


class Dropped(ParameterRule):
    """The backend cannot honour it, and the answer means the same without it."""

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        if _is_idle(name, value) or fitting.repairs.fire(Repair.FIELD_DROPPED):
            return {}
        return {name: value}

    def __str__(self) -> str:
        return "dropped"


@dataclass(frozen=True)
class Refused(ParameterRule):
    """The backend cannot honour it, and the answer would be another."""

    way_out: str = "Leave it out"

    def fields(self, name: str, value: Any, fitting: Fitting) -> Json:
        if _is_idle(name, value):
            return {}
        raise cannot(fitting.server, name, self.way_out)

    def __str__(self) -> str:
        return "**refused**"


SENT, DROPPED, REFUSED, BY_WEIR = Sent(), Dropped(), Refused(), Translated("by weir")
ONE_CHOICE = Refused("Send one request for each choice")


def each(rule: ParameterRule, names: str) -> dict[str, ParameterRule]:
    return dict.fromkeys(names.split(), rule)


@dataclass(frozen=True)
class Parameters:
    """One backend's rules, by parameter."""

    server: str
    rules: Mapping[str, ParameterRule]
    """Where two parameters have one destination, the later one here wins."""
    others: ParameterRule = DROPPED

    def fit(self, given: Json, repairs: Repairs) -> Json:
        fitting = Fitting(self.server, given, repairs)
        unlisted = [name for name in given if name not in self.rules]
        listed = [name for name in self.rules if name in given]
        names = [name for name in unlisted + listed if given[name] is not None]
        return merged(*(self.rule(name).fields(name, given[name], fitting) for name in names))

    def rule(self, name: str) -> ParameterRule:
        return self.rules.get(name, self.others)

    def but(self, rules: Mapping[str, ParameterRule]) -> "Parameters":
        return Parameters(self.server, {**self.rules, **rules}, self.others)


# Where every backend with a protocol of its own starts from. Without any of the refused, the answer would be another.
FOREIGN: Mapping[str, ParameterRule] = {
    **each(Translated("translated"), "model messages stream"),
    **each(BY_WEIR, "stream_options include_stop_str_in_output parallel_tool_calls"),
    "n": ONE_CHOICE,
    **each(REFUSED, "best_of use_beam_search logprobs top_logprobs logit_bias echo"),
    **each(REFUSED, "audio modalities web_search_options moderation"),
    **each(Refused("Use `tools`"), "functions function_call"),
    **each(Refused("Use `response_format`"), "structured_outputs guided_json guided_regex guided_choice"),
    **each(Refused("Use `response_format`"), "guided_grammar grammar json_schema"),
}
FOREIGN_EMBEDDINGS: Mapping[str, ParameterRule] = {
    **each(Translated("translated"), "model input"),
    "encoding_format": BY_WEIR,
}
