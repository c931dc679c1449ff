"""Backend type `anthropic`."""

import re
from functools import partial
from typing import Any

import aiohttp
from pydantic import model_validator

from adapters.anthropic.models import REFUSALS
from adapters.anthropic.reply import MessageDecoder
from adapters.anthropic.request import SERVER, encode, unforced_offer
from adapters.base import BackendRequest, Decoder
from adapters.client import TransportLimits, base_path
from adapters.lookup import list_at, text_at
from adapters.settings import RemoteSettings
from adapters.translation.adapter import Translator
from normalizers.codec import Json
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Generation, RelayedRequest

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicSettings(RemoteSettings):
    """An `anthropic` backend's section of the config."""

    relay: bool = True

    @model_validator(mode="before")
    @classmethod
    def _vendor(cls, section: Any) -> Any:
        return cls._with_vendor(section, "https://api.anthropic.com", "ANTHROPIC_API_KEY")


class Anthropic(Translator):
    """Anthropic's API, or another host that speaks its protocol."""

    settings = AnthropicSettings
    server = SERVER
    statuses = _STATUSES
    refusals = REFUSALS
    key_header = "x-api-key"

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self.client.add_header("anthropic-version", "2023-06-01")
        self.issuer = self.client.issuer("anthropic", "anthropic.com")
        self.api = re.sub(r"(/v1)?(/messages)?$", "", base_path(self.client.url)) + "/v1"
        self.own_api = "messages" if settings.relay else ""

    def _chat(self, request: ChatRequest, repairs: Repairs) -> BackendRequest:
        if isinstance(request, RelayedRequest):
            return BackendRequest(f"{self.api}/{request.route}", request.original, request.headers)
        return BackendRequest(f"{self.api}/messages", encode(request, repairs))

    def _embed(self, request: EmbeddingRequest, repairs: Repairs) -> BackendRequest:
        raise self._lacks("makes no embeddings")

    def decoder(self, request: Generation) -> Decoder:
        return MessageDecoder(request, self._frames(), partial(self.error, request, 200), unforced_offer(request))

    def embeddings(self, reply: Json) -> Embeddings:
        raise self._lacks("makes no embeddings")

    async def listing(self) -> list[Json] | None:
        answer = await self.client.probe(f"{self.api}/models", limit="1000")
        if answer is None:
            return None
        return [{"id": entry["id"]} for entry in list_at(answer, "data") if text_at(entry, "id")]
