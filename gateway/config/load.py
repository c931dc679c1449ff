"""Makes a config from a file, flags and variables, or says where each mistake is."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import structlog
import yaml

from gateway.config import mistakes
from gateway.config.mistakes import Problem
from gateway.config.schema import Config
from gateway.config.source import ConfigError, Source, dotted
from gateway.config.values import Location

_MOST_PROBLEMS = 100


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


def from_file(path: Path, overrides: Sequence[Override] = (), strict: bool = False) -> Config:
    """With `strict`, what is valid but can hardly be meant is a mistake too. Otherwise it is logged."""
    source = Source(path)
    if not isinstance(source.data, dict):
        raise ConfigError(f"{path}:1: the file must be a mapping, with the keys `backends` and `models`.")
    if "model_list" in source.data and "backends" not in source.data:
        raise ConfigError(f"{path}: this is a config for LiteLLM. `weir import {path} > weir.yaml` converts it.")

    def place(location: Location) -> str:
        return f"{source.place(location)}: `{dotted(location)}`"

    config, problems = mistakes.validate(_overridden(source.data, overrides), str(path.parent))
    unfilled = {location for location, _ in source.unfilled}
    problems = source.unfilled + [problem for problem in problems if problem[0] not in unfilled]
    for location, doubt in mistakes.foreign_variables(source.data):
        if strict or problems:
            problems = [*(problem for problem in problems if problem[0] != location), (location, doubt)]
        else:
            structlog.get_logger().warning("config doubtful", why=f"{place(location)} {doubt}")
    problems.sort(key=lambda problem: source.line(problem[0]))
    return _checked(problems, config, overrides, place)


def from_data(data: dict[str, Any], overrides: Sequence[Override] = ()) -> Config:
    config, problems = mistakes.validate(_overridden(data, overrides), "")
    return _checked(problems, config, overrides, lambda location: f"`{dotted(location)}`")


def _overridden(data: Any, overrides: Sequence[Override]) -> Any:
    for override in overrides:
        data = mistakes.with_value(data, override.location, override.value)
    return data


def _checked(
    problems: list[Problem], config: Config | None, overrides: Sequence[Override], place: Callable[[Location], str]
) -> Config:
    """The config, unless there are problems. Each is laid at the flag, the variable or the line that it came from."""
    if config and not problems:
        return config
    lines = []
    for location, problem in problems[:_MOST_PROBLEMS]:
        sources = [each.source for each in overrides if each.sets(location)]
        lines.append(f"{sources[-1] if sources else place(location)} {problem}")
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"There are {len(problems) - _MOST_PROBLEMS} more.")
    raise ConfigError("\n".join(lines))


def show(config: Config) -> str:
    """The config with its defaults filled in and its secrets masked."""
    return yaml.safe_dump(config.model_dump(mode="json", exclude_none=True), sort_keys=False, allow_unicode=True)
