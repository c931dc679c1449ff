"""Backend type `gemini`. With a `project`, it is Vertex AI."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import aiohttp
from pydantic import Field, model_validator

from adapters.base import BackendRequest, Decoder
from adapters.client import TransportLimits, base_path, segment
from adapters.failures import BackendError
from adapters.framing import Frames
from adapters.gemini import embeddings
from adapters.gemini.credentials import GoogleCredentials
from adapters.gemini.framing import GoogleEvents
from adapters.gemini.models import REFUSALS
from adapters.gemini.reply import CandidateDecoder
from adapters.gemini.request import SERVER, encode
from adapters.lookup import list_at, text_at
from adapters.settings import Region, RemoteSettings
from adapters.translation.adapter import Translator
from adapters.translation.batches import BATCH_TOO_LARGE
from normalizers.codec import Json, as_object
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.batches import BatchLimits
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Generation

_PASTED = re.compile(r"(?:/(v1(?:alpha|beta1?)?))?(?:/projects/.*|/models/[^/]*|/openai)?$")


class GeminiSettings(RemoteSettings):
    """A `gemini` backend's section of the config."""

    project: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    location: Region | None = None

    @model_validator(mode="before")
    @classmethod
    def _vendor(cls, section: Any) -> Any:
        if not isinstance(section, dict) or section.get("project") is None:
            return cls._with_vendor(section, "https://generativelanguage.googleapis.com", "GEMINI_API_KEY")
        return section | {"url": section.get("url") or f"https://{_vertex_host(section.get('location'))}"}

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if self.location and not self.project:
            raise ValueError("needs a `project` to go with `location`.")
        if self.project and not self.authorized:
            GoogleCredentials.check_installed()
        return self


def _vertex_host(location: Any) -> str:
    if location in (None, "global"):
        return "aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return f"{location}-aiplatform.googleapis.com"


class Gemini(Translator):
    """The Gemini API, or Vertex AI."""

    settings = GeminiSettings
    server = SERVER
    refusals = (*REFUSALS, BATCH_TOO_LARGE)
    key_header = "x-goog-api-key"

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self._vertex = settings.project is not None
        self.issuer = self.client.issuer("vertex" if self._vertex else "gemini", "googleapis.com")
        root, version, *_ = _PASTED.split(base_path(self.client.url), maxsplit=1)
        usual_version = "v1" if self._vertex else "v1beta"
        self.api = f"{root}/{version or usual_version}"
        if self._vertex:
            self.api += f"/projects/{segment(settings.project)}/locations/{settings.location or 'global'}"
            self.api += "/publishers/google"
            self.client.credentials = None if settings.authorized else GoogleCredentials()

    def _chat(self, request: ChatRequest, repairs: Repairs) -> BackendRequest:
        method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
        return BackendRequest(f"{self.api}/{_resource(request.model)}:{method}", encode(request, repairs))

    def _embed(self, request: EmbeddingRequest, repairs: Repairs) -> BackendRequest:
        model = _resource(request.model)
        method, body = embeddings.encode(request, model, self._vertex, repairs)
        return BackendRequest(f"{self.api}/{model}:{method}", body)

    def _batch_limits(self, model: str) -> BatchLimits:
        return embeddings.batch_limits(model, self._vertex)

    def decoder(self, request: Generation) -> Decoder:
        frames = Frames(self.limits.event_bytes, self.limits.reply_bytes, events=GoogleEvents)
        return CandidateDecoder(request, frames, partial(self.error, request, 200))

    def embeddings(self, reply: Json) -> Embeddings:
        return embeddings.decode(reply)

    def _read_error(self, status: int, body: Any) -> BackendError:
        envelope = as_object(body.strip().strip(b"[]")) if isinstance(body, bytes) else body
        delays = (text_at(detail, "retryDelay") for detail in list_at(envelope, "error", "details"))
        waits = (float(delay[:-1]) for delay in delays if re.fullmatch(r"\d{1,9}(\.\d+)?s", delay, re.ASCII))
        return replace(super()._read_error(status, body), wait=next(waits, None))

    async def listing(self) -> list[Json] | None:
        if self._vertex:
            return []
        answer = await self.client.probe(f"{self.api}/models", pageSize="1000")
        if answer is None:
            return None
        names = (text_at(entry, "name").removeprefix("models/") for entry in list_at(answer, "models"))
        return [{"id": name} for name in names if name]


def _resource(model: str) -> str:
    return f"models/{segment(model.removeprefix('models/'))}"
