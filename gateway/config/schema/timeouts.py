"""How long weir waits, at each level that may say so."""

from adapters.settings import Section
from gateway.config.values import (
    Seconds,
)


class Timeouts(Section):
    """In seconds. All but `client` are for backends."""

    connect: Seconds = 5
    first_event: Seconds = 300
    idle: Seconds = 120
    total: Seconds = 1800
    client: Seconds = 30


class ReplyTimeouts(Section):
    """A model's or a target's own. One that is left out is inherited."""

    first_event: Seconds | None = None
    idle: Seconds | None = None
    total: Seconds | None = None


class BackendTimeouts(ReplyTimeouts):
    """A backend's own. Its models share its connections, so only it has `connect`."""

    connect: Seconds | None = None
