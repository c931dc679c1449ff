"""Backend type `azure`. A target's `model` is the name of a deployment."""

import re
from typing import Any, Self
from urllib.parse import quote

import aiohttp
from pydantic import field_validator, model_validator

from adapters.base import BackendRequest
from adapters.client import TransportLimits, base_path, segment
from adapters.credentials import Credentials, Grant
from adapters.openai.host import Host, RelaySettings
from adapters.openai.presets import OPENAI
from normalizers.repairs import Repairs
from normalizers.request.kinds import RelayedRequest, Request

_PASTED = re.compile(r"(?:/openai)?(?:/v1|/deployments/([^/]+))?$")
_DEFAULT_VERSION = "2024-10-21"


class EntraCredentials(Credentials):
    cloud, module, extra = "Microsoft Entra", "azure.identity", "azure"
    _source: Any = None

    def _fetch(self) -> Grant:
        from azure.core.exceptions import AzureError
        from azure.identity import DefaultAzureCredential

        try:
            self._source = self._source or DefaultAzureCredential()
            token = self._source.get_token("https://cognitiveservices.azure.com/.default")
        except (AzureError, OSError, ValueError) as error:
            raise self._failure(error) from None
        return Grant((token.token,), token.expires_on)


class AzureSettings(RelaySettings):
    api_version: str | None = None

    @field_validator("api_version", mode="before")
    @classmethod
    def _as_text(cls, version: Any) -> str:
        """YAML reads most versions as dates."""
        return str(version)

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if not self.authorized:
            EntraCredentials.check_installed()
        return self


class Azure(Host):
    """Uses the routes under `/openai/v1`, unless a version or a deployment in the config calls for the older ones."""

    settings = AzureSettings
    key_header = "api-key"

    def __init__(self, settings: Any, session: aiohttp.ClientSession, limits: TransportLimits, model: str) -> None:
        super().__init__(settings, session, limits, model)
        self.preset, self.needs = OPENAI, OPENAI.needs
        self.client.credentials = None if settings.authorized else EntraCredentials()
        root, self._deployment, *_ = _PASTED.split(base_path(self.client.url), maxsplit=1)
        self.api = f"{root}/openai/v1"
        version = settings.api_version or self.client.url.query.get("api-version", "")
        self._version = version if version[:1].isdigit() else _DEFAULT_VERSION if self._deployment else ""

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        message = super().encode(request, repairs)
        if self._version and not isinstance(request, RelayedRequest):
            base = f"{self.api.removesuffix('/v1')}/deployments/{self._deployment or segment(request.model)}"
            message.path = f"{base}{message.path.removeprefix(self.api)}?api-version={quote(self._version, safe='')}"
        return message

    async def models(self) -> list[str] | None:
        """Azure lists the models that could be deployed, not the deployments."""
        return []
