"""The responses that one key has made, in the store.

An entry holds only its own turn and names those before it, so a conversation takes linear space. Continuing it keeps
its earlier turns in the store; each can still be named only for its own time.
"""

import asyncio
import hashlib
import time
from collections.abc import Iterable
from typing import NamedTuple

from adapters.lookup import list_at, text_at
from gateway.config.schema import Config
from gateway.memory import Reservation
from gateway.store.base import Store
from normalizers.codec import Json, dumps, loads
from normalizers.errors import GatewayError, invalid, quoted

_COPIES = 3
"""A stored turn is held as bytes, parsed, and in the request that is sent."""
_FORMAT = 1
_REACH = 32
"""How many earlier turns an entry names, and so how many one trip to the store fetches."""


class Owner(NamedTuple):
    """The response that an item is part of, and the backend that made it."""

    response: str
    backend: str


class StoredResponse(NamedTuple):
    """One turn of a conversation. The store has its fields in this order."""

    response: Json
    input: list[Json]
    earlier: list[str]
    """The latest first."""
    backend: str
    """Empty unless it was relayed."""
    expires: float
    """When it can no longer be named."""
    kept_until: float
    """When it leaves the store, where later turns may need it for longer."""

    @property
    def id(self) -> str:
        return text_at(self.response, "id")

    @property
    def held_by_vendor(self) -> bool:
        return bool(self.backend) and self.response.get("store") is not False

    @property
    def output(self) -> list[Json]:
        return [item for item in list_at(self.response, "output") if isinstance(item, dict)]


class ResponseStore:
    """One key's stored responses, as one request sees them."""

    def __init__(self, store: Store, caller: str, config: Config, memory: Reservation) -> None:
        self._memory = memory
        self._store, self._caller, self._ttl = store, caller, config.responses.ttl
        self._longest_reply = min(config.timeouts.total, self._ttl)
        self._room = self._limit = int(config.limits.body_bytes)

    async def get(self, name: str, status: int = 404, param: str | None = None) -> StoredResponse:
        (entry,) = await self._load([name])
        if entry and entry.expires > time.time():
            return entry
        why = f"It was not made with this key, not stored, deleted, or is older than {self._ttl:g} s (`responses.ttl`)"
        code = "previous_response_not_found" if param == "previous_response_id" else "response_not_found"
        raise GatewayError(status, f"The response {quoted(name)} was not found. {why}.", code=code, param=param)

    async def delete(self, entry: StoredResponse) -> None:
        await self._store.drop(self._key("response", entry.id))
        self._require_store()

    async def chain(self, name: str) -> list[StoredResponse]:
        """A conversation, from its first turn to `name`."""
        param = "previous_response_id"
        entries = [await self.get(name, 400, param)]
        while earlier := entries[-1].earlier:
            for wanted, entry in zip(earlier, await self._load(earlier), strict=True):
                if entry is None:
                    message = f"The response {quoted(wanted)}, an earlier turn of `{param}`, is no longer stored."
                    raise invalid(param, message, "previous_response_not_found")
                entries.append(entry)
        self._spend(param, [item for entry in entries for item in (*entry.input, *entry.output)])
        needed = time.time() + self._longest_reply + self._ttl
        await asyncio.gather(*(self._save(entry, 2 * self._ttl) for entry in entries if entry.kept_until < needed))
        return entries[::-1]

    async def owners(self, names: Iterable[str]) -> dict[str, Owner]:
        """Of those items that this key was given."""
        names = list(set(names))
        found = await self._store.get([self._key("item", name) for name in names]) if names else []
        return {name: Owner(*loads(owner)) for name, owner in zip(names, found, strict=True) if owner}

    async def items(self, names: list[str]) -> dict[str, Json]:
        owners = await self.owners(names)
        self._require_store()
        entries = await self._load(list({owner.response for owner in owners.values()}))
        items = {text_at(item, "id"): item for entry in entries if entry for item in entry.output}
        self._spend("input", (items.get(name) for name in names))
        return items

    async def keep(
        self, response: Json, given: list[Json], chain: list[StoredResponse], backend: str, stored: bool
    ) -> None:
        """Of a vendor's response that is not to be stored, only the ids are, to tell whose its items are."""
        latest_first = [turn.id for turn in reversed(chain[-_REACH:])]
        entry = StoredResponse(response, given, latest_first, backend, time.time() + self._ttl, kept_until=0)
        if not entry.id or not (stored or backend) or entry.id in {earlier.id for earlier in chain}:
            return
        keys = [self._key("item", name) for item in entry.output if (name := text_at(item, "id"))]
        writes = [self._store.put(key, dumps([entry.id, backend]), self._ttl, self._caller) for key in keys]
        if stored:
            writes.append(self._save(entry, self._ttl))
        await asyncio.gather(*writes)

    def _spend(self, param: str, items: Iterable[Json | None]) -> None:
        """A short request must not stand for more than a long one may hold."""
        for item in items:
            self._room -= len(dumps(item))
            if self._room < 0:
                message = f"`{param}` stands for more than {self._limit} bytes (`limits.body_bytes` in weir's config)."
                raise invalid(param, message, "context_length_exceeded")

    async def _save(self, entry: StoredResponse, ttl: float) -> None:
        data = dumps([*entry._replace(kept_until=time.time() + ttl)])
        await self._store.put(self._key("response", entry.id), data, ttl, self._caller)

    async def _load(self, names: list[str]) -> list[StoredResponse | None]:
        if not names:
            return []
        keys = [self._key("response", name) for name in names]
        await self._memory.body.add(_COPIES * await self._store.size_of(keys))
        found = await self._store.get(keys)
        if not all(found):
            self._require_store()
        return [StoredResponse(*loads(data)) if data else None for data in found]

    def _require_store(self) -> None:
        """A store that is down finds nothing, and a client that is told so gives its conversation up."""
        if not self._store.up:
            message = "Stored responses cannot be reached just now."
            raise GatewayError(503, message, code="store_unavailable", retry_after=1)

    def _key(self, kind: str, name: str) -> str:
        return f"{kind}:{_FORMAT}:{hashlib.sha256(dumps([self._caller, name])).hexdigest()}"
