"""The base of the hosted APIs that have a protocol of their own."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from adapters.base import Adapter, BackendRequest, cannot
from adapters.failures import BackendError
from adapters.translation.seals import without_refused_seals
from normalizers.errors import GatewayError, invalid
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repairs
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Request


class Translator(Adapter):
    """An adapter that translates chats and embeddings, and has no raw completions."""

    self_hosted = False
    splits_reasoning = True
    reads_cache_hints = True
    server: ClassVar[str]
    statuses: ClassVar[Mapping[str, int]] = {}
    """By an error's type, in lower case. In mid-stream it has no status of its own."""

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        if isinstance(request, ChatRequest):
            return self._chat(without_refused_seals(request, repairs), repairs)
        if isinstance(request, EmbeddingRequest):
            return self._embed(request, repairs)
        raise self._lacks("continues no raw prompt: use `/v1/chat/completions`")

    @abstractmethod
    def _chat(self, request: ChatRequest, repairs: Repairs) -> BackendRequest: ...

    @abstractmethod
    def _embed(self, request: EmbeddingRequest, repairs: Repairs) -> BackendRequest: ...

    def _read_error(self, status: int, body: Any) -> BackendError:
        said = super()._read_error(status, body)
        if said.status != 200:
            return said
        return replace(said, status=self.statuses.get(said.kind.lower(), 200))

    def _lacks(self, which: str) -> GatewayError:
        return invalid("model", f"This model is served by {self.server}, which {which}.", "unsupported_value")

    async def describe(self, model: str) -> ServerReport | None:
        """The model's name is all there is to know."""
        return ServerReport()


def only_texts(server: str, field: str, inputs: list[Any]) -> list[str]:
    if not all(isinstance(text, str) for text in inputs):
        raise cannot(server, field, "It takes no token ids: send text")
    return inputs
