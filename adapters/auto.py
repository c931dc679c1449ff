"""Backend type `auto`, which asks the server what it is."""

import asyncio
from typing import Any

import aiohttp
from yarl import URL

from adapters.base import Adapter
from adapters.client import TransportLimits
from adapters.llamacpp import LlamaCpp
from adapters.lookup import text_at
from adapters.ollama.adapter import Ollama
from adapters.openai.host import Host
from adapters.vllm.adapter import VLLM

_OWNERS = {"vllm": VLLM, "llamacpp": LlamaCpp}


class Auto(Host):
    """Asks at the first request, not at start-up. Until the server answers, it is taken for a compatible host."""

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self._arguments: tuple[Any, ...] = (settings, session, limits, model)
        self._found: Adapter | None = None

    async def resolve(self) -> Adapter:
        if not self._found and not self.preset:
            found = await self._identify()
            self._found = self._found or found  # Another request may have found out meanwhile.
        return self._found or self

    async def _identify(self) -> Adapter | None:
        settings, *rest = self._arguments
        versioned, ollama = VLLM(settings, *rest), Ollama(settings, *rest)
        entries, tags = await asyncio.gather(versioned.listing(), self.client.probe(f"{ollama.api}/tags"))
        # llama-server imitates Ollama's listing, so the owner counts first.
        if kind := _OWNERS.get(text_at(entries, 0, "owned_by")):
            return kind(settings, *rest)
        if entries is not None and tags and "models" in tags:
            return ollama
        if not entries or tags is None:
            return None
        url = URL(settings.url).with_path(versioned.api, encoded=True, keep_query=True)
        return Host(settings.model_copy(update={"url": str(url)}), *rest)
