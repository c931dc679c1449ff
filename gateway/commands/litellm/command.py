"""Prints the new config, and names each line of the old one that it lacks."""

import sys
from pathlib import Path

import yaml

from gateway.commands.litellm.deployments import Deployments
from gateway.commands.litellm.entry import Entry, Tally
from gateway.commands.litellm.settings import Settings
from gateway.config.source import ConfigError, Source, dotted
from normalizers.codec import Json, dumps, loads

_NO_KEY = "There is no master key, so weir listens on loopback only. For more, add `keys`: `weir keys new` makes one."


def convert(source: Source) -> tuple[Json, list[str]]:
    """The config, and what to tell of it."""
    tally = Tally()
    root = Entry(source.data, (), tally)
    if root["backends"]:
        raise ConfigError(f"{source.path}: this is weir's own config already.")
    if not isinstance(root["model_list"].value, list):
        where = "Models in LiteLLM's database, or in a file under `include`, have to be listed there first."
        raise ConfigError(f"{source.path}: there is no list under `model_list`. {where}")
    variables = root["environment_variables"].members()
    tally.variables = {name: str(entry.value) for name, entry in variables.items() if isinstance(entry.value, str)}
    deployments = Deployments(root["credential_list"])
    for deployment in root["model_list"]:
        deployments.add(deployment)
    config: Json = {"listen": "", "backends": deployments.backends, "models": deployments.models}
    Settings(root, config).carry_over()
    for entry in variables.values():
        if entry.location not in tally.taken:
            entry.leave("set it in weir's environment, if it is needed")
    notes = [f"{source.place(at)}: `{dotted(at)}` was not carried over: {why}." for at, why in root.left_behind()]
    if not deployments.models:
        raise ConfigError("\n".join([*notes, f"{source.path}: no entry of `model_list` could be carried over."]))
    return config, notes if "keys" in config else [*notes, _NO_KEY]


def import_config(path: Path) -> int:
    config, notes = convert(Source(path, has_variables=False))
    plain = loads(dumps(config))  # With no section shared, so that YAML writes no anchors.
    print(yaml.safe_dump(plain, sort_keys=False, allow_unicode=True), end="")
    for note in notes:
        print(note, file=sys.stderr)
    return 0
