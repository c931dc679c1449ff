"""The backend types, and `auto`, which asks the server what it is."""

import asyncio
from typing import Any

import aiohttp
from yarl import URL

from adapters.anthropic.adapter import Anthropic
from adapters.azure import Azure
from adapters.base import Adapter
from adapters.bedrock.adapter import Bedrock
from adapters.gemini.adapter import Gemini
from adapters.link import Wire
from adapters.llamacpp import LlamaCpp
from adapters.local.adapter import Local
from adapters.lookup import text_at
from adapters.ollama.adapter import Ollama
from adapters.openai.host import Host
from adapters.openai.presets import PRESETS
from adapters.replay.adapter import Replay
from adapters.vllm import VLLM

_OWNERS = {"vllm": VLLM, "llamacpp": LlamaCpp}
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


class Auto(Host):
    """Asks at the first request, not at start-up. Until the server answers, it is taken for a compatible host."""

    def __init__(self, settings: Any, session: aiohttp.ClientSession, wire: Wire, model: str) -> None:
        super().__init__(settings, session, wire, model)
        self._arguments: tuple[Any, ...] = (settings, session, wire, model)
        self._found: Adapter | None = None

    async def resolve(self) -> Adapter:
        if not self._found and not self.preset and (found := await self._identify()):
            self._found = self._found or found
        return self._found or self

    async def _identify(self) -> Adapter | None:
        settings, *rest = self._arguments
        versioned, ollama = VLLM(settings, *rest), Ollama(settings, *rest)
        entries, tags = await asyncio.gather(versioned.listing(), self.link.probe(f"{ollama.api}/tags"))
        # llama-server imitates Ollama's listing, so the owner counts first.
        if kind := _OWNERS.get(text_at(entries, 0, "owned_by")):
            return kind(settings, *rest)
        if entries is not None and tags and "models" in tags:
            return ollama
        if not entries or tags is None:
            return None
        url = URL(settings.url).with_path(versioned.api, encoded=True, keep_query=True)
        return Host(settings.model_copy(update={"url": str(url)}), *rest)


TYPES: dict[str, type[Adapter]] = {
    "auto": Auto,
    "vllm": VLLM,
    "llamacpp": LlamaCpp,
    "ollama": Ollama,
    "local": Local,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "bedrock": Bedrock,
    "azure": Azure,
    "replay": Replay,
    **dict.fromkeys(PRESETS, Host),
}


def type_name(adapter: Adapter) -> str:
    if isinstance(adapter, Host) and type(adapter) in (Host, Auto):
        return adapter.preset_name or "openai"
    return next(name for name, kind in TYPES.items() if type(adapter) is kind)


def provider_name(adapter: Adapter) -> str:
    """OpenTelemetry's word, where it has one."""
    name = type_name(adapter)
    return _PROVIDERS.get(name, name)
