"""Makes a config from a file, flags and variables, and puts each mistake in one sentence."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config import consistency
from gateway.config.schema import Config
from gateway.config.source import ConfigError, Source, dotted
from gateway.config.values import Location

_MOST_PROBLEMS = 10
_MAPPING, _LIST = "must be a mapping of keys to values.", "must be a list."
_PHRASES = {
    "missing": "is required.",
    "too_short": "must not be empty.",
    "string_too_short": "must not be empty.",
    "too_long": "has too many items.",
    "string_type": "must be text.",
    **dict.fromkeys(("model_type", "dict_type"), _MAPPING),
    **dict.fromkeys(("list_type", "tuple_type", "frozen_set_type"), _LIST),
    **dict.fromkeys(("int_type", "int_parsing"), "must be a whole number."),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a plain number, such as 30 or 0.5."),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false."),
    **dict.fromkeys(("byte_size", "byte_size_unit"), "must be a size, such as 1048576 or 64MiB."),
}


class Override(NamedTuple):
    """A value from outside the file."""

    source: str
    """The flag or the variable."""
    location: tuple[str, ...]
    value: Any
    """A mapping replaces only the keys that it has, so that a key's secret leaves its limits in force."""

    def sets(self, at: Location) -> bool:
        inner = at[len(self.location) :]
        beside = inner and isinstance(self.value, dict) and inner[0] not in self.value
        return at[: len(self.location)] == self.location and not beside


def from_file(path: Path, overrides: Sequence[Override] = ()) -> Config:
    source = Source(path)
    if not isinstance(source.data, dict):
        raise ConfigError(f"{path}:1: the file must be a mapping, with the keys `backends` and `models`.")
    return _validate(source.data, overrides, lambda at: f"{source.place(at)}: `{dotted(at)}`", str(path.parent))


def from_data(data: dict[str, Any], overrides: Sequence[Override] = ()) -> Config:
    return _validate(data, overrides, lambda at: f"`{dotted(at)}`", "")


def _with(data: Any, location: tuple[str, ...], value: Any) -> Any:
    section = data if isinstance(data, dict) else {}
    if not location:
        return section | value if isinstance(value, dict) else value
    return section | {location[0]: _with(section.get(location[0]), location[1:], value)}


def _validate(data: Any, overrides: Sequence[Override], place: Callable[[Location], str], folder: str) -> Config:
    def name(at: Location) -> str:
        sources = [each.source for each in overrides if each.sets(at)]
        return sources[-1] if sources else place(at)

    for override in overrides:
        data = _with(data, override.location, override.value)
    problems: Iterable[tuple[Location, str]]
    try:
        config = Config.model_validate(data, context=folder)
        problems = consistency.problems(config)
    except ValidationError as error:
        problems = map(_explain, error.errors())
    if lines := [f"{name(location)} {problem}" for location, problem in problems]:
        raise ConfigError("\n".join(lines[:_MOST_PROBLEMS]))
    return config


def _explain(error: ErrorDetails) -> tuple[Location, str]:
    location, kind = tuple(step for step in error["loc"] if step != "[key]"), error["type"]
    if kind == "unknown_key":
        return (*location, error["ctx"]["key"]), error["msg"]
    if kind == "value_error":
        return location, str(error["ctx"]["error"])
    return location, _PHRASES.get(kind) or error["msg"].replace("Input should", "must") + "."


def show(config: Config) -> str:
    """The config with its defaults filled in and its secrets masked."""
    return yaml.safe_dump(config.model_dump(mode="json", exclude_none=True), sort_keys=False, allow_unicode=True)
