"""Who is calling. Keys are random and long, so a plain hash is enough to keep them out of the config."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from gateway.config.schema import Key
from normalizers.errors import GatewayError


@dataclass(frozen=True)
class Caller:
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


def hashed(key: str) -> str:
    return f"sha256:{hashlib.sha256(key.encode(errors='replace')).hexdigest()}"


class Keys:
    def __init__(self, keys: Mapping[str, Key]) -> None:
        # The look-up's timing could tell only of a hash, never of a key.
        self._callers = {key.hash: Caller(name, key) for name, key in keys.items()}

    def identify(self, headers: Mapping[str, str]) -> Caller:
        if not self._callers:
            return ANYONE
        scheme, _, bearer = headers.get("Authorization", "").strip().partition(" ")
        given = bearer.strip() if scheme.lower() == "bearer" else headers.get("x-api-key") or headers.get("api-key")
        if not given:
            raise GatewayError(
                401, "This gateway needs a key. Send `Authorization: Bearer KEY`.", code="invalid_api_key"
            )
        caller = self._callers.get(digest := hashed(given))
        if not (caller and caller.key and hmac.compare_digest(caller.key.hash, digest)):
            raise GatewayError(401, "This gateway does not know that key.", code="invalid_api_key")
        return caller
