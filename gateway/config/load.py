"""Makes a config from a file or from flags, and puts each mistake in one sentence."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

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


def from_file(path: Path, overrides: dict[str, Any]) -> Config:
    source = Source(path)
    if not isinstance(source.data, dict):
        raise ConfigError(f"{path}:1: the file must be a mapping, with the keys `backends` and `models`.")

    def name(location: Location) -> str:
        flagged = location[0] in overrides
        return f"--{location[0]}".replace("_", "-") if flagged else f"{source.place(location)}: `{dotted(location)}`"

    config = _validate(source.data | overrides, name)
    if config.tokenizer:
        table = path.parent / os.path.expanduser(config.tokenizer)  # noqa: PTH111 - it never raises.
        if not os.path.isfile(table):  # noqa: PTH113 - nor does this.
            raise ConfigError(f"{name(('tokenizer',))} names {table}, which is not a file.")
        config = config.model_copy(update={"tokenizer": str(table)})
    return config


def from_flags(data: dict[str, Any], flags: dict[str, str]) -> Config:
    """`flags` says where each key came from."""
    return _validate(data, lambda location: flags.get(str(location[-1]), f"`{dotted(location)}`"))


def _validate(data: dict[str, Any], name: Callable[[Location], str]) -> Config:
    problems: Iterable[tuple[Location, str]]
    try:
        config = Config.model_validate(data)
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
