"""A config, made ready for requests."""

from collections.abc import Callable

from gateway.access.keys import Keys
from gateway.backends.backend import Backend
from gateway.backends.catalog import Catalog
from gateway.backends.routing import Router
from gateway.config.schema import Config
from gateway.serving.tokens import Estimator
from normalizers.request.admit import Bounds


class Snapshot:
    """All that derives from one config. A request keeps the snapshot that it began with, so a reload drops none."""

    def __init__(self, config: Config, connect: Callable[[str, str], Backend], earlier: "Snapshot | None") -> None:
        """`connect` gives the backend of a name, for a model. `earlier` is the snapshot that this one follows."""
        self.config = config
        self.router = Router(config, connect)
        self.catalog = Catalog(config, self.router)
        self.keys = Keys(config)
        self.bounds = Bounds(config.limits.n, config.limits.stops, config.limits.stop_length)
        self.estimator: Estimator = Estimator.of(config.tokenizer, earlier.estimator if earlier else None)
        self.requests = 0
        """How many open requests hold it."""
