"""Every key of the config, with its default. `docs/reference/configuration.md` explains them."""

from gateway.config.schema.backends import BackendPolicy
from gateway.config.schema.keys import Budget, Key
from gateway.config.schema.listeners import Admin, Tls
from gateway.config.schema.models import Model, Price, Target
from gateway.config.schema.profiles import OwnProfile
from gateway.config.schema.root import Config, KeepAlive, Limits, Recording, Responses, Retries, Shutdown
from gateway.config.schema.store import SentinelSettings, StoreSettings
from gateway.config.schema.timeouts import BackendTimeouts, ReplyTimeouts, Timeouts

__all__ = [
    "Admin",
    "BackendPolicy",
    "BackendTimeouts",
    "Budget",
    "Config",
    "KeepAlive",
    "Key",
    "Limits",
    "Model",
    "OwnProfile",
    "Price",
    "Recording",
    "ReplyTimeouts",
    "Responses",
    "Retries",
    "SentinelSettings",
    "Shutdown",
    "StoreSettings",
    "Target",
    "Timeouts",
    "Tls",
]
