"""Fields other than `model` with which a body can ask for a model: a list of fallbacks, or a tool's helper."""

from collections.abc import Iterator
from typing import Any

from gateway.config.schema import Config, Key
from normalizers.codec import Json
from normalizers.errors import GatewayError, invalid, quoted

_NAMING = frozenset({"model", "models", "fallbacks", "fallback_models", "context_window_fallbacks", "preset"})
"""A preset is settings that the host keeps, and its model is among them."""
_TOOLS = frozenset({"tools", "plugins"})
_OPTIONS = frozenset({"extra_body", "provider", "provideroptions", "provider_options", "gateway"})
"""Objects in which a host that is itself a gateway looks for the same fields."""
_MOST_NAMES = 100


def check_other_models(body: Json, key: Key, config: Config) -> None:
    """These fields pass through as they are, so they hold the backend's names, and not the config's."""
    named = {name: field for field, value in body.items() if field != "model" for name in _named_by(field, value)}
    if len(named) > _MOST_NAMES:
        raise invalid(None, f"The request names more than {_MOST_NAMES} other models.")
    for name, field in named.items():
        if not _may_reach(name, key, config):
            message = f"`{field}` names the model {quoted(name)}, which this key may not use."
            raise GatewayError(403, message, code="model_not_allowed", param=field)


def _named_by(field: str, value: Any) -> Iterator[str]:
    spelling = field.casefold().removesuffix("[]")  # Some servers read a key in any case. A form's list has brackets.
    if spelling in _NAMING:
        yield from _names_in(value)
    elif spelling in _TOOLS and isinstance(value, list):
        for tool in value:
            yield from _helpers_of(tool)
    elif spelling in _OPTIONS and isinstance(value, dict):
        for inner_field, inner_value in value.items():
            yield from _named_by(inner_field, inner_value)


def _names_in(value: Any) -> Iterator[str]:
    """Hosts take a name, a list, an object with a `model`, or a list for each model."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _names_in(item)
    elif isinstance(value, dict):
        yield from _names_in(value["model"] if "model" in value else list(value.values()))


def _helpers_of(tool: Any) -> Iterator[str]:
    """The models that a host's own tool would call. A function's schema may mean another kind of `model`."""
    if not isinstance(tool, dict) or tool.get("type") in ("function", "custom"):
        return
    for settings in (tool, tool.get("parameters")):
        if isinstance(settings, dict):
            yield from _names_in([value for name, value in settings.items() if name.endswith(("model", "models"))])


def _may_reach(name: str, key: Key, config: Config) -> bool:
    """Whether the key has a name of its own for the backend's model `name`."""
    for entry, model in config.models.items():
        own_name, passed_on = entry, entry
        if entry.endswith("*"):
            own_name, passed_on = entry.removesuffix("*") + name, name
        if key.may_use(own_name) and name in (target.model or passed_on for target in model.targets):
            return True
    return False
