"""Backend type `bedrock`."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import aiohttp
from pydantic import model_validator

from adapters.base import BackendRequest, Decoder
from adapters.bedrock import embeddings
from adapters.bedrock.credentials import AwsCredentials
from adapters.bedrock.framing import EventStream
from adapters.bedrock.models import REFUSALS
from adapters.bedrock.reply import ConverseDecoder
from adapters.bedrock.request import SERVER, encode, unforced_offer
from adapters.client import TransportLimits, base_path, segment
from adapters.failures import BackendError
from adapters.framing import Frames
from adapters.settings import Region, RemoteSettings
from adapters.translation.adapter import Translator
from adapters.translation.batches import BATCH_TOO_LARGE
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.repairs import Repairs
from normalizers.reply.embeddings import Embeddings
from normalizers.request.batches import BatchLimits
from normalizers.request.kinds import ChatRequest, EmbeddingRequest, Generation, Request

_STATUSES = {
    "validationexception": 400,
    "modeltimeoutexception": 408,
    "throttlingexception": 429,
    "servicequotaexceededexception": 429,
    "serviceunavailableexception": 503,
}
_NO_SUCH_MODEL = re.compile(r"model identifier is invalid|on-demand throughput isn.t supported")


class BedrockSettings(RemoteSettings):
    """A `bedrock` backend's section of the config."""

    region: Region | None = None
    profile: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _vendor(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        in_url = re.search(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.", str(section.get("url")))
        usual = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        implied = in_url[1] if in_url else usual
        region = section.get("region") or implied
        if not region and not section.get("url"):
            raise ValueError("needs `region`, or the environment variable AWS_REGION.")
        variable = "" if section.get("profile") else "AWS_BEARER_TOKEN_BEDROCK"
        url = f"https://bedrock-runtime.{region}.amazonaws.com"
        return cls._with_vendor(section | {"region": region or None}, url, variable, needs_key=False)

    @model_validator(mode="after")
    def _can_sign(self) -> Self:
        if not self.authorized:
            if not self.region:
                raise ValueError("needs `api_key`, or a `region` to sign requests for.")
            AwsCredentials.check_installed()
        return self


class Bedrock(Translator):
    """Amazon Bedrock, through its Converse API."""

    settings = BedrockSettings
    server = SERVER
    statuses = _STATUSES
    refusals = (*REFUSALS, BATCH_TOO_LARGE)

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self.client.credentials = None if settings.authorized else AwsCredentials(settings.region, settings.profile)
        self.issuer = self.client.issuer("bedrock", "amazonaws.com")
        self.api = re.sub(r"(/v1|/model/.+/(converse|converse-stream|invoke))$", "", base_path(self.client.url))

    def _chat(self, request: ChatRequest, repairs: Repairs) -> BackendRequest:
        action = "converse-stream" if request.stream else "converse"
        return BackendRequest(f"{self.api}/model/{segment(request.model)}/{action}", encode(request, repairs))

    def _embed(self, request: EmbeddingRequest, repairs: Repairs) -> BackendRequest:
        return BackendRequest(f"{self.api}/model/{segment(request.model)}/invoke", embeddings.encode(request, repairs))

    def _batch_limits(self, model: str) -> BatchLimits:
        return embeddings.batch_limits(model)

    def decoder(self, request: Generation) -> Decoder:
        frames = Frames(self.limits.event_bytes, self.limits.reply_bytes, events=EventStream)
        return ConverseDecoder(request, frames, partial(self.error, request, 200), unforced_offer(request))

    def embeddings(self, reply: Json) -> Embeddings:
        return embeddings.decode(reply)

    def error(self, request: Request, status: int, body: Any, headers: Mapping[str, str] | None = None) -> GatewayError:
        """A spent quota comes as a 400, and only the header tells."""
        kind = (headers or {}).get("x-amzn-errortype", "").partition(":")[0].lower()
        if _STATUSES.get(kind) == 429:
            status = 429
        return super().error(request, status, body, headers)

    def _reconsider(self, error: GatewayError, said: BackendError, request: Request) -> None:
        if _NO_SUCH_MODEL.search(said.message):
            error.status, error.code = 502, "backend_not_found"

    async def listing(self) -> list[Json] | None:
        """The list belongs to another service, with permissions of its own."""
        return []
