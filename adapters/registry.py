"""The backend types. An adapter is loaded only if the config names it."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pkgutil import resolve_name

from adapters.base import Adapter

_PLACES = {
    "auto": "adapters.auto:Auto",
    "vllm": "adapters.vllm.adapter:VLLM",
    "llamacpp": "adapters.llamacpp:LlamaCpp",
    "ollama": "adapters.ollama.adapter:Ollama",
    "local": "adapters.local.adapter:Local",
    "anthropic": "adapters.anthropic.adapter:Anthropic",
    "gemini": "adapters.gemini.adapter:Gemini",
    "bedrock": "adapters.bedrock.adapter:Bedrock",
    "azure": "adapters.azure:Azure",
    "replay": "adapters.replay.adapter:Replay",
}
_HOST = "adapters.openai.host:Host"
"""The adapter of every preset."""
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def _presets() -> Collection[str]:
    from adapters.openai.presets import PRESETS

    return PRESETS


class _Types(Mapping[str, type[Adapter]]):
    """The adapter of each type of backend, imported when it is first asked for."""

    def __getitem__(self, name: str) -> type[Adapter]:
        if name not in _PLACES and name not in _presets():
            raise KeyError(name)
        found: type[Adapter] = resolve_name(_PLACES.get(name, _HOST))
        return found

    def __iter__(self) -> Iterator[str]:
        return chain(_PLACES, _presets())

    def __len__(self) -> int:
        return len(_PLACES) + len(_presets())


TYPES = _Types()


def type_name(adapter: Adapter) -> str:
    place = f"{type(adapter).__module__}:{type(adapter).__name__}"
    if place in (_PLACES["auto"], _HOST):
        return getattr(adapter, "preset_name", None) or "openai"
    return next(name for name, known in _PLACES.items() if known == place)


def provider_name(adapter: Adapter) -> str:
    """OpenTelemetry's word, where it has one."""
    name = type_name(adapter)
    return _PROVIDERS.get(name, name)
