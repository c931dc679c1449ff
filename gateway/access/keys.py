"""Who is calling. Keys are random and long, so a plain hash is enough to keep them out of the config."""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from gateway.config.schema import Config, Key
from gateway.config.values import hashed
from normalizers.errors import GatewayError


class Caller(NamedTuple):
    """Whoever sent a request: a key and its name, or nobody in particular."""

    name: str = ""
    key: Key | None = None

    @property
    def pays(self) -> bool:
        """Whether its tokens count against anything."""
        return bool(self.key and (self.key.tokens_per_minute or self.key.budget))

    def may_use(self, model: str) -> bool:
        return self.key is None or self.key.may_use(model)


ANYONE = Caller()


def new_key() -> str:
    return f"weir-{secrets.token_urlsafe(32)}"


def given_key(headers: Mapping[str, str]) -> str:
    """Clients of two protocols may fill both headers, and one of them with nothing."""
    scheme, _, bearer = headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() == "bearer" and bearer.strip():
        return bearer.strip()
    return headers.get("x-api-key") or headers.get("api-key", "")


class Keys:
    """The keys of one config."""

    def __init__(self, config: Config) -> None:
        self._required = config.asks_for_keys
        # The look-up's timing could tell only of a hash, never of a key.
        self._by_hash = {key.hash: (name, key) for name, key in config.keys.items()}
        self.has_admin = any(key.admin for key in config.keys.values())

    def identify(self, headers: Mapping[str, str]) -> Caller:
        return self.require(headers) if self._required else ANYONE

    def require(self, headers: Mapping[str, str]) -> Caller:
        given = given_key(headers)
        if not given:
            raise _unauthorized("This gateway needs a key. Send `Authorization: Bearer KEY`.")
        known = self._by_hash.get(hashed(given))
        if known is None:
            raise _unauthorized("This gateway does not know that key.")
        name, key = known
        if key.expires and key.expires <= datetime.now(UTC):
            raise _unauthorized(f"This key expired on {key.expires:%Y-%m-%d at %H:%M %Z}.")
        return Caller(name, key)

    def require_admin(self, headers: Mapping[str, str]) -> Caller:
        if not given_key(headers):
            raise _unauthorized("This needs an admin key. Send `Authorization: Bearer KEY`.")
        caller = self.require(headers)
        if not (caller.key and caller.key.admin):
            raise GatewayError(403, "This needs a key with `admin: true`.", code="not_admin")
        return caller


def _unauthorized(message: str) -> GatewayError:
    return GatewayError(401, message, code="invalid_api_key")
