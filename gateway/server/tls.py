"""TLS on a listener. A reload brings a renewed certificate into use, and open connections keep theirs."""

import ssl
from collections.abc import Callable

import structlog

from gateway.config.schema import Tls
from gateway.config.source import ConfigError


def tls_context(settings: Callable[[], Tls | None]) -> ssl.SSLContext | None:
    """`settings` gives a port's section of today's config."""
    first = settings()
    return _Certificate(settings, first).context if first else None


class _Certificate:
    """The certificate of one port, as today's config has it."""

    def __init__(self, settings: Callable[[], Tls | None], first: Tls) -> None:
        self._settings, self._loaded = settings, first
        try:
            self.context = self._current = first.context()
        except ValueError as error:
            raise ConfigError(f"`tls` {error}") from None
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        """Called in each handshake, whether or not the client names a host."""
        settings = self._settings()
        if settings and settings is not self._loaded:
            self._loaded = settings
            try:
                self._current = settings.context()
            except ValueError as error:  # The files have changed again since the reload checked them.
                structlog.get_logger().error("certificate not reloaded", problem=f"`tls` {error}")
        connection.context = self._current
