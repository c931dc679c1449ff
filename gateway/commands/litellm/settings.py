"""The settings that hold for all models."""

from urllib.parse import quote

from gateway.commands.litellm.entry import Entry
from normalizers.codec import Json

_SECTIONS = ("router_settings", "litellm_settings", "general_settings")
_BALANCED = ("simple-shuffle", "least-busy")
_NEEDLESS = ("set_verbose", "json_logs", "telemetry")
_CALLBACKS = ("callbacks", "success_callback", "failure_callback", "service_callback")
_IN_DATABASE = "keys and models in the database are not in this file; add each key under `keys`, by its `hash`"
_REMARKS = {
    "database_url": _IN_DATABASE,
    "store_model_in_db": _IN_DATABASE,
    "drop_params": "weir drops what is harmless, and refuses what would change the answer unless `drop` lists it",
    "enable_pre_call_checks": "the nearest thing is a model's `on_overflow`",
}
_CACHE_TTL = 60


class Settings:
    """Adds LiteLLM's three sections of settings to a config that has its backends and models."""

    def __init__(self, root: Entry, config: Json) -> None:
        self._root, self._config = root, config
        self._sections = [root[name] for name in _SECTIONS]
        self._models: dict[str, Json] = config["models"]

    def carry_over(self) -> None:
        self._balance()
        self._fallbacks()
        self._aliases()
        self._access()
        self._patience()
        self._cache()
        self._rest()

    def _find(self, *keys: str) -> Entry:
        """Several settings are taken in more than one section, or under more than one name."""
        entries = [section[key] for section in self._sections for key in keys]
        found = [entry for entry in entries if entry]
        for entry in found[1:]:
            entry.leave(f"`{'.'.join(map(str, found[0].location))}` was taken in its place")
        return (found or entries)[0]

    def _balance(self) -> None:
        """Without `balance`, weir would only fail over among a model's targets."""
        strategy = self._find("routing_strategy")
        if strategy.text() not in _BALANCED:
            strategy.leave("requests go to the least busy target instead")
        for model in self._models.values():
            if len(model["targets"]) > 1:
                model["balance"] = "least_busy"
            ranks = [target["priority"] for target in model["targets"] if isinstance(target.get("priority"), int)]
            if ranks:
                for target in model["targets"]:
                    target.setdefault("priority", max(ranks) + 1)  # To LiteLLM, no `order` means last.

    def _rules(self, key: str) -> dict[str, Entry]:
        """Of a list in which each item gives one model's fallbacks."""
        return {name: others for rule in self._find(key) for name, others in rule.members().items()}

    def _known(self, names: Entry) -> list[str]:
        for name in names:
            if name.text() not in self._models:
                name.leave("no such model was carried over")
        return [name.text() for name in names if name.text() in self._models]

    def _fallbacks(self) -> None:
        own = {name: list(model["targets"]) for name, model in self._models.items()}
        rules = self._rules("fallbacks")
        default = rules.pop("*", None) or self._find("default_fallbacks")
        for name, model in self._models.items():
            for other in self._known(rules.pop(name, default)):
                if other != name and not other.endswith("*"):
                    _append(model, own[other])
        for rule in rules.values():
            rule.leave("no such model was carried over")
        for name, larger in self._rules("context_window_fallbacks").items():
            if name in self._models and self._known(larger):
                self._models[name]["on_overflow"] = self._known(larger)[0]
                for further in [*larger][1:]:
                    further.leave("`on_overflow` names one model, which may have its own")

    def _aliases(self) -> None:
        for alias, meant in self._find("model_group_alias").members().items():
            name = (meant["model"] or meant).text()
            if name in self._models and alias not in self._models:
                self._models[alias] = dict(self._models[name])
            else:
                meant.leave("no such model was carried over, or the name is in use")

    def _access(self) -> None:
        """LiteLLM listens on every address, which weir does only with keys."""
        key = (self._find("master_key") or self._root["environment_variables"]["LITELLM_MASTER_KEY"]).text()
        self._config["listen"] = "0.0.0.0:4000" if key else "127.0.0.1:4000"
        if key:
            self._config["keys"] = {"master": {"secret": key, "admin": True}}

    def _patience(self) -> None:
        self._put("timeouts", "total", self._find("timeout", "request_timeout").number() or None)
        self._put("timeouts", "first_event", self._find("stream_timeout").number() or None)
        self._put("retries", "count", self._find("num_retries").number())
        self._put("retries", "delay", self._find("retry_after").number() or None)
        allowed, cooldown = self._find("allowed_fails").number(), self._find("cooldown_time").number()
        for backend in self._config["backends"].values():
            if allowed is not None:
                backend["breaker_failures"] = allowed + 1 if isinstance(allowed, int) else allowed
            if cooldown:
                backend["breaker_cooldown"] = cooldown

    def _put(self, section: str, key: str, value: object) -> None:
        if value is not None:
            self._config.setdefault(section, {})[key] = value

    def _cache(self) -> None:
        cache, router = self._find("cache_params"), self._sections[0]
        caches, kind = self._find("cache").flag(), cache["type"].text() or "redis"
        if caches and kind in ("redis", "local"):
            for model in self._models.values():
                model["cache_ttl"] = cache["ttl"].number() or _CACHE_TTL
        elif caches:
            cache.leave("weir caches only identical requests, in memory or in Redis")
        if router["redis_host"] or router["redis_url"]:
            self._put("store", "redis", _redis_url(router, "redis_"))
        elif caches and kind == "redis":
            self._put("store", "redis", _redis_url(cache, ""))

    def _rest(self) -> None:
        for section in self._sections:
            for key in _NEEDLESS:
                section[key].take()
            for key, remark in _REMARKS.items():
                section[key].leave(remark)
            for key in _CALLBACKS:
                for callback in [*section[key]] or [section[key]]:
                    if callback.value == "prometheus":
                        callback.leave("/metrics is always on, under other names")
                    elif callback.value == "otel":
                        callback.leave("set OTEL_EXPORTER_OTLP_ENDPOINT")


def _append(model: Json, fallbacks: list[Json]) -> None:
    """They come after all that the model has so far."""
    targets = model["targets"]
    last = max(target["priority"] if isinstance(target.get("priority"), int) else 0 for target in targets)
    model["targets"] = [*targets, *(target | {"priority": last + 1} for target in fallbacks)]


def _redis_url(section: Entry, prefix: str) -> str:
    """What the file leaves out, LiteLLM reads from these variables."""
    if url := section[f"{prefix}url"].text():
        return url
    host = section[f"{prefix}host"].text() or "${REDIS_HOST}"
    port = section[f"{prefix}port"].text() or "${REDIS_PORT:-6379}"
    password = section[f"{prefix}password"].text() or "${REDIS_PASSWORD:-}"
    if not password.startswith("${"):
        password = quote(password.replace("$${", "${"), safe="")
    scheme = "rediss" if section[f"{prefix}ssl"].flag() else "redis"
    return f"{scheme}://:{password}@{host}:{port}"
