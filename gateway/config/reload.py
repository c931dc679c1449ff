"""Reads the config again when its file or a secret's changes, or on demand. A bad one leaves the old running."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import structlog

from gateway.config.environment import Environment
from gateway.config.schema import Config
from gateway.config.source import ConfigError, files_named_in

_POLL = 0.5
_FIXED = ("listen", "admin.listen", "store", "recording")


def _content(path: Path) -> bytes:
    """Files are compared by content, which also sees through a swapped symbolic link. A pipe can be read only once."""
    with suppress(OSError, ValueError):
        return path.read_bytes() if path.is_file() else b""
    return b""


class Reloader:
    def __init__(self, environment: Environment) -> None:
        self._environment, self._path = environment, environment.path
        self._loaded = self._contents()  # First, so that no change can slip in between.
        self.config = environment.config()
        self.asked = asyncio.Event()

    def _contents(self) -> list[bytes]:
        main = _content(self._path) if self._path else b""
        secrets = files_named_in(self._path, main) if self._path else []
        return [main, *map(_content, secrets + self._environment.files())]

    async def run(self, apply: Callable[[Config], None]) -> None:
        seen = self._loaded
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.asked.wait(), _POLL)
            earlier, seen = seen, self._contents()
            # Half a file can be valid YAML, so a change counts only once it has stood still.
            if self.asked.is_set() or (seen != self._loaded and seen == earlier):
                self.asked.clear()
                self._loaded = seen
                await self._reload(apply)

    async def _reload(self, apply: Callable[[Config], None]) -> None:
        log = structlog.get_logger()
        try:
            config = await asyncio.to_thread(self._environment.config)
            for name in _FIXED:
                if attrgetter(name)(config) != attrgetter(name)(self.config):
                    raise ConfigError(f"{self._path or 'A secret file'}: a change to `{name}` needs a restart.")
            apply(config)
        except ConfigError as error:
            log.error("config not reloaded", problem=str(error))
        except Exception:  # Were this task to die, a revoked key would stay valid and nothing would say so.
            log.exception("config not reloaded", problem="weir failed")
        else:
            self.config = config
            log.info("config reloaded")
