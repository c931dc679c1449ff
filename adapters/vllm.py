"""Backend type `vllm`."""

import re
from typing import ClassVar

from adapters.failures import BackendError
from adapters.lookup import list_at
from adapters.openai.adapter import OpenAI
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.needs import Need
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest, Request
from normalizers.request.plan import reasoning_under, respelled

_WINDOW = re.compile(r"context length is (?:only )?(\d+)")
_PROMPT = re.compile(r"(\d+) (?:in the messages|in the prompt|input tokens)")
_LIMIT_ALONE = re.compile(r"cannot be greater than max_model_len|input characters and requested")


class VLLM(OpenAI):
    self_hosted = True
    advice: ClassVar = {
        "tools": "Start vLLM with --enable-auto-tool-choice and the --tool-call-parser of this model's family.",
        "reasoning": "Start vLLM with the --reasoning-parser of this model's family.",
        "template": "Start vLLM with a --chat-template that accepts such a conversation.",
    }

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        request = respelled(request, {"repeat_penalty": "repetition_penalty"}, repairs)
        if not isinstance(request, ChatRequest):
            return request
        if request.tools_in_prompt:  # Several families' call markers are special tokens.
            request = request.with_defaults(skip_special_tokens=False)
        body = request.body
        if body.get("continue_final_message") and "add_generation_prompt" not in body and repairs.fire(Repair.PREFILL):
            request = request.changed(add_generation_prompt=False)
        return reasoning_under("reasoning", request, repairs)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        if error.code == "context_length_exceeded":
            window, prompt = _WINDOW.search(said.message), _PROMPT.search(said.message)
            if _LIMIT_ALONE.search(said.message) or (window and prompt and int(prompt[1]) < int(window[1])):
                error.cure = Need.NO_OUTPUT_LIMIT
        elif not error.cure and said.status == 500 and request.body.get("tools"):
            # Another family's tool parser crashes with no explanation, but so does much else.
            error.cure, error.guessed = Need.TOOLS_IN_PROMPT, True

    async def render(self, chat: Json) -> str | None:
        if not (answer := await self.client.probe(f"{self.root}/tokenize", chat)):
            return None if answer is None else ""
        return await self._prompt_from("/detokenize", {"model": chat["model"], "tokens": list_at(answer, "tokens")})
