"""Reads the config again when its file, a secret or a certificate changes, or on demand. A bad one changes nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import structlog

from gateway.config.consistency import backend_at_own_address
from gateway.config.environment import Environment
from gateway.config.schema import Config
from gateway.config.source import ConfigError, files_named_in
from normalizers.errors import quoted

_POLL = 0.5
_FIXED = ("listen", "admin.listen", "workers", "store", "recording")
_FIXED_ON_OR_OFF = ("tls", "admin.tls")


def _content(path: Path) -> bytes:
    """Files are compared by content, which also sees through a swapped symbolic link. A pipe can be read only once."""
    with suppress(OSError, ValueError):
        return path.read_bytes() if path.is_file() else b""
    return b""


def _certificate_files(config: Config) -> list[Path]:
    sections = [tls for tls in (config.tls, config.admin.tls) if tls]
    return [Path(file) for tls in sections for file in (tls.cert_file, tls.key_file) if file]


def _needs_restart(old: Config, new: Config) -> str | None:
    """The first key, if any, whose change cannot be applied to a running server."""
    for name in _FIXED:
        if attrgetter(name)(new) != attrgetter(name)(old):
            return name
    for name in _FIXED_ON_OR_OFF:
        if bool(attrgetter(name)(new)) != bool(attrgetter(name)(old)):
            return name
    return None


class Reloader:
    """The config in force, and the watch on the files that it came from."""

    def __init__(self, environment: Environment) -> None:
        self._environment, self._path = environment, environment.path
        sources = self._sources()  # First, so that no change can slip in between.
        self.config = self._read()
        self._loaded = sources, self._certificates()
        self.asked = asyncio.Event()

    def _read(self) -> Config:
        config = self._environment.config()
        if name := backend_at_own_address(config):
            way_out = "Give weir another with `listen` (--listen HOST:PORT)"
            raise ConfigError(f"The backend {quoted(name)} has weir's own address, {config.listen}. {way_out}.")
        return config

    def _sources(self) -> list[bytes]:
        main = _content(self._path) if self._path else b""
        secrets = files_named_in(self._path, main) if self._path else []
        return [main, *map(_content, secrets + self._environment.files())]

    def _certificates(self) -> list[bytes]:
        return list(map(_content, _certificate_files(self.config)))

    async def run(self, apply: Callable[[Config], Awaitable[None]]) -> None:
        seen = self._loaded
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.asked.wait(), _POLL)
            earlier, seen = seen, (self._sources(), self._certificates())
            # Half a file can be valid YAML, so a change counts only once it has stood still.
            if self.asked.is_set() or (seen != self._loaded and seen == earlier):
                self.asked.clear()
                self._loaded = seen
                await self._reload(apply)

    async def _reload(self, apply: Callable[[Config], Awaitable[None]]) -> None:
        log = structlog.get_logger()
        try:
            config = await asyncio.to_thread(self._read)
            if name := _needs_restart(self.config, config):
                raise ConfigError(f"{self._path or 'A secret file'}: a change to `{name}` needs a restart.")
            await apply(config)
        except ConfigError as error:
            log.error("config not reloaded", problem=str(error))
        except Exception:  # Were this task to die, a revoked key would stay valid and nothing would say so.
            log.exception("config not reloaded", problem="weir failed")
        else:
            self.config = config
            log.info("config reloaded")
