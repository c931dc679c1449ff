"""Brings a vendor's opaque state, such as a thinking signature, back to that vendor and to no other.

A reply's seals go to the client in one field of the message. Most clients drop it, so those of a turn with tool calls
are also stored, under the id of its first call.
"""

import asyncio
import base64
import hashlib
from contextlib import suppress
from typing import Any

from gateway.store.base import Store
from normalizers.codec import Json, dumps, loads
from normalizers.events import Event, Extra, Finish, Seal
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import calls_of
from normalizers.request.kinds import SEALS, ChatRequest

_TTL = 24 * 3600


def _issued_by(issuer: str, packed: Any) -> list[Json]:
    """The field comes from a client, so it may hold anything."""
    with suppress(ValueError, TypeError, AttributeError):
        pairs = [pair for each in packed.split(".") for pair in loads(base64.b64decode(each))]
        return [block for name, block in pairs if name == issuer and isinstance(block, dict)]
    return []


def _has_seals(request: ChatRequest) -> bool:
    for message in request.messages:  # noqa: SIM110 - every chat comes here, and a generator costs several times more.
        if SEALS in message:
            return True
    return False


def _field(issuer: str, seals: list[Seal]) -> Extra:
    packed = base64.b64encode(dumps([(issuer, seal.block) for seal in seals])).decode()
    return Extra(seals[0].choice, "message", {SEALS: packed})


def in_place(events: list[Event], issuer: str, seen: list[Seal]) -> list[Event]:
    """For a front that hands each seal out with the block that it follows."""
    seen += [event for event in events if isinstance(event, Seal)]
    return [_field(issuer, [event]) if isinstance(event, Seal) else event for event in events]


class SealStore:
    """One attempt's way to the seals that are stored for its caller."""

    def __init__(self, store: Store, caller: str) -> None:
        self._store, self._caller = store, caller
        self._restored: list[str] = []  # The keys of those that it has put back into the request.

    def _key(self, call_id: str) -> str:
        return f"seals:{hashlib.sha256(dumps([self._caller, call_id])).hexdigest()}"

    async def keep(self, events: list[Event], issuer: str, first_calls: dict[int, str]) -> list[Event]:
        """Takes the seals out of a reply's last events, and puts each choice's field before its finish."""
        kept: list[Event] = []
        seals = [event for event in events if isinstance(event, Seal)]
        for event in events:
            if isinstance(event, Seal):
                continue
            if isinstance(event, Finish):
                own = [seal for seal in seals if seal.choice == event.choice]
                kept += [_field(issuer, own)] if own else []
                await self.store(own, issuer, first_calls)
            kept.append(event)
        return kept

    async def store(self, seals: list[Seal], issuer: str, first_calls: dict[int, str]) -> None:
        """Of one choice."""
        call_id = first_calls.get(seals[0].choice) if seals else None
        if call_id:
            packed = _field(issuer, seals).fields[SEALS]
            await self._store.put(self._key(call_id), packed.encode(), _TTL, self._caller)

    async def forget_restored(self) -> None:
        """Their vendor has refused them, and would on each later turn."""
        await asyncio.gather(*map(self._store.drop, self._restored))

    async def restore(
        self, request: ChatRequest, issuer: str | None, repairs: Repairs, partial: bool = False
    ) -> ChatRequest:
        """The request with each message's field replaced by `issuer`'s blocks, or, if it has none, removed.

        `partial` means that the client may have been given only some of a turn's seals.
        """
        if not issuer and not _has_seals(request):
            return request
        messages = [message.copy() for message in request.messages]
        if issuer:
            lacking = [message for message in messages if calls_of(message) and (partial or SEALS not in message)]
            await self._fill_in(lacking, issuer, repairs)
        for message in messages:
            packed = message.pop(SEALS, None)
            if issuer and (blocks := _issued_by(issuer, packed)):
                message[SEALS] = blocks
        return request.changed(messages=messages)

    async def _fill_in(self, messages: list[Json], issuer: str, repairs: Repairs) -> None:
        if not messages:
            return
        keys = [self._key(calls_of(message)[0]["id"]) for message in messages]
        for message, key, data in zip(messages, keys, await self._store.get(keys), strict=True):
            stored = data.decode() if data else ""
            lost = len(_issued_by(issuer, stored)) > len(_issued_by(issuer, message.get(SEALS)))
            if lost and repairs.fire(Repair.HISTORY_SEALS):
                message[SEALS] = stored
                self._restored.append(key)
