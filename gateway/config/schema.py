"""Every key of the config, with its default. `docs/configuration.md` explains them."""

import re
import ssl
from dataclasses import replace
from functools import cache, cached_property
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    SerializeAsAny,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)
from yarl import URL

from adapters.network import proxy_for
from adapters.registry import TYPES
from adapters.settings import Count, File, Place, Section, Settings
from gateway.config.values import (
    UNIX,
    Address,
    Amount,
    ClientHeader,
    KeyHash,
    Modes,
    Moment,
    Needed,
    Origin,
    ParameterName,
    Parameters,
    Pattern,
    RoutePath,
    Seconds,
    Size,
    Word,
    hashed,
    is_local,
    one_of,
)
from normalizers.dialects.catalog import DIALECTS
from normalizers.events import Usage
from normalizers.profiles.families import PROFILES
from normalizers.profiles.profile import Profile, Thinking
from normalizers.request.admit import Bounds
from normalizers.request.presets import Presets


class Timeouts(Section):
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


class KeepAlive(Section):
    first: Seconds = 10
    every: Seconds = 15


class Retries(Section):
    count: Annotated[int, Field(ge=0, le=100)] = 2
    delay: Seconds = 0.25
    longest_delay: Seconds = 4
    budget: Amount = 0.2


class Limits(Section):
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


class Price(Section):
    """What a million tokens cost."""

    input: Amount
    output: Amount = 0
    cached_input: Amount | None = None
    cache_write: Amount | None = None
    """Left out, it is 1.25 times `input`, as at the vendors that charge for it."""
    cache_write_1h: Amount | None = None
    """For a write that is kept for an hour. Left out, it is twice `input`."""

    def of(self, usage: Usage) -> float:
        """In millionths."""
        read, written, for_an_hour = usage.cached, usage.cache_written, usage.cache_written_for_an_hour
        cost = (usage.prompt - read - written) * self.input + usage.completion * self.output
        cost += read * self._or_input(self.cached_input, times=1)
        cost += (written - for_an_hour) * self._or_input(self.cache_write, times=1.25)
        cost += for_an_hour * self._or_input(self.cache_write_1h, times=2)
        return round(cost, 6)

    def _or_input(self, price: float | None, times: float) -> float:
        return self.input * times if price is None else price


class _WithPresets(Section):
    """The keys that a model and a target share."""

    defaults: Parameters = Field(default_factory=dict)
    overrides: Parameters = Field(default_factory=dict)
    drop: list[ParameterName] = Field(default_factory=list)

    @cached_property
    def presets(self) -> Presets:
        return Presets(self.drop, self.defaults, self.overrides)


class Target(_WithPresets):
    backend: str
    model: Word | None = None
    profile: str | None = None
    needs: list[Needed] = Field(default_factory=list)
    priority: int | None = None
    weight: Annotated[Amount, Field(gt=0)] | None = None
    price: Price | None = None
    timeouts: ReplyTimeouts = Field(default_factory=ReplyTimeouts)


class Model(_WithPresets):
    targets: Annotated[list[Target], Field(min_length=1)]
    balance: Annotated[str, one_of(("least_busy", "load", "prefix"), "a way to balance")] | None = None
    on_overflow: str | None = None
    cache_ttl: Seconds | None = None
    simulate_stream: bool = False
    stream_text_calls: bool = False
    resume: bool = False
    timeouts: ReplyTimeouts = Field(default_factory=ReplyTimeouts)
    repairs: Modes = Field(default_factory=dict)

    @property
    def priorities(self) -> list[int]:
        """With no word on balancing, the targets are tried in their order."""
        if self.balance or any(target.weight or target.priority is not None for target in self.targets):
            return [target.priority or 0 for target in self.targets]
        return list(range(len(self.targets)))


class OwnProfile(Section):
    like: Annotated[str, one_of(PROFILES, "a built-in profile")] = "generic"
    models: Pattern = ""
    end_tokens: tuple[Word, ...] | None = None
    soft_end_tokens: tuple[Word, ...] | None = None
    headers: tuple[Word, ...] | None = None
    bare_headers: tuple[Word, ...] | None = None
    reasoning_tags: tuple[Word, Word] | None = None
    thinks: bool | None = None
    always_thinks: bool | None = None
    dialects: Annotated[list[Annotated[str, one_of(DIALECTS, "a dialect")]], Field(min_length=1)] | None = None
    result: str | None = None
    after_results: str | None = None
    ignores_tools: bool | None = None
    needs: frozenset[Needed] | None = None

    @field_validator("result")
    @classmethod
    def _has_content(cls, result: str) -> str:
        if "{content}" not in result:
            raise ValueError("must hold {content}, where the tool's result goes.")
        return result

    def build(self, name: str) -> Profile:
        changes = {key: value for key, value in self if value is not None and key not in ("like", "reasoning_tags")}
        if self.dialects:
            changes["dialects"] = tuple(DIALECTS[dialect] for dialect in self.dialects)
        if self.reasoning_tags:
            changes["thinking"] = (Thinking(self.reasoning_tags[0], self.reasoning_tags[1:]),)
        return replace(PROFILES[self.like], name=name, **changes)


class BackendPolicy(Settings):
    """The keys that every backend has, beside those of its type."""

    concurrency: Count | None = None
    queue: Annotated[int, Field(ge=0)] = 100
    queue_timeout: Seconds = 30
    health_interval: Amount | None = None
    breaker_failures: Count = 5
    breaker_cooldown: Seconds = 5
    timeouts: BackendTimeouts = Field(default_factory=BackendTimeouts)
    discover: Annotated[str, one_of(("dns",), "a way to discover replicas")] | None = None

    @model_validator(mode="after")
    def _can_discover(self) -> Self:
        url = getattr(self, "url", None)
        if self.discover and not url:
            raise ValueError("has `discover`, which needs a `url`.")
        if self.discover and url and proxy_for(URL(url)):
            raise ValueError("has `discover`, but a proxy would choose the address. Add its host to NO_PROXY.")
        return self

    forward_headers: list[ClientHeader] = Field(default_factory=list)
    routes: list[RoutePath] = Field(default_factory=list)

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way to a worker. Each type's class is made at run time, so pickle cannot find it by its name."""
        return _blank_backend, (type(self).__name__,), self.__getstate__()


class _Typed(Section):
    type: Annotated[str, one_of(TYPES, "a type of backend")] = "auto"


@cache
def _backend_section(kind: str) -> type[Settings]:
    return create_model(kind, __base__=(BackendPolicy, TYPES[kind].settings))


def _blank_backend(kind: str) -> Settings:
    return object.__new__(_backend_section(kind))


def _backend(section: Any, info: ValidationInfo) -> Any:
    if not isinstance(section, dict):
        return section
    kind = _Typed.model_validate({"type": section.get("type")}).type
    return _backend_section(kind).model_validate(section, context=info.context)


class Budget(Section):
    tokens: Count | None = None
    money: Annotated[Amount, Field(ge=1e-6)] | None = None
    per: Annotated[str, one_of(("day", "month"), "a period")]

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.tokens is None) == (self.money is None):
            raise ValueError("must have either `tokens` or `money`.")
        return self


class Key(Section):
    hash: KeyHash
    models: list[Word] = Field(default_factory=lambda: ["*"])
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    concurrency: Count | None = None
    budget: Budget | None = None
    priority: int = 0
    admin: bool = False
    expires: Moment | None = None

    @model_validator(mode="before")
    @classmethod
    def _hash_secret(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "secret" not in data:
            return data
        if data.get("hash") or not re.fullmatch(r"[!-~]+", secret := str(data["secret"] or "").strip()):
            raise ValueError("must have either a `hash`, or a `secret` of visible ASCII characters.")
        return {name: value for name, value in data.items() if name != "secret"} | {"hash": hashed(secret)}

    @model_validator(mode="before")
    @classmethod
    def _no_blank_models(cls, data: Any) -> Any:
        """A list whose items were commented out must not come to mean all."""
        return data | {"models": []} if isinstance(data, dict) and data.get("models", "*") is None else data

    @property
    def limited(self) -> bool:
        return bool(self.requests_per_minute or self.tokens_per_minute or self.concurrency or self.budget)

    def may_use(self, model: str) -> bool:
        return any(model.startswith(name[:-1]) if name.endswith("*") else model == name for name in self.models)


class SentinelSettings(Section):
    primary: Word
    others: list[Address] = Field(default_factory=list)
    password: SecretStr | None = None


class StoreSettings(Section):
    redis: SecretStr | None = None
    cluster: bool = False
    sentinel: SentinelSettings | None = None
    prefix: Annotated[str, Field(pattern=r"^[\w:.-]+$")] = "weir"
    timeout: Seconds = 0.5
    budgets_when_down: Annotated[str, one_of(("allow", "refuse"), "a policy")] = "allow"
    lease: Seconds = 30
    memory_bytes: Size = ByteSize(64 << 20)

    @model_validator(mode="after")
    def _sentinel_is_reachable(self) -> Self:
        if not self.sentinel:
            return self
        if self.cluster:
            raise ValueError("may have `cluster` or `sentinel`, but not both.")
        if not self.redis or self.redis.get_secret_value().strip().startswith(UNIX):
            raise ValueError("needs a Sentinel's address in `redis`, such as redis://sentinel:26379.")
        if any(address.startswith(UNIX) for address in self.sentinel.others):
            raise ValueError("needs HOST:PORT for each of `sentinel.others`.")
        return self


class Tls(Section):
    cert_file: File
    key_file: File | None = None
    """Without one, the key is in `cert_file`."""

    @model_validator(mode="after")
    def _loads(self) -> Self:
        self.context()
        return self

    def context(self) -> ssl.SSLContext:
        def no_password() -> str:
            raise ValueError("has an encrypted key. Decrypt it with `openssl pkey`.")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.cert_file, self.key_file, no_password)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise ValueError("has a key that does not belong to its certificate.") from None
            raise ValueError("needs a certificate in `cert_file` and its key in `key_file`, in PEM form.") from None
        except OSError as error:
            raise ValueError(f"names a file that cannot be read: {error.strerror}.") from None
        return context


class Admin(Section):
    listen: Address | None = None
    tls: Tls | None = None
    capture: bool = False

    @model_validator(mode="after")
    def _tls_has_a_port(self) -> Self:
        if self.tls and not self.listen:
            raise ValueError("has `tls` but no `listen`. The top-level `tls` covers a dashboard on the main port.")
        return self


class Recording(Section):
    folder: Place
    max_bytes: Size = ByteSize(1 << 30)


class Responses(Section):
    ttl: Seconds = 24 * 3600


class Shutdown(Section):
    delay: Amount = 0
    grace: Amount = 25


class Config(Section):
    listen: Address = "127.0.0.1:8080"
    tls: Tls | None = None
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    backends: Annotated[
        dict[str, Annotated[SerializeAsAny[BackendPolicy], BeforeValidator(_backend)]], Field(min_length=1)
    ]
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
