"""A backend's section of the config. Each type of backend adds its own keys."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError
from yarl import URL

from adapters.network import proxy_for

SECRET_LENGTH = 12
"""Headers and queries hold plain settings too. A value this long is taken for a secret."""
_MASK = "**********"


Count = Annotated[int, Field(ge=1, le=10**15)]


class Section(BaseModel):
    """Any part of the config."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """A key with no value counts as left out."""
        if not isinstance(data, dict):
            return data
        known = list(cls.model_fields)
        if unknown := [key for key in data if key not in known]:
            raise PydanticCustomError("unknown_key", "has unknown keys", {"unknown": unknown, "known": known})
        return {key: value for key, value in data.items() if value is not None}


def _header_value(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()  # A secret read from a file ends in a line break.
    if not re.fullmatch(r"[ -~]*", value):
        raise ValueError("may hold only printable ASCII, since it is sent in a header.")
    return SecretStr(value)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a valid header name.")
    return name


def _with_scheme(url: str) -> str:
    """A vendor's address with no port means HTTPS: its key must not travel in the clear."""
    if "://" in url:
        return url
    is_public = re.match(r"[^/:]+\.(com|ai|xyz|aws)(/|$)", url)
    return f"https://{url}" if is_public else f"http://{url}"


def _region(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+", name):
        raise ValueError("must be a region's name, in lower-case letters, digits and hyphens.")
    return name


def _place(path: str, info: ValidationInfo) -> str:
    """A relative path starts at the config's folder."""
    return str(Path(info.context or "", os.path.expanduser(path)))  # noqa: PTH111 - this one never raises.


def _file(path: str) -> str:
    if not os.path.isfile(path):  # noqa: PTH113 - nor does this.
        raise ValueError(f"names {path}, which is not a file.")
    return path


Place = Annotated[str, Field(min_length=1), AfterValidator(_place)]
File = Annotated[Place, AfterValidator(_file)]
Region = Annotated[str, AfterValidator(_region)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class Settings(Section):
    """The section of a backend of any type."""

    type: str = "auto"


class RemoteSettings(Settings):
    """The section of a backend that weir reaches over HTTP."""

    url: str
    api_key: HeaderValue = SecretStr("")
    headers: dict[Annotated[str, AfterValidator(_header_name)], HeaderValue] = {}
    ca_file: File | None = None

    @property
    def authorized(self) -> bool:
        """Whether the config itself holds a credential."""
        return bool(self.api_key.get_secret_value()) or "authorization" in map(str.lower, self.headers)

    @field_validator("url")
    @classmethod
    def _absolute(cls, text: str) -> str:
        text = text.strip()
        try:
            url = URL(_with_scheme(text))
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or re.search(r"\s", text):
            raise ValueError("must be an http or https URL, such as http://localhost:8000.")
        proxy_for(url)
        return str(url)

    @field_validator("ca_file")
    @classmethod
    def _certificates(cls, path: str) -> str:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError:
            raise ValueError(f"names {path}, which holds no certificate in PEM form that can be read.") from None
        return path

    @field_serializer("url")
    def _masked(self, text: str) -> str:
        url = URL(text)
        url = url.with_user(_MASK).with_password(None) if url.user or url.password else url
        return str(url.with_query({name: value if "version" in name else _MASK for name, value in url.query.items()}))

    @classmethod
    def _with_vendor(cls, section: Any, url: str, variable: str, needs_key: bool = True) -> Any:
        """The section with a vendor's URL, and its key from the environment. That key goes to no other host."""
        if not isinstance(section, dict):
            return section
        given = {key: value for key, value in section.items() if value is not None}
        if not re.match(rf"{re.escape(str(URL(url).origin()))}(/|$)", _with_scheme(str(given.get("url", url)))):
            return given
        key = given.get("api_key") or os.environ.get(variable, "")
        # A misspelt `api_key` is better reported as that.
        if needs_key and not key and given.keys() <= cls.model_fields.keys() - {"url", "headers"}:
            raise ValueError(f"needs `api_key`, or the environment variable {variable}.")
        return {"url": url} | given | {"api_key": key}
