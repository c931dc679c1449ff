"""Backend type `ollama`."""

import re
from functools import cached_property, partial
from typing import Any, ClassVar

import aiohttp
from pydantic import Field

from adapters import gbnf
from adapters.base import Adapter, BackendRequest, Decoder
from adapters.client import TransportLimits, base_path
from adapters.failures import BackendError
from adapters.lookup import count_at, list_at, text_at
from adapters.ollama.reply import LineDecoder
from adapters.ollama.request import encode
from adapters.ollama.schemas import SINGLE_TYPES, fit_tools
from adapters.refusals import Refusal, blame_load
from adapters.settings import Count, RemoteSettings
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.needs import Need, Without
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.kinds import Generation, Request


class OllamaSettings(RemoteSettings):
    """The last three are defaults for each request."""

    url: str = "http://127.0.0.1:11434"
    num_ctx: Count | None = None
    keep_alive: int | str | None = Field(None, union_mode="left_to_right")
    shift: bool | None = None
    """Whether a reply may go on past a full context, by forgetting its start. Each change reloads the model."""


class Ollama(Adapter):
    """An Ollama server."""

    settings = OllamaSettings
    own_api = "ollama"
    needs = frozenset({Need.FORCE_BY_SCHEMA, Need.OMITS_STOP, Need.FORMAT_BLOCKS_CALLS})
    refusals = (
        gbnf.LAST_RESORT,
        Refusal("does not support thinking", Without("reasoning_effort")),
        Refusal(r"cannot unmarshal array into .*\.type of type string", SINGLE_TYPES),
    )
    advice: ClassVar = {
        "tools": "Create the model with a TEMPLATE that renders .Tools and .ToolCalls. Ollama has no tool_choice.",
        "reasoning": "Use a build of the model whose template renders .Thinking.",
    }

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self._defaults = settings.model_dump(include={"num_ctx", "keep_alive", "shift"}, exclude_none=True)

    @cached_property
    def api(self) -> str:
        return re.sub(r"/(v1|api)$", "", base_path(self.client.url)) + "/api"

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        request = fit_tools(gbnf.fit_format(request, repairs), repairs)
        route, body = encode(request.with_defaults(**self._defaults), repairs)
        return BackendRequest(f"{self.api}/{route}", body)

    def locate(self, route: str, model: str) -> str:
        return self.api.removesuffix("/api") + route

    def decoder(self, request: Generation) -> Decoder:
        return LineDecoder(request, self._frames(json_lines=request.stream), partial(self.error, request, 200))

    def embeddings(self, reply: Json) -> Embeddings:
        return Embeddings(list_at(reply, "embeddings"), count_at(reply, "prompt_eval_count") or None)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        if "maximum pending requests exceeded" in said.message:
            blame_load(error)
        elif error.code == "context_length_exceeded":
            error.message += " (Ollama's context is set by `num_ctx` in weir's config.)"
        elif said.message.startswith("option "):
            error.status, error.retryable, error.code, error.param = 400, False, "invalid_value", "options"

    async def listing(self) -> list[Json] | None:
        answer = await self.client.probe(f"{self.api}/tags")
        if answer is None:
            return None
        return [entry | {"id": entry["name"]} for entry in list_at(answer, "models") if text_at(entry, "name")]

    async def describe(self, model: str) -> ServerReport | None:
        shown = await self.client.probe(f"{self.api}/show", {"model": model})
        if shown is None:
            return None
        name = text_at(shown, "model_info", "general.basename") or text_at(shown, "model_info", "general.name")
        abilities = list_at(shown, "capabilities")
        takes_tools = "tools" in abilities if abilities else None
        # A tag such as `qwen3:4b-thinking-2507` says more than the file does, so the file's names only add to it.
        names = filter(None, (model, name, _built_in_family(shown)))
        return ServerReport(" ".join(names), text_at(shown, "template"), takes_tools)


def _built_in_family(shown: Json) -> str:
    """A model that Ollama renders in its own code has no template to learn from, but names that code."""
    if text_at(shown, "template").strip() != "{{ .Prompt }}":
        return ""
    named = dict(re.findall(r"^(PARSER|RENDERER) (\S+)", text_at(shown, "modelfile"), re.MULTILINE))
    family: str = named.get("PARSER") or named.get("RENDERER", "")
    return "gpt-oss" if family == "harmony" else family
