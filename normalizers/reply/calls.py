"""Makes one choice's tool calls well formed, whoever parsed them.

A call is announced as soon as its name is sure, and stays open until the reply ends, since calls may interleave.
"""

import re
import secrets
from dataclasses import dataclass, field
from functools import cached_property

from normalizers.codec import Json, as_object, show
from normalizers.dialects.grammar import Call
from normalizers.errors import broken
from normalizers.events import CallDelta, Event
from normalizers.repairs import Repair, Repairs
from normalizers.reply.arguments import Arguments
from normalizers.reply.reading import Reading
from normalizers.request.kinds import ChatRequest

MAX_CALLS = 1024
_RESIDUE = re.compile(r"\s*(?:functions\.)?([^<\s:]+)(?::\d+)?\s*(?:<.*)?", re.DOTALL)


@dataclass(slots=True, eq=False)
class _Call:
    given_index: int | None
    id: str = ""
    name: str = ""
    freeform: bool = False
    lifted: bool = False
    """It was found in the text."""
    arguments: Arguments = field(default_factory=Arguments)
    unsent: list[str] = field(default_factory=list)
    extra: Json | None = None
    index: int | None = None
    """Its place for the client, once it is announced."""
    deferred: bool = False
    """It may be the server's copy of a call that was found in the text."""
    dropped: bool = False


class Calls:
    def __init__(self, choice: int, reading: Reading, repairs: Repairs, out: list[Event]) -> None:
        self.count = 0
        self.first_id = ""
        self._choice, self._reading, self._repairs, self._out = choice, reading, repairs, out
        self._calls: list[_Call] = []
        self._current: _Call | None = None
        self._by_index: dict[int, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._mending = repairs.mode(Repair.CALL_DELTAS) == "on"

    @cached_property
    def _taken_ids(self) -> set[str]:
        request = self._reading.request
        return {call["id"] for call in request.past_calls()} if isinstance(request, ChatRequest) else set()

    def feed(self, delta: CallDelta) -> None:
        """Takes a fragment that the server parsed."""
        if not self._mending:
            self._out.append(delta)
        call = self._continued(delta)
        if call is None:
            call = self._open(_Call(delta.index, freeform=delta.freeform))
        elif delta.index != call.given_index or (call.index is not None and (delta.id or delta.name)):
            self._repairs.fire(Repair.CALL_DELTAS)
        self._current = call
        if delta.index is not None:
            self._by_index[delta.index] = call
        if delta.id and not call.id:
            call.id, self._by_id[delta.id] = delta.id, call
        if call.index is None and delta.name:
            self._extend_name(call, delta.name)
        if delta.extra:
            call.extra = (call.extra or {}) | delta.extra
        if text := delta.arguments if call.freeform else call.arguments.feed(delta.arguments):
            call.unsent.append(text)
        if call.index is None and call.name and (delta.whole or call.arguments.begun or self._is_sure(call.name)):
            self._announce(call)
        self._send(call)

    def lift(self, found: Call) -> None:
        """Takes a call that was found in the text."""
        for twin in self._calls:
            if twin.lifted or twin.name != found.name:
                continue
            parsed = twin.arguments.parsed()
            if (parsed == found.arguments or (parsed == {} and not twin.arguments.sent)) and self._repairs.fire(
                Repair.DUPLICATE_CALL
            ):
                if parsed != found.arguments:
                    twin.arguments.replace(show(found.arguments))
                return
        call = self._open(_Call(self.count, _new_id(), found.name, lifted=True))
        call.arguments.replace(show(found.arguments))
        self._announce(call)
        self._settle(call)

    def finish(self, cut: bool) -> bool:
        """Closes every call, and says whether all are whole. `cut` means that the output limit was reached."""
        for call in self._calls:
            if call.index is None and call.name:
                self._announce(call, last_chance=True)
            if call.name:
                self._settle(call, may_be_empty=not (cut and call is self._calls[-1]))
            elif self._repairs.fire(Repair.CALL_NAME) and call.arguments.parsed() != {} and not (cut or self.count):
                raise broken("a tool call has arguments but no name")
        sent = (call for call in self._calls if call.index is not None and not call.freeform)
        return all(as_object(call.arguments.text) is not None for call in sent)

    def _continued(self, delta: CallDelta) -> _Call | None:
        """The call that a fragment belongs to. Neither its index nor its id can be trusted alone."""
        if delta.whole:
            return None
        placed = self._current if delta.index is None else self._by_index.get(delta.index)
        call = placed if placed and placed.id == delta.id else self._by_id.get(delta.id) or placed
        if not delta.name:
            # Some servers count fragments rather than calls.
            if (
                call is None
                and not delta.id
                and self._current
                and self._current.name
                and not self._current.arguments.closed
            ):
                return (
                    None
                    if delta.arguments.lstrip().startswith("{") and self._current.arguments.begun
                    else self._current
                )
            return call
        if call is None or not call.name:
            return call
        other_id, opens = bool(delta.id and call.id and delta.id != call.id), delta.arguments.lstrip().startswith("{")
        if other_id:
            midway = call.arguments.begun and not call.arguments.closed and delta.arguments and not opens
            return call if delta.name == call.name and midway else None
        if call.index is None and not call.arguments.begun:
            return call if call is placed or delta.name == call.name else None
        if delta.name != call.name:
            known = delta.name in self._reading.tools or not self._reading.tools
            return None if known or call is not placed or call.arguments.closed else call
        if not call.arguments.closed:
            return None if call is not placed and call.arguments.begun and (opens or not delta.arguments) else call
        if not opens:
            return call if call is placed else None
        parsed = call.arguments.parsed()
        return call if parsed == as_object(delta.arguments) or (parsed == {} and call is placed) else None

    def _open(self, call: _Call) -> _Call:
        if len(self._calls) == MAX_CALLS:
            raise broken(f"it has more than {MAX_CALLS} tool calls", retryable=False)
        for last in self._calls[-1:]:  # Clients take the start of one call as the end of the one before.
            if last.index is None and last.name:
                self._announce(last)
            if last.index is not None and last.arguments.closed and last.arguments.resolve(may_be_empty=False):
                self._settle(last)
        self._calls.append(call)
        return call

    def _extend_name(self, call: _Call, piece: str) -> None:
        if call.name or call.arguments.begun:
            self._repairs.fire(Repair.CALL_DELTAS)
        call.name = piece if piece.startswith(call.name) else call.name + piece

    def _is_sure(self, name: str) -> bool:
        """Whether no more of the name can follow."""
        return name in self._reading.tools and sum(other.startswith(name) for other in self._reading.tools) == 1

    def _announce(self, call: _Call, last_chance: bool = False) -> None:
        if call.dropped or (call.deferred and not last_chance):
            return
        tools, clean = self._reading.tools, _RESIDUE.fullmatch(call.name)
        if call.name not in tools and clean and clean[1] in tools and self._repairs.fire(Repair.CALL_NAME):
            call.name = clean[1]
        twins = [other for other in self._calls if other.lifted and not call.lifted and other.name == call.name]
        if twins and not last_chance:
            call.deferred = True
            return
        copied = twins and call.arguments.parsed() in [{}, *(twin.arguments.parsed() for twin in twins)]
        call.dropped = bool(copied and self._repairs.fire(Repair.DUPLICATE_CALL)) or (
            self._unwanted(call) and self._repairs.fire(Repair.UNWANTED_CALL)
        )
        if call.dropped:
            return
        call.index, self.count = self.count, self.count + 1
        if call.given_index != call.index:
            self._repairs.fire(Repair.CALL_DELTAS)
        sent_id = call.id
        if (not sent_id or sent_id in self._taken_ids) and self._repairs.fire(Repair.CALL_ID):
            sent_id = _new_id()
        self._taken_ids.add(sent_id)
        self.first_id = self.first_id or sent_id
        self._emit(
            call, CallDelta(self._choice, call.index, sent_id, call.name, "", call.extra, freeform=call.freeform)
        )
        call.extra = None

    def _unwanted(self, call: _Call) -> bool:
        request = self._reading.request
        if not isinstance(request, ChatRequest):
            return False
        names = request.chosen_names
        surplus = self.count > 0 and request.body.get("parallel_tool_calls") is False
        return surplus or request.tool_mode == "none" or (names is not None and call.name not in names)

    def _settle(self, call: _Call, may_be_empty: bool = True) -> None:
        if not call.freeform and (rest := call.arguments.settle(may_be_empty, self._repairs)):
            call.unsent.append(rest)
        self._send(call)

    def _send(self, call: _Call) -> None:
        if call.index is not None and (call.unsent or call.extra):
            text = "".join(call.unsent)
            self._emit(call, CallDelta(self._choice, call.index, "", "", text, call.extra, freeform=call.freeform))
            call.unsent, call.extra = [], None

    def _emit(self, call: _Call, delta: CallDelta) -> None:
        if self._mending or call.lifted:
            self._out.append(delta)


def _new_id() -> str:
    return f"call_{secrets.token_hex(12)}"
