"""Reads the config again when its file changes, or on demand. A bad file leaves the old config running."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from gateway.config.schema import Config
from gateway.config.source import ConfigError

_POLL = 0.5
_FIXED = ("listen", "store")


class Reloader:
    def __init__(self, path: Path, read: Callable[[], Config]) -> None:
        self._path, self._read = path, read
        self._loaded = self._content()  # First, so that no change can slip in between.
        self.config = read()
        self.asked = asyncio.Event()

    def _content(self) -> bytes | None:
        """Compared by content, which also sees through a swapped symbolic link. A pipe can be read only once."""
        with suppress(OSError):
            return self._path.read_bytes() if self._path.is_file() else None
        return None

    async def run(self, apply: Callable[[Config], None]) -> None:
        seen = self._loaded
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.asked.wait(), _POLL)
            earlier, seen = seen, self._content()
            # Half a file can be valid YAML, so a change counts only once it has stood still.
            if self.asked.is_set() or (seen != self._loaded and seen == earlier):
                self.asked.clear()
                self._loaded = seen
                await self._reload(apply)

    async def _reload(self, apply: Callable[[Config], None]) -> None:
        log = structlog.get_logger()
        try:
            config = await asyncio.to_thread(self._read)
            for name in _FIXED:
                if getattr(config, name) != getattr(self.config, name):
                    raise ConfigError(f"{self._path}: a change to `{name}` needs a restart.")
            apply(config)
        except ConfigError as error:
            log.error("config not reloaded", problem=str(error))
        except Exception:  # Were this task to die, a revoked key would stay valid and nothing would say so.
            log.exception("config not reloaded", problem="weir failed")
        else:
            self.config = config
            log.info("config reloaded")
