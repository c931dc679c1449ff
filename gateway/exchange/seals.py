"""Brings a vendor's opaque state, such as a thinking signature, back to that vendor and to no other.

A reply's seals go to the client in one field of the message. Most clients drop it, so those of a turn with tool calls
are also stored, under the id of its first call.
"""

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
    with suppress(ValueError, TypeError):
        return [block for name, block in loads(base64.b64decode(packed)) if name == issuer and isinstance(block, dict)]
    return []


class Seals:
    def __init__(self, store: Store, caller: str) -> None:
        self._store, self._caller = store, caller

    def _key(self, call_id: str) -> str:
        return f"seals:{hashlib.sha256(dumps([self._caller, call_id])).hexdigest()}"

    async def keep(self, events: list[Event], issuer: str, first_calls: dict[int, str]) -> list[Event]:
        """Takes the seals out of a reply's last events, and puts each choice's field before its finish."""
        kept: list[Event] = []
        seals = [event for event in events if isinstance(event, Seal)]
        for event in events:
            if isinstance(event, Finish) and (own := [(issuer, s.block) for s in seals if s.choice == event.choice]):
                packed = base64.b64encode(dumps(own))
                kept.append(Extra(event.choice, "message", {SEALS: packed.decode()}))
                if event.choice in first_calls:
                    await self._store.put(self._key(first_calls[event.choice]), packed, _TTL)
            if not isinstance(event, Seal):
                kept.append(event)
        return kept

    async def restore(self, request: ChatRequest, issuer: str | None, repairs: Repairs) -> ChatRequest:
        """The request with each message's field replaced by `issuer`'s blocks, or, if it has none, removed."""
        if not issuer and not any(SEALS in message for message in request.messages):
            return request
        messages = [message.copy() for message in request.messages]
        lacking = [message for message in messages if issuer and SEALS not in message and calls_of(message)]
        stored = (
            await self._store.get([self._key(calls_of(message)[0]["id"]) for message in lacking]) if lacking else []
        )
        for message, packed in zip(lacking, stored, strict=True):
            if issuer and _issued_by(issuer, packed) and repairs.fire(Repair.HISTORY_SEALS):
                message[SEALS] = packed
        for message in messages:
            packed = message.pop(SEALS, None)
            if issuer and (blocks := _issued_by(issuer, packed)):
                message[SEALS] = blocks
        return request.changed(messages=messages)
