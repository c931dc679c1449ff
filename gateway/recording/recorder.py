"""Writes recordings without ever making a request wait."""

from gateway.config.schema import Recording
from gateway.record import Record


class Recorder:
    def __init__(self, settings: Recording | None) -> None:
        self._settings = settings

    def add(self, record: Record) -> None:
        """Called at the end of every request that has a capture."""

    async def close(self) -> None:
        """Writes what is left."""
