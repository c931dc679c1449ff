"""Backend type `llamacpp`: llama.cpp's llama-server."""

from typing import ClassVar

from adapters.base import cannot
from adapters.failures import BackendError
from adapters.lookup import count_at, dig, text_at
from adapters.openai.adapter import OpenAI
from adapters.openai.reply import ChunkDecoder
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.events import Usage
from normalizers.needs import Need
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest, Generation, Request
from normalizers.request.plan import reasoning_under, respelled


class _Decoder(ChunkDecoder):
    _completion_tokens = 0

    def _usage(self, chunk: Json) -> Usage | None:
        usage = super()._usage(chunk)
        if usage and self._request.stream and self._request.choices > 1:  # Each choice reports its own.
            self._completion_tokens += usage.completion
            return Usage(usage.prompt, self._completion_tokens, None, usage.extra)
        if not usage and self._request.choices == 1 and (generated := count_at(chunk, "timings", "predicted_n")):
            return Usage(count_at(chunk, "timings", "prompt_n") + count_at(chunk, "timings", "cache_n"), generated)
        return usage


class LlamaCpp(OpenAI):
    self_hosted = True
    needs = frozenset({Need.NO_NAMED_CHOICE, Need.OMITS_STOP})
    decoder_type = _Decoder
    advice: ClassVar = {
        "tools": "Start llama-server with --jinja and a --chat-template-file that renders tools.",
        "reasoning": "Start llama-server with --jinja and --reasoning-format deepseek.",
        "template": "Start llama-server with a --chat-template-file that accepts such a conversation.",
    }

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        if not isinstance(request, Generation):
            return request
        if field := request.search_field or (request.body.get("echo") and "echo"):
            raise cannot("llama.cpp", field)
        if request.body.get("response_format") == {"type": "json_object"} and repairs.fire(Repair.JSON_MODE):
            request = request.changed(response_format={"type": "json_object", "schema": {"type": "object"}})
        if isinstance(request, ChatRequest):
            request = reasoning_under("reasoning_content", request, repairs)
            if request.body.get("continue_final_message") and repairs.fire(Repair.PREFILL):
                # It refuses the one flag without the other, and only a stream does not repeat the turn's start.
                request = request.with_defaults(add_generation_prompt=False)
                request = request.changed(stream=True, stream_options={"include_usage": True})
        return respelled(request, {"repetition_penalty": "repeat_penalty"}, repairs)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        if error.code == "context_length_exceeded" and "has been exceeded" in said.message:
            error.retryable = True  # The slots share a cache, and others may have filled it.
        elif "logprobs is not supported with tools" in said.message:
            error.cure = Need.TOOLS_IN_PROMPT

    async def describe(self, model: str) -> ServerReport | None:
        # In router mode the server would load the model just to answer.
        props = await self.client.probe(f"{self.root}/props", model=model, autoload="false")
        if props is None:
            return None
        listed = None if props.get("model_path") else await super().describe(model)
        abilities = [dig(props, "chat_template_caps", name) for name in ("supports_tools", "supports_tool_calls")]
        known = None not in abilities and not props.get("chat_template_tool_use")
        name = listed.model if listed else text_at(props, "model_path")
        return ServerReport(name, text_at(props, "chat_template"), all(abilities) if known else None)

    async def render(self, chat: Json) -> str | None:
        return await self._prompt_from("/apply-template", chat)
