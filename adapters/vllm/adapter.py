"""Backend type `vllm`."""

from functools import partial
from typing import ClassVar

from adapters.base import BackendRequest, Decoder
from adapters.client import BackendResponse
from adapters.failures import BackendError
from adapters.lookup import count_at, list_at
from adapters.refusals import blame_load, blame_prompt
from adapters.replicas.vllm import VLLMReplica
from adapters.vllm import raw
from adapters.vllm import request as fields
from adapters.vllm.refusals import REFUSALS, is_busy, leaves_no_room, smaller_output
from adapters.vllm.reply import VllmDecoder
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.needs import Need
from normalizers.repairs import Repairs
from normalizers.request import bypass
from normalizers.request.kinds import ChatRequest, Generation, Request


class VLLM(VLLMReplica):
    """A vLLM server, of any version: what differs between them is learned from its refusals."""

    needs = frozenset({Need.FORMAT_BLOCKS_CALLS})
    refusals = REFUSALS
    advice: ClassVar = {
        "tools": "Start vLLM with --enable-auto-tool-choice and the --tool-call-parser of this model's family.",
        "parser": "vLLM's tool parser spoils streamed replies. Give the target `needs: [bypass_parser]`.",
        "reasoning": "Start vLLM with the --reasoning-parser of this model's family.",
        "template": "Start vLLM with a --chat-template that accepts such a conversation.",
    }
    _tokenizes = False
    """It has rendered a chat, so there is a way round its parsers."""

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        encoded = super().encode(request, repairs)
        if isinstance(request, ChatRequest) and request.bypasses_parser:
            return raw.RawChat(f"{self.api}/completions", encoded.body)
        return encoded

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        return fields.fit(request, repairs) if isinstance(request, Generation) else request

    async def send(self, message: BackendRequest, headers: dict[str, str]) -> BackendResponse:
        if isinstance(message, raw.RawChat):
            return await raw.send(self.client, f"{self.root}/tokenize", message, headers, self.limits.reply_bytes)
        return await super().send(message, headers)

    def decoder(self, request: Generation) -> Decoder:
        return VllmDecoder(request, self._frames(), partial(self.error, request, 200), self._tokenizes)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        if is_busy(said):
            blame_load(error)
        elif leaves_no_room(said, request):
            blame_prompt(error, "The prompt fills the model's whole context, and leaves no room for a reply.")
        elif error.code == "context_length_exceeded":
            error.cure = smaller_output(said, request)
        elif isinstance(request, ChatRequest) and request.tools:
            self._reconsider_tools(error, said, request)

    def _reconsider_tools(self, error: GatewayError, said: BackendError, request: ChatRequest) -> None:
        if not error.cure and said.status == 500:
            # Another family's tool parser crashes with no explanation, but so does much else.
            error.cure, error.guessed = Need.TOOLS_IN_PROMPT, True
        if request.bypasses_parser:
            if said.status in (404, 405):  # A proxy may let only `/v1` through.
                error.cure = Need.TOOLS_IN_PROMPT
        elif error.cure is Need.TOOLS_IN_PROMPT and self._tokenizes and request.chosen_tools:
            error.cure = bypass.need_of(request, request.needs)

    async def render(self, chat: Json) -> str | None:
        answer = await self.client.probe(f"{self.root}/tokenize", chat)
        if answer is None:
            return None
        if not answer:
            return ""
        self._tokenizes = True
        return await self._prompt_from("/detokenize", {"model": chat["model"], "tokens": list_at(answer, "tokens")})

    async def count(self, chat: Json) -> int | None:
        return count_at(await self.client.probe(f"{self.root}/tokenize", chat), "count") or None

    def with_early_usage(self, request: ChatRequest) -> ChatRequest:
        return fields.with_running_usage(request)

    def dictating(self, text: str) -> Json:
        if not self._tokenizes:
            return {}  # Then there would be no cure to suggest.
        grammar = {"structured_outputs": {"choice": [text]}, "guided_choice": [text]}
        return grammar | {"chat_template_kwargs": {"enable_thinking": False}}
