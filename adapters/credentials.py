"""Short-lived credentials from a cloud's own library.

The libraries are slow to import and they block, so all that touches one runs in a thread, and only when a request
needs it. Requests that arrive meanwhile wait for the same renewal.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from importlib.util import find_spec
from typing import ClassVar

from yarl import URL

from normalizers.errors import GatewayError

_MARGIN = 120


@dataclass(frozen=True, repr=False)
class Grant:
    """Secrets that hold for a while."""

    secrets: tuple[str, ...]
    expires: float
    """In seconds since the epoch."""


class Credentials(ABC):
    """One backend's source of grants."""

    cloud: ClassVar[str]
    module: ClassVar[str]
    extra: ClassVar[str]

    def __init__(self) -> None:
        self.secrets: deque[str] = deque(maxlen=12)
        """The earlier ones too: a reply may echo one after its renewal."""
        self._grant: Grant | None = None
        self._renewal: asyncio.Task[Grant | GatewayError] | None = None

    @classmethod
    def check_installed(cls) -> None:
        try:
            installed = find_spec(cls.module) is not None
        except ModuleNotFoundError:
            installed = False
        if not installed:
            raise ValueError(
                f"needs `api_key`, or, to use {cls.cloud} credentials, `pip install 'weir-gateway[{cls.extra}]'`."
            )

    async def headers(self, method: str, url: URL, data: bytes | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {(await self._current()).secrets[0]}"}

    @abstractmethod
    def _fetch(self) -> Grant:
        """May block. Raises what `_failure` makes."""

    def _failure(self, error: Exception) -> GatewayError:
        """A library's own words may hold paths, addresses and a helper program's output."""
        cause = f"has no usable {self.cloud} credentials ({type(error).__name__})"
        return GatewayError(502, f"The backend {cause}.", code="backend_unauthorized", cause=cause)

    async def _current(self) -> Grant:
        if self._grant and time.time() < self._grant.expires - _MARGIN:
            return self._grant
        self._renewal = self._renewal or asyncio.create_task(self._renew())
        outcome = await asyncio.shield(self._renewal)
        if isinstance(outcome, Grant):
            return outcome
        if self._grant and time.time() < self._grant.expires:
            return self._grant
        raise outcome

    async def _renew(self) -> Grant | GatewayError:
        """A failure is returned, since every request that waited may have gone."""
        try:
            grant = self._grant = await asyncio.to_thread(self._fetch)
        except GatewayError as error:
            return error
        except Exception as error:  # noqa: BLE001 - a file of the wrong shape makes the libraries raise anything.
            return self._failure(error)
        finally:
            self._renewal = None
        self.secrets.extend(secret for secret in grant.secrets if secret and secret not in self.secrets)
        return grant
