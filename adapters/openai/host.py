"""Backend type `openai`, and one type for each preset."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import aiohttp
from pydantic import model_validator
from yarl import URL

from adapters.base import BackendRequest, Decoder
from adapters.client import TransportLimits, base_path
from adapters.failures import BackendError
from adapters.openai import responses_request, strict, unforced
from adapters.openai.adapter import OpenAI
from adapters.openai.models import LESSONS, Gpt, gpt_named
from adapters.openai.presets import OPENAI, PRESETS, Preset
from adapters.openai.refusals import REFUSALS, refuses_tools_in_chat
from adapters.openai.responses import EitherDecoder, ResponseDecoder
from adapters.openai.results import media_after_results
from adapters.openai.sealing import SealingDecoder, fit_message
from adapters.parameters import DROPPED
from adapters.settings import RemoteSettings, Settings
from adapters.translation.habits import corrected
from adapters.translation.seals import without_refused_seals, without_seals
from normalizers.errors import GatewayError
from normalizers.profiles.choice import ServerReport
from normalizers.repairs import Repair, Repairs
from normalizers.request import effort
from normalizers.request.batches import BatchLimits
from normalizers.request.effort import nearest
from normalizers.request.history import short_ids, without_hint
from normalizers.request.kinds import ChatRequest, Generation, RelayedRequest, Request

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
    """The section of a backend that may speak the Responses API."""

    relay: bool | None = None
    """Whether it speaks the Responses API. Left out, only OpenAI's own host is taken to."""


class HostSettings(RelaySettings):
    """The section of an `openai` backend, or of a preset's."""

    @model_validator(mode="before")
    @classmethod
    def _vendor(cls, section: Any) -> Any:
        if not isinstance(section, dict) or section.get("type") not in PRESETS:
            return section
        preset = PRESETS[section["type"]]
        return cls._with_vendor(section, preset.url, preset.key_variable, preset.is_public)


class Host(OpenAI):
    """A host that speaks OpenAI's protocol. Without a preset, it passes through all that the host has not refused."""

    settings: ClassVar[type[Settings]] = HostSettings
    refusals = REFUSALS

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self.preset_name = _preset_name(settings.type, settings.url)
        self.preset = self._find_preset()
        relays = self.preset_name == "openai" if settings.relay is None else settings.relay
        self.own_api = "responses" if relays else ""
        self._is_openai = self.preset is OPENAI or (relays and not self.preset)
        """So a model's name tells which API it needs. Other hosts see to that themselves."""
        if self.preset:
            self.needs = self.preset.needs
        if self._is_openai:
            self.issuer = self.client.issuer("openai", "api.openai.com")
        elif self.preset_name and self.preset and self.preset.sealed:
            self.issuer = self.client.issuer(self.preset_name, URL(self.preset.url).host or "")

    def _find_preset(self) -> Preset | None:
        return PRESETS.get(self.preset_name or "")

    @property
    def is_vendor(self) -> bool:
        return self.preset is not None and self.preset.is_public

    @cached_property
    def api(self) -> str:
        usual = "/v1"
        if self.preset and URL(self.preset.url).host == self.client.url.host:
            usual = URL(self.preset.url).path
        return base_path(self.client.url) or usual

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        if isinstance(request, RelayedRequest):
            return BackendRequest(f"{self.api}/{request.route}", request.original, request.headers)
        if not isinstance(request, ChatRequest):
            return super().encode(request, repairs)
        gpt = self._gpt(request)
        request = without_refused_seals(request, repairs)
        request = strict.fit_schemas(request, repairs)
        request = unforced.ask_instead(request, repairs)
        request = _with_known_effort(request, gpt, repairs)
        if _needs_responses(request, gpt):
            request = self._with_short_ids(request, repairs)
            body = responses_request.encode(request, bool(self.issuer), repairs)
            return BackendRequest(f"{self.api}/responses", body)
        if not gpt.reads_media_in_results:
            messages = media_after_results(request.messages)
            if messages != request.messages and repairs.fire(Repair.HISTORY_CONTENT):
                request = request.changed(messages=messages)
        return super().encode(request, repairs)

    def _gpt(self, request: Request) -> Gpt:
        gpt = gpt_named(request.model)
        if self._is_openai:
            gpt = replace(gpt, reads_media_in_results=False)
        elif self.preset:
            gpt = Gpt()
        else:  # A file in a result is lost in silence, so no refusal would tell.
            gpt = Gpt(reads_media_in_results=gpt.reads_media_in_results)
        if refuses_tools_in_chat(request):
            gpt = replace(gpt, tools_in_chats="never")
        return corrected(gpt, LESSONS, request.needs)

    def _fit(self, request: Request, repairs: Repairs) -> Request:
        if not isinstance(request, ChatRequest):
            return request
        if not self.preset:
            return without_seals(request) if self.issuer else request
        request = request.changed(messages=[fit_message(message, self.preset, repairs) for message in request.messages])
        request = self._with_short_ids(request, repairs)
        parameters = self.preset.parameters(request.model)
        if parameters.rule("cache_control") is DROPPED:
            request = _without_cache_hints(request, repairs)
        return ChatRequest(parameters.fit(request.body, repairs), request.needs)

    def _with_short_ids(self, request: ChatRequest, repairs: Repairs) -> ChatRequest:
        limit = self.preset and self.preset.longest_call_id
        too_long = limit and any(len(call["id"]) > limit for call in request.past_calls())
        if too_long and repairs.fire(Repair.HISTORY_CALL_IDS):
            return request.changed(messages=short_ids(request.messages))
        return request

    def decoder(self, request: Generation) -> Decoder:
        frames, explain = self._frames(), partial(self.error, request, 200)
        if isinstance(request, RelayedRequest):
            return ResponseDecoder(frames, explain)
        if self.preset and self.preset.sealed and not _needs_responses(request, self._gpt(request)):
            return SealingDecoder(self.preset, request, frames, explain)
        return EitherDecoder(request, bool(self.issuer), frames, explain)

    def _batch_limits(self, model: str) -> BatchLimits:
        """OpenAI's. A host that takes less says so."""
        return BatchLimits(inputs=2048, tokens=300_000)

    def error(self, request: Request, status: int, body: Any, headers: Mapping[str, str] | None = None) -> GatewayError:
        error = super().error(request, status, body, headers)
        if isinstance(request, RelayedRequest) or not _needs_responses(request, self._gpt(request)):
            return error
        error.param = responses_request.CHAT_NAMES.get(error.param or "", error.param)
        if error.code == "backend_not_found":
            error.message += " weir asked the Responses API, since the model refuses this chat on Chat Completions."
        return error

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        """Hosts blame the request for faults of their own."""
        if said.status == _NO_CAPACITY:
            error.status, error.code, error.retryable = 503, "backend_error", True
        if said.status != 400 or error.cure:
            return
        if _NO_SUCH_MODEL.search(said.message):
            error.status, error.code, error.param = 502, "backend_not_found", None
        elif said.code in _BAD_OUTPUT:
            error.status, error.code, error.retryable = 502, "backend_error", True

    async def describe(self, model: str) -> ServerReport | None:
        """A vendor's catalogue says nothing that the model's name does not."""
        if self.is_vendor:
            return ServerReport()
        return await super().describe(model)


def _needs_responses(request: Request, gpt: Gpt) -> bool:
    """Whether Chat Completions would refuse what the Responses API takes."""
    if not isinstance(request, ChatRequest):
        return False
    level = request.body.get("reasoning_effort")
    if not gpt.takes_chats or (level == "max" and "max" in gpt.efforts):
        return True
    if gpt.tools_in_chats == "always" or not request.functions:
        return False
    reasons = level != "none" if level else gpt.reasons_unasked
    return reasons or gpt.tools_in_chats == "never"


def _with_known_effort(request: ChatRequest, gpt: Gpt, repairs: Repairs) -> ChatRequest:
    level = request.body.get("reasoning_effort")
    if not gpt.efforts or level not in effort.LEVELS:
        return request
    return request.changed(reasoning_effort=nearest(level, gpt.efforts, repairs))


def _without_cache_hints(request: ChatRequest, repairs: Repairs) -> ChatRequest:
    lists = [name for name in ("messages", "tools") if request.body.get(name)]
    plain = request.changed(**{name: list(map(without_hint, request.body[name])) for name in lists})
    if plain != request and repairs.fire(Repair.FIELD_DROPPED):
        return plain
    return request
