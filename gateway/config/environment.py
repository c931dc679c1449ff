"""The config that flags and variables give. A flag wins over a variable, and a variable over the file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gateway.config import load
from gateway.config.load import Override
from gateway.config.schema import Config
from gateway.config.source import ConfigError, read_secret
from gateway.config.values import UNIX, socket_file

_SOURCES = ("config", "backend", "local")
_BACKEND, _TARGETS = ("backends", "backend"), ("models", "*", "targets")
_TARGET = {"backend": "backend"}
_PLACES = {
    "listen": ("listen",),
    "allow_anonymous": ("allow_anonymous",),
    "api_key": ("keys", "app"),
    "admin_key": ("keys", "admin"),
    "admin_listen": ("admin", "listen"),
    "capture": ("admin", "capture"),
    "record": ("recording", "folder"),
    "redis_url": ("store", "redis"),
    "tokenizer": ("tokenizer",),
    "workers": ("workers",),
    "tls_cert_file": ("tls", "cert_file"),
    "tls_key_file": ("tls", "key_file"),
}
_BACKEND_PLACES = {
    "backend_type": (*_BACKEND, "type"),
    "backend_api_key": (*_BACKEND, "api_key"),
    "backend_ca_file": (*_BACKEND, "ca_file"),
}
_SECRETS = ("api_key", "admin_key", "redis_url", "backend_api_key")
_PATHS = ("record", "tokenizer", "tls_cert_file", "tls_key_file")
_ADDRESSES = ("listen", "admin_listen")
VARIABLES = [f"WEIR_{name.upper()}" for name in (*_SOURCES, *_PLACES, *_BACKEND_PLACES)]


class Environment:
    """The flags and variables of one command."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = {name: value for name, value in flags.items() if value not in (None, False)}
        flagged = [name for name in _SOURCES if name in self._flags]
        self._sources = flagged or [name for name in _SOURCES if self._given(name)]
        if len(self._sources) > 1:
            raise ConfigError(f"Set only one of {' and '.join(f'WEIR_{name.upper()}' for name in self._sources)}.")
        given = self._given("config") if self._sources == ["config"] else None
        self.path = Path(given[1]) if given else None

    @property
    def names_a_source(self) -> bool:
        return bool(self._sources or self._given("backend_type"))

    def files(self) -> list[Path]:
        """Those that a variable names."""
        return [Path(file) for name in _SECRETS if (file := os.environ.get(f"WEIR_{name.upper()}_FILE"))]

    def config(self, strict: bool = False) -> Config:
        overrides = self._overrides(_PLACES)
        if self.path:
            return load.from_file(self.path, overrides, strict)
        if self._sources != ["local"] and self.names_a_source:
            return self._for_one_server(overrides)
        return self._for_the_engine(overrides)

    def _for_one_server(self, overrides: list[Override]) -> Config:
        source, url = self._given("backend") or ("WEIR_BACKEND", None)  # A vendor's type has its own.
        overrides += [Override(source, (*_BACKEND, "url"), url), *self._overrides(_BACKEND_PLACES)]
        return load.from_data({"models": {"*": {"targets": [_TARGET]}}}, overrides)

    def _for_the_engine(self, overrides: list[Override]) -> Config:
        from adapters.local.adapter import DEFAULT_MODEL  # Other gateways have no use for that adapter.

        source, given = self._given("local") or ("--local", DEFAULT_MODEL)
        first, *others = given if isinstance(given, list) else [given]
        overrides.append(Override(source, _TARGETS, [_TARGET | {"model": first}]))
        # Each answers to its own name, and the first to every other name.
        overrides += [Override(source, ("models", model, "targets"), [_TARGET | {"model": model}]) for model in others]
        return load.from_data({"backends": {"backend": {"type": "local"}}}, overrides)

    def _overrides(self, places: Mapping[str, tuple[str, ...]]) -> list[Override]:
        given = {name: found for name in places if (found := self._given(name))}
        return [Override(source, places[name], _shaped(name, value)) for name, (source, value) in given.items()]

    def _given(self, name: str) -> tuple[str, Any] | None:
        """Where it came from, and its value. An empty variable is not set."""
        if name in self._flags:
            return f"--{name.replace('_', '-')}", self._flags[name]
        variable = f"WEIR_{name.upper()}"
        value = os.environ.get(variable, "").strip()
        file = os.environ.get(f"{variable}_FILE") if name in _SECRETS else None
        if not file:
            return (variable, value) if value else None
        if value:
            raise ConfigError(f"Set only one of {variable} and {variable}_FILE.")
        try:
            return f"{variable}_FILE", read_secret(Path(file))
        except ValueError as error:
            raise ConfigError(f"{variable}_FILE {error}") from None


def _shaped(name: str, value: Any) -> Any:
    """As the file would have it. There, a relative path would start at the file's folder."""
    if name in ("api_key", "admin_key"):
        return {"secret": value, "hash": None, "admin": name == "admin_key"}
    if name in _ADDRESSES and (file := socket_file(value)):
        return UNIX + os.path.abspath(file)  # noqa: PTH100
    return os.path.abspath(os.path.expanduser(value)) if name in _PATHS else value  # noqa: PTH100, PTH111
