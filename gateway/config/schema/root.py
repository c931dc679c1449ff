"""The top of the file, and its sections that hold nothing but a few numbers."""

from functools import cached_property
from typing import Annotated

from pydantic import (
    ByteSize,
    Field,
)

from adapters.settings import Count, File, Place, Section
from gateway.config.schema.backends import AnyBackend
from gateway.config.schema.keys import Key
from gateway.config.schema.listeners import Admin, Tls
from gateway.config.schema.models import Model
from gateway.config.schema.profiles import OwnProfile
from gateway.config.schema.store import StoreSettings
from gateway.config.schema.timeouts import Timeouts
from gateway.config.values import (
    Address,
    Amount,
    Modes,
    Origin,
    Seconds,
    Size,
    Word,
    is_local,
)
from normalizers.request.admit import Bounds


class KeepAlive(Section):
    """When a silent stream gets its first comment, and how often after that."""

    first: Seconds = 10
    every: Seconds = 15


class Retries(Section):
    """How often, and how soon, a failure that may pass is tried again."""

    count: Annotated[int, Field(ge=0, le=100)] = 2
    delay: Seconds = 0.25
    longest_delay: Seconds = 4
    budget: Amount = 0.2


class Limits(Section):
    """The most that weir takes on, in all and in one request."""

    open_requests: Count = 10_000
    memory_bytes: Size | None = None
    body_bytes: Size = ByteSize(64 << 20)
    json_depth: Annotated[int, Field(ge=8, le=256)] = 128
    json_containers: Count = 500_000
    json_keys: Count = 1_000_000
    json_values: Count = 5_000_000
    n: Count = Bounds.choices
    stops: Count = Bounds.stops
    stop_length: Count = Bounds.stop_length
    event_bytes: Size = ByteSize(16 << 20)
    reply_bytes: Size = ByteSize(256 << 20)


class Recording(Section):
    """Where exchanges with backends are written."""

    folder: Place
    max_bytes: Size = ByteSize(1 << 30)


class Responses(Section):
    """How long a stored response can be referred to."""

    ttl: Seconds = 24 * 3600


class Shutdown(Section):
    """In seconds: how long weir goes on accepting requests after a signal, and how long open ones then have."""

    delay: Amount = 0
    grace: Amount = 25


class Config(Section):
    """The whole file."""

    listen: Address = "127.0.0.1:8080"
    tls: Tls | None = None
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    backends: Annotated[dict[str, AnyBackend], Field(min_length=1)]
    models: Annotated[dict[str, Model], Field(min_length=1)]
    keys: dict[Word, Key] = Field(default_factory=dict)
    allow_anonymous: bool = False
    cors_origins: list[Origin] = Field(default_factory=list)
    store: StoreSettings = Field(default_factory=StoreSettings)
    profiles: dict[str, OwnProfile] = Field(default_factory=dict)
    repairs: Modes = Field(default_factory=dict)
    timeouts: Timeouts = Field(default_factory=Timeouts)
    keep_alive: KeepAlive = Field(default_factory=KeepAlive)
    retries: Retries = Field(default_factory=Retries)
    limits: Limits = Field(default_factory=Limits)
    tokenizer: File | None = None
    admin: Admin = Field(default_factory=Admin)
    recording: Recording | None = None
    responses: Responses = Field(default_factory=Responses)
    shutdown: Shutdown = Field(default_factory=Shutdown)

    @cached_property
    def asks_for_keys(self) -> bool:
        """A sidecar may have an admin key for its dashboard, and an application with none."""
        return any(not (key.admin and self.allow_anonymous) for key in self.keys.values())

    @property
    def captures(self) -> bool:
        return self.admin.capture or self.recording is not None

    @cached_property
    def local(self) -> bool:
        return is_local(self.listen) and is_local(self.admin.listen or self.listen)
