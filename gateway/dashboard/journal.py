"""The recent past, in bounded memory."""

from gateway.record import Record


class Journal:
    def add(self, record: Record) -> None:
        """Called at the end of every request."""
