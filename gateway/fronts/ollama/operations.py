"""The usual operations, but what only Ollama takes reaches no other backend."""

from adapters.base import Adapter
from gateway.fronts.ollama.request import OWN_FIELDS
from gateway.serving.attempt import Attempt
from gateway.serving.operations.embed import Embed
from gateway.serving.operations.generate import Generate
from normalizers.codec import Json
from normalizers.repairs import Repair
from normalizers.request.admit import AnyRequest
from normalizers.request.kinds import ChatRequest, EmbeddingRequest

_EFFORTS = {True: "medium", False: "none"}
_CUT: Json = {"truncate_prompt_tokens": -1}
_UNCUT: Json = {"truncate": False}


def is_ollama(adapter: Adapter) -> bool:
    return adapter.own_api == "ollama"


class OllamaGenerate(Generate):
    """A chat or a completion that came in Ollama's API."""

    def for_target(self, request: AnyRequest, attempt: Attempt) -> AnyRequest:
        return _fitted(super().for_target(request, attempt), attempt)


class OllamaEmbed(Embed):
    """A request for embeddings that came in Ollama's API."""

    def for_target(self, request: AnyRequest, attempt: Attempt) -> AnyRequest:
        return _fitted(super().for_target(request, attempt), attempt)


def _fitted(request: AnyRequest, attempt: Attempt) -> AnyRequest:
    if is_ollama(attempt.adapter):
        return request
    body = request.body
    if body.get("options") or body.get("num_ctx"):
        attempt.repairs.fire(Repair.FIELD_DROPPED)
    think = body.get("think")
    if isinstance(request, ChatRequest) and isinstance(think, bool | str):
        effort = _EFFORTS[think] if isinstance(think, bool) else think
        request = request.with_defaults(reasoning_effort=effort)
    request = request.changed(*OWN_FIELDS)
    if isinstance(request, EmbeddingRequest) and attempt.adapter.self_hosted:
        # Such a server ignores the word that it does not know.
        return request.with_defaults(**(_CUT if body.get("truncate") else _UNCUT))
    return request
