"""OpenAI's protocol: the base of the hosts and servers that speak it."""

from functools import cached_property, partial
from typing import ClassVar

from adapters.base import Adapter, BackendRequest, Decoder
from adapters.client import base_path
from adapters.lookup import count_at, dig, list_at, text_at
from adapters.openai.reply import ChunkDecoder
from normalizers.codec import Json
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Generation, Request

_PATHS = {ChatRequest: "/chat/completions", CompletionRequest: "/completions", EmbeddingRequest: "/embeddings"}


class OpenAI(Adapter):
    """An adapter for any server that speaks OpenAI's protocol."""

    self_hosted = False
    decoder_type: ClassVar[type[ChunkDecoder]] = ChunkDecoder

    @cached_property
    def root(self) -> str:
        """Where a self-hosted server's own routes begin."""
        return base_path(self.client.url).removesuffix("/v1")

    @cached_property
    def api(self) -> str:
        """Hosts put OpenAI's routes under all sorts of paths, so one that is given is trusted."""
        if self.self_hosted:
            return f"{self.root}/v1"
        return base_path(self.client.url) or "/v1"

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        return BackendRequest(self.api + _PATHS[type(request)], self._fit(request, repairs).body)

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        """Sees to one server's departures from the protocol."""
        return request

    def locate(self, route: str, model: str) -> str | None:
        if route.startswith("/v1/"):
            return self.api + route.removeprefix("/v1")
        return self.root + route

    def decoder(self, request: Generation) -> Decoder:
        return self.decoder_type(request, self._frames(), partial(self.error, request, 200))

    def embeddings(self, reply: Json) -> Embeddings:
        rows = sorted(list_at(reply, "data"), key=lambda row: count_at(row, "index"))
        tokens = count_at(reply, "usage", "prompt_tokens") or count_at(reply, "usage", "total_tokens")
        return Embeddings([dig(row, "embedding") for row in rows], tokens or None)

    async def _prompt_from(self, route: str, body: Json) -> str | None:
        answer = await self.client.probe(self.root + route, body)
        return None if answer is None else text_at(answer, "prompt")

    async def listing(self) -> list[Json] | None:
        answer = await self.client.probe(f"{self.api}/models")
        if answer is None:
            return None
        return [entry for entry in list_at(answer, "data") if text_at(entry, "id")]

    async def describe(self, model: str) -> ServerReport | None:
        entries = await self.listing()
        if entries is None:
            return None
        by_id = {entry["id"]: entry for entry in entries}
        entry = entries[0] if len(entries) == 1 else by_id.get(model, {})
        entry = by_id.get(text_at(entry, "parent"), entry)  # An adapter's habits are its base model's.
        return ServerReport(text_at(entry, "root") or text_at(entry, "id"))
