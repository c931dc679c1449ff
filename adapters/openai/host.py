"""Backend type `openai`, and one type for each preset."""

import re
from functools import cached_property, partial
from typing import Any, ClassVar

import aiohttp
from pydantic import model_validator
from yarl import URL

from adapters.base import BackendRequest, Decoder
from adapters.client import TransportLimits, base_path
from adapters.failures import BackendError
from adapters.openai.adapter import OpenAI
from adapters.openai.presets import PRESETS, Preset
from adapters.openai.responses import ResponseDecoder
from adapters.openai.sealing import SealingDecoder, fit_message
from adapters.parameters import DROPPED
from adapters.settings import RemoteSettings, Settings
from normalizers.errors import GatewayError
from normalizers.needs import Need, Without
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import short_ids, without_hint
from normalizers.request.kinds import ChatRequest, Generation, RelayedRequest, Request

_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "reasoning_effort")
_NO_SUCH_MODEL = re.compile(
    r"^Invalid model(:| ID)|^Model Not Exist|is not a valid model ID|supported API model names are", re.IGNORECASE
)
_BAD_OUTPUT = ("json_validate_failed", "output_parse_failed")
_NO_CAPACITY = 498  # Groq's own status.
_BY_HOST = {URL(preset.url).host: name for name, preset in PRESETS.items() if preset.is_public}


def _preset_name(kind: str, url: str) -> str | None:
    """`openai` is any compatible host, so there the URL decides."""
    return kind if kind in PRESETS and kind != "openai" else _BY_HOST.get(URL(url).host)


class RelaySettings(RemoteSettings):
    relay: bool | None = None
    """Whether it speaks the Responses API. Left out, only OpenAI's own host is taken to."""


class HostSettings(RelaySettings):
    @model_validator(mode="before")
    @classmethod
    def _vendor(cls, section: Any) -> Any:
        preset = PRESETS.get(section.get("type", "")) if isinstance(section, dict) else None
        return cls._with_vendor(section, preset.url, preset.key_variable, preset.is_public) if preset else section


class Host(OpenAI):
    """Without a preset, it passes everything through."""

    settings: ClassVar[type[Settings]] = HostSettings

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self.preset_name = _preset_name(settings.type, settings.url)
        self.preset: Preset | None = PRESETS.get(self.preset_name or "")
        relays = self.preset_name == "openai" if settings.relay is None else settings.relay
        self.own_api = "responses" if relays else ""
        if self.preset_name and self.preset:
            self.needs = self.preset.needs
            if self.preset.sealed:
                self.issuer = self.client.issuer(self.preset_name, URL(self.preset.url).host or "")

    @cached_property
    def api(self) -> str:
        home = URL(self.preset.url) if self.preset else None
        usual = home.path if home and home.host == self.client.url.host else "/v1"
        return base_path(self.client.url) or usual

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        if isinstance(request, RelayedRequest):
            return BackendRequest(f"{self.api}/{request.route}", request.original, request.headers)
        return super().encode(request, repairs)

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        if not (self.preset and isinstance(request, ChatRequest)):
            return request
        messages = [fit_message(message, self.preset, repairs) for message in request.messages]
        limit = self.preset.longest_call_id
        if (
            limit
            and any(len(call["id"]) > limit for call in request.past_calls())
            and repairs.fire(Repair.HISTORY_CALL_IDS)
        ):
            messages = short_ids(messages)
        body, parameters = request.body | {"messages": messages}, self.preset.parameters(request.model)
        if parameters.fate("cache_control") is DROPPED:
            plain = body | {
                name: list(map(without_hint, body[name])) for name in ("messages", "tools") if body.get(name)
            }
            body = plain if plain != body and repairs.fire(Repair.FIELD_DROPPED) else body
        return ChatRequest(parameters.fit(body, repairs))

    def decoder(self, request: Generation) -> Decoder:
        if isinstance(request, RelayedRequest):
            return ResponseDecoder(self._frames(), partial(self.error, request, 200))
        if self.preset and self.preset.sealed:
            return SealingDecoder(self.preset, request, self._frames(), partial(self.error, request, 200))
        return super().decoder(request)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        """Hosts blame the request for faults of their own. And only errors tell which parameters a model takes."""
        if said.status == _NO_CAPACITY:
            error.status, error.code, error.retryable = 503, "backend_error", True
        if said.status != 400 or error.cure:
            return
        if _NO_SUCH_MODEL.search(said.message):
            error.status, error.code, error.param = 502, "backend_not_found", None
        elif said.code in _BAD_OUTPUT:
            error.status, error.code, error.retryable = 502, "backend_error", True
        elif said.param in _SAMPLING and re.match(r"Unsupported (parameter|value: 'temperature')", said.message):
            error.cure = Without(said.param)
        elif "Unexpected role 'system' after role" in said.message:
            error.cure = Need.SYSTEM_FIRST

    async def describe(self, model: str) -> ServerReport | None:
        """A vendor's catalogue says nothing that the model's name does not."""
        return ServerReport() if self.preset and self.preset.is_public else await super().describe(model)
