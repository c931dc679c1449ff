"""Backend type `azure`. A target's `model` is the name of a deployment."""

import re
from typing import Any, Self
from urllib.parse import quote, unquote

import aiohttp
from pydantic import field_validator, model_validator

from adapters.base import BackendRequest
from adapters.client import TransportLimits, base_path, segment
from adapters.credentials import Credentials, Grant
from adapters.openai.host import Host, RelaySettings
from adapters.openai.presets import OPENAI, Preset
from normalizers.codec import Json
from normalizers.repairs import Repairs
from normalizers.request.kinds import RelayedRequest, Request

_PASTED = re.compile(r"(?:/openai)?(?:/v1|/deployments/([^/]+))?$")
_DEFAULT_VERSION = "2024-10-21"


class EntraCredentials(Credentials):
    """Tokens from Azure's default chain of credentials."""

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
    """An `azure` backend's section of the config."""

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
        self.client.credentials = None if settings.authorized else EntraCredentials()
        root, self._deployment, *_ = _PASTED.split(base_path(self.client.url), maxsplit=1)
        self.api = f"{root}/openai/v1"
        version = settings.api_version or self.client.url.query.get("api-version", "")
        if not version[:1].isdigit():
            version = _DEFAULT_VERSION if self._deployment else ""
        self._version = version

    def _find_preset(self) -> Preset:
        return OPENAI

    def encode(self, request: Request, repairs: Repairs) -> BackendRequest:
        message = super().encode(request, repairs)
        if isinstance(request, RelayedRequest):
            return message
        if message.path != f"{self.api}/responses":
            message.path = self._in_deployment(message.path, request.model)
            return message
        if self._deployment:  # No deployment has this route, so the body names it.
            message.body["model"] = unquote(self._deployment)
        if self._version and "api-version" in self.client.url.query:
            message.path += "?api-version=v1"
        return message

    def locate(self, route: str, model: str) -> str | None:
        path = super().locate(route, model)
        return path and self._in_deployment(path, model)

    def _in_deployment(self, path: str, model: str) -> str:
        """Under a dated version, each deployment has routes of its own."""
        if not self._version:
            return path
        base = f"{self.api.removesuffix('/v1')}/deployments/{self._deployment or segment(model)}"
        return f"{base}{path.removeprefix(self.api)}?api-version={quote(self._version, safe='')}"

    async def listing(self) -> list[Json] | None:
        """Azure lists the models that could be deployed, not the deployments."""
        return []
