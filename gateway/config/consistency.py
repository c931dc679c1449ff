"""Mistakes that only show when the config's sections are read together."""

from collections.abc import Iterator

from yarl import URL

from adapters.registry import TYPES
from adapters.settings import RemoteSettings
from gateway.config.schema import BackendPolicy, Config, Key, Model, Target
from gateway.config.values import Location, is_local, not_among
from normalizers.errors import GatewayError, quoted
from normalizers.profiles.families import PROFILES
from normalizers.repairs import Repairs
from normalizers.request.admit import Bounds, admit
from normalizers.request.kinds import ChatRequest

Problems = Iterator[tuple[Location, str]]

_THIS_MACHINE = {"localhost", "127.0.0.1", "0.0.0.0", "::"}


def problems(config: Config) -> Problems:
    if not (config.keys or config.allow_anonymous or is_local(config.listen)):
        way_out = "Add `keys` (`weir keys new` makes one), or set `allow_anonymous: true` (--allow-anonymous)."
        yield ("listen",), f"reaches beyond this machine, and anyone could use the gateway. {way_out}"
    if config.store.redis:
        from gateway.config.redis_url import url_problem  # The client library is slow to load.

        if problem := url_problem(config.store.redis.get_secret_value(), config.store.cluster):
            yield ("store", "redis"), problem
    for name, backend in config.backends.items():
        yield from _backend(name, backend)
    for name, model in config.models.items():
        yield from _model(config, name, model)
    owners: dict[str, str] = {}
    for name, key in config.keys.items():
        if owners.setdefault(key.hash, name) != name:
            yield ("keys", name, "hash"), f"is also the hash of {quoted(owners[key.hash])}."
        yield from _key(config, name, key)


def backend_at_own_address(config: Config) -> str | None:
    """The name of one that would hand each request back to weir. Only a command that listens has to care."""
    host, _, port = config.listen.rpartition(":")
    own_hosts = {host.strip("[]").lower()}
    if own_hosts & _THIS_MACHINE:
        own_hosts = _THIS_MACHINE
    for name, backend in config.backends.items():
        if isinstance(backend, RemoteSettings):
            url = URL(backend.url)
            if url.host in own_hosts and str(url.port) == port:
                return name
    return None


def _backend(name: str, backend: BackendPolicy) -> Problems:
    if not isinstance(backend, RemoteSettings):
        return
    taken = [header.title() for header in backend.headers]
    if backend.api_key.get_secret_value():
        taken.append(TYPES[backend.type].key_header.title() or "Authorization")
    for at, header in enumerate(backend.forward_headers):
        if header in taken:
            yield ("backends", name, "forward_headers", at), "is a header that `api_key` or `headers` already sets."


def _presets(config: Config, section: Model | Target, here: Location) -> Problems:
    """A value that would get every chat refused."""
    bounds = Bounds(config.limits.n, config.limits.stops, config.limits.stop_length)
    chat = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    for group, values in (("defaults", section.defaults), ("overrides", section.overrides)):
        for name, value in values.items():
            try:
                admit(ChatRequest(chat | {name: value}), bounds, Repairs({}))
            except GatewayError as error:
                if name != "response_format" or not isinstance(value, str):  # Audio and images take a word there.
                    yield (*here, group, name), f"is not valid in a request: {error.message}"


def _fallbacks(config: Config, name: str) -> list[str]:
    """The model, and those that an overflow leads to, up to the first that repeats."""
    chain = [name]
    while (larger := config.models[chain[-1]].on_overflow) in config.models and len(set(chain)) == len(chain):
        chain.append(str(larger))
    return chain


def _model(config: Config, name: str, model: Model) -> Problems:
    if "*" in name[:-1]:
        yield ("models", name), "may have * only at its end."
    yield from _presets(config, model, ("models", name))
    if larger := model.on_overflow:
        if larger not in config.models or larger.endswith("*"):
            named = [other for other in config.models if not other.endswith("*")]
            yield ("models", name, "on_overflow"), not_among(larger, named, "a model's name")
        elif name in _fallbacks(config, name)[1:]:
            yield ("models", name, "on_overflow"), "leads back to this model."
    for at, target in enumerate(model.targets):
        here = ("models", name, "targets", at)
        yield from _presets(config, target, here)
        if target.backend not in config.backends:
            yield (*here, "backend"), not_among(target.backend, config.backends, "under `backends`")
        elif name.endswith("*") and not target.model and TYPES[config.backends[target.backend].type].runs_model:
            yield here, "needs a `model`: under a wildcard, any client could make this backend download one."
        if target.profile not in (None, *config.profiles, *PROFILES):
            yield (*here, "profile"), not_among(target.profile, [*config.profiles, *PROFILES], "a profile")


def _overlap(first: str, second: str) -> bool:
    """Whether some name fits both. Either may end in a wildcard."""
    pairs = ((first, second), (second, first))
    return first == second or any(wild.endswith("*") and other.startswith(wild[:-1]) for wild, other in pairs)


def _key(config: Config, name: str, key: Key) -> Problems:
    reached: list[str] = []
    for at, allowed in enumerate(key.models):
        exact = allowed in config.models and not allowed.endswith("*")
        if not (models := [allowed] if exact else [model for model in config.models if _overlap(allowed, model)]):
            yield ("keys", name, "models", at), not_among(allowed, config.models, "under `models`")
        reached += [larger for model in models for larger in _fallbacks(config, model)]
    unpriced = [model for model in reached if not all(target.price for target in config.models[model].targets)]
    if key.budget and key.budget.money and unpriced:
        yield ("keys", name, "budget"), f"is in money, but a target of the model {quoted(unpriced[0])} has no `price`."
