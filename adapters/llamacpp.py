"""Backend type `llamacpp`: llama.cpp's llama-server."""

import re
from typing import ClassVar

from adapters import gbnf
from adapters.base import BackendRequest, cannot
from adapters.client import BackendResponse
from adapters.failures import BackendError
from adapters.lookup import count_at, dig, list_at, text_at
from adapters.openai.reply import ChunkDecoder
from adapters.refusals import Refusal, blame_load
from adapters.replicas.llamacpp import LlamaCppReplica
from normalizers.codec import Json, as_object
from normalizers.errors import GatewayError
from normalizers.events import Usage
from normalizers.needs import Need
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest, Generation, Request
from normalizers.request.plan import reasoning_under, respelled

_PROBE_TOOL: Json = {
    "type": "function",
    "function": {"name": "weir_probe", "description": "A probe.", "parameters": {"type": "object", "properties": {}}},
}
_NO_SUCH_MODEL = re.compile(r"model '.*' not found")


class _Decoder(ChunkDecoder):
    """Reads llama-server's chunks, whose counts of tokens are each choice's own, or only in its timings."""

    _completion_tokens = 0

    def _usage(self, chunk: Json) -> Usage | None:
        usage = super()._usage(chunk)
        if usage and self._request.stream and self._request.choices > 1:  # Each choice reports its own.
            self._completion_tokens += usage.completion
            return Usage(usage.prompt, self._completion_tokens, None, usage.extra)
        if usage or self._request.choices > 1:
            return usage
        if generated := count_at(chunk, "timings", "predicted_n"):
            return Usage(count_at(chunk, "timings", "prompt_n") + count_at(chunk, "timings", "cache_n"), generated)
        return None


class LlamaCpp(LlamaCppReplica):
    """A llama-server, with one model or as a router of several."""

    needs = frozenset({Need.NO_NAMED_CHOICE, Need.OMITS_STOP, Need.FORMAT_BLOCKS_CALLS})
    refusals = (*gbnf.REFUSALS, Refusal("logprobs is not supported with tools", Need.TOOLS_IN_PROMPT))
    decoder_type = _Decoder
    advice: ClassVar = {
        "tools": "Start llama-server with --jinja and a --chat-template-file that renders tools.",
        "reasoning": "Start llama-server with --jinja and --reasoning-format deepseek.",
        "template": "Start llama-server with a --chat-template-file that accepts such a conversation.",
    }
    _unloaded: frozenset[str] = frozenset()
    """The models that a router had not loaded when it was last asked about them."""

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        if not isinstance(request, Generation):
            return request
        if request.search_field:
            raise cannot("llama.cpp", request.search_field)
        if request.body.get("echo"):
            raise cannot("llama.cpp", "echo")
        request = gbnf.fit(request, repairs)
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
        elif "no slot available" in said.message.lower():
            blame_load(error)
        elif said.status == 400 and _NO_SUCH_MODEL.fullmatch(said.message):
            error.status, error.code = 502, "backend_not_found"
        elif said.status == 400 and said.message == "model is not loaded":
            error.status, error.code = 503, "backend_error"

    async def send(self, message: BackendRequest, headers: dict[str, str]) -> BackendResponse:
        if message.body.get("tools") and message.body["model"] in self._unloaded:
            await self._check_tools(message.body["model"], headers)
        return await super().send(message, headers)

    async def _check_tools(self, model: str, headers: dict[str, str]) -> None:
        """Waits for a router to load the model, whose template might drop the tools in silence."""
        chat = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "tools": [_PROBE_TOOL]}
        with await self.client.post(f"{self.root}/apply-template", chat, headers) as response:
            prompt = text_at(as_object(await response.read_up_to(self.limits.reply_bytes)), "prompt")
        if prompt and _PROBE_TOOL["function"]["name"] not in prompt:
            message = "The model's chat template has no place for `tools`."
            raise GatewayError(400, message, code="unsupported_parameter", param="tools", cure=Need.TOOLS_IN_PROMPT)

    async def _is_unloaded(self, model: str) -> bool:
        """Only a router's list has a status."""
        statuses = {entry["id"]: text_at(entry, "status", "value") for entry in await self.listing() or ()}
        return statuses.get(model, "") not in ("", "loaded")

    async def describe(self, model: str) -> ServerReport | None:
        # In router mode the server would load the model just to answer.
        props = await self.client.probe(f"{self.root}/props", model=model, autoload="false")
        if not props and await self._is_unloaded(model):
            self._unloaded |= {model}
            return None
        if props is None:
            return None
        self._unloaded -= {model}
        name = text_at(props, "model_path")
        if not name and (listed := await super().describe(model)):
            name = listed.model
        abilities = [dig(props, "chat_template_caps", name) for name in ("supports_tools", "supports_tool_calls")]
        known = None not in abilities and not props.get("chat_template_tool_use")
        takes_tools = all(abilities) if known else None
        return ServerReport(name, text_at(props, "chat_template"), takes_tools)

    async def render(self, chat: Json) -> str | None:
        return await self._prompt_from("/apply-template", chat)

    async def count(self, chat: Json) -> int | None:
        prompt = await self.render(chat)
        if not prompt:
            return None
        text = {"model": chat["model"], "content": prompt, "add_special": True}
        return len(list_at(await self.client.probe(f"{self.root}/tokenize", text), "tokens")) or None

    def with_early_usage(self, request: ChatRequest) -> ChatRequest:
        return request.changed(timings_per_token=True)
