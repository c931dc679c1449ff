"""Makes one choice's tool calls well formed, whoever parsed them.

A call is announced as soon as its name is sure, and stays open until the reply ends, since calls may interleave.
Unless `call_deltas` is on, the server's fragments pass as they came, so no other repair can touch them either.
"""

import re
import secrets
from functools import cached_property

from normalizers.codec import Json, as_object, show
from normalizers.dialects.grammar import Call, is_envelope
from normalizers.dialects.schemas import Schema
from normalizers.dialects.values import with_containers
from normalizers.errors import broken
from normalizers.events import CallDelta, Event
from normalizers.repairs import Repair, Repairs
from normalizers.reply.fragments import Fragments, PartialCall
from normalizers.request.kinds import ChatRequest
from normalizers.request.reply_plan import ReplyPlan

MAX_CALLS = 1024
MAX_NAME = 1024
_MERGED = 4096
"""Characters. Each merge copies them."""
_NAME_WITH_RESIDUE = re.compile(r"\s*+(?:functions\.)?(?P<name>[^<\s:]++)(?::\d++)?\s*+(?:<.*)?", re.DOTALL)


class Calls:
    """Turns the server's fragments, and the calls found in the text, into one choice's call events."""

    def __init__(self, choice: int, plan: ReplyPlan, repairs: Repairs, out: list[Event]) -> None:
        self.count = 0
        self.first_id = ""
        self.lifted: list[PartialCall] = []
        self._choice = choice
        self._plan = plan
        self._repairs = repairs
        self._out = out
        self._calls: list[PartialCall] = []
        self._last: CallDelta | None = None

    # Most replies have no call, and need none of these.

    @cached_property
    def _fragments(self) -> Fragments:
        return Fragments(self._plan.tools)

    @cached_property
    def _mending(self) -> bool:
        return self._repairs.mode(Repair.CALL_DELTAS) == "on"

    @cached_property
    def _taken_ids(self) -> set[str]:
        request = self._plan.request
        return {call["id"] for call in request.past_calls()} if isinstance(request, ChatRequest) else set()

    def feed(self, delta: CallDelta) -> None:
        """Takes a fragment that the server parsed."""
        if not self._mending:
            self._out.append(delta)
        call, new = self._fragments.place(delta)
        if new:
            self._open(call)
        elif delta.name or delta.index != call.given_index or (delta.id and call.index is not None):
            self._repairs.fire(Repair.CALL_DELTAS)  # Only a call's first fragment should have a name or an id.
        if delta.name:
            _add_to_name(call, delta.name)
        if delta.extra:
            call.extra |= delta.extra
        text = delta.arguments if call.freeform else self._feed_arguments(call, delta.arguments)
        if text:
            call.unsent.append(text)
        if call.index is None and (delta.whole or call.arguments.length or self._is_sure(call.name)):
            self._announce(call)
        self._send(call)

    def _feed_arguments(self, call: PartialCall, fragment: str) -> str:
        arguments = call.arguments
        if fragment and not arguments.length and self._repairs.mode(Repair.CALL_ARGUMENTS) != "off":
            arguments.containers = self._schema(call.name).container_keys()
        if not fragment.isprintable():
            escaped = arguments.escaped(fragment)
            if escaped != fragment and self._fire(Repair.CALL_ARGUMENTS, call):
                fragment = escaped
        return arguments.feed(fragment)

    def _schema(self, name: str) -> Schema:
        return Schema.of(self._plan.tools.get(self._offered_name(name), {}))

    def begin(self, name: str) -> PartialCall:
        """Takes the start of a call in the text."""
        return self._open_lifted(name, "{")

    def _open_lifted(self, name: str, arguments: str) -> PartialCall:
        call = PartialCall(None, _new_id(), name, lifted=True)
        call.arguments.replace(arguments)
        self._open(call)
        self.lifted.append(call)
        self._announce(call)
        return call

    def extend(self, call: PartialCall, found: Call, whole: bool) -> None:
        """Takes more of a call that has begun. What would contradict the part that was sent is passed over."""
        schema = self._schema(found.name)
        text = show(self._with_containers(found)) if whole else _sure_start(found.arguments, schema)
        if found.name == call.name and text.startswith(call.arguments.text):
            call.arguments.replace(text)
            self._settle(call, cut=not whole)

    def _with_containers(self, found: Call) -> Json:
        mended: Json = with_containers(found.arguments, self._schema(found.name))
        if mended != found.arguments and self._repairs.fire(Repair.CALL_ARGUMENTS):
            return mended
        return found.arguments

    def lift(self, found: Call) -> None:
        """Takes a whole call that was found in the text."""
        found = Call(found.name, self._with_containers(found))
        for call in self._calls:
            if not call.lifted and call.name == found.name and self._absorbs(call, found):
                return
        self._settle(self._open_lifted(found.name, show(found.arguments)))

    def finish(self, cut: bool) -> bool:
        """Closes every call, and says whether all are whole. `cut` means that the output limit was reached."""
        if not self._calls:
            return True
        for call in self._calls:
            if call.name:
                self._announce(call, last_chance=True)
                self._settle(call, cut and call is self._calls[-1])
        for call in self._calls:
            lost = not call.name and self._fire(Repair.CALL_NAME, call)
            if lost and not (cut or self.count) and call.arguments.parsed() != {}:
                raise broken("a tool call has arguments but no name")
        sent = (call for call in self._calls if call.index is not None and not call.freeform)
        return all(as_object(call.arguments.text) is not None for call in sent)

    def _fire(self, repair: Repair, call: PartialCall) -> bool:
        return (self._mending or call.lifted) and self._repairs.fire(repair)

    def _open(self, call: PartialCall) -> None:
        if len(self._calls) == MAX_CALLS:
            raise broken(f"it has more than {MAX_CALLS} tool calls", retryable=False)
        if self._calls:  # Clients take the start of one call as the end of the one before.
            last = self._calls[-1]
            self._announce(last)
            if last.index is not None and last.arguments.closed and last.arguments.meant():
                self._settle(last)
        self._calls.append(call)

    def _is_sure(self, name: str) -> bool:
        """Whether no more of the name can follow."""
        return name in self._plan.tools and sum(other.startswith(name) for other in self._plan.tools) == 1

    def _announce(self, call: PartialCall, last_chance: bool = False) -> None:
        """Sends the call's id and name, unless it is to be dropped or may yet prove to be a copy."""
        if call.index is not None or not call.name or call.dropped:
            return
        if call.deferred and not last_chance:
            return
        name = self._clean_name(call)
        twins = [] if call.lifted else [twin for twin in self.lifted if twin.name == name]
        call.deferred = bool(twins) and not last_chance
        if call.deferred:
            return
        call.dropped = self._is_copy(call, twins) or self._is_unwanted(call, name)
        if call.dropped:
            return
        call.index = self.count
        self.count = self.count + 1
        if call.given_index != call.index and not call.lifted:
            self._repairs.fire(Repair.CALL_DELTAS)
        self._emit(call, self._distinct_id(call), name, "")

    def _clean_name(self, call: PartialCall) -> str:
        offered = self._offered_name(call.name)
        if offered != call.name and self._fire(Repair.CALL_NAME, call):
            return offered
        return call.name

    def _offered_name(self, name: str) -> str:
        """The one offered tool that `name` means, but for markers, case and separators. Failing that, `name`."""
        tools = self._plan.tools
        if name in tools:
            return name
        match = _NAME_WITH_RESIDUE.fullmatch(name)
        if not match:
            return name
        if match["name"] in tools:
            return match["name"]
        alike = [tool for tool in tools if _folded(tool) == _folded(match["name"])]
        return alike[0] if len(alike) == 1 else name

    def _distinct_id(self, call: PartialCall) -> str:
        call_id = call.id
        if (not call_id or call_id in self._taken_ids) and self._fire(Repair.CALL_ID, call):
            call_id = _new_id()
        self._taken_ids.add(call_id)
        self.first_id = self.first_id or call_id
        return call_id

    def _absorbs(self, call: PartialCall, found: Call) -> bool:
        """Whether the server has sent `found` already, perhaps without its arguments."""
        parsed = call.arguments.parsed()
        hollow = parsed == {} and not call.arguments.sent
        is_same = hollow or parsed == found.arguments
        if not is_same or not self._fire(Repair.DUPLICATE_CALL, call):
            return False
        if hollow:
            call.arguments.replace(show(found.arguments))
        return True

    def _is_copy(self, call: PartialCall, twins: list[PartialCall]) -> bool:
        copied = bool(twins) and call.arguments.parsed() in [{}, *(twin.arguments.parsed() for twin in twins)]
        return copied and self._fire(Repair.DUPLICATE_CALL, call)

    def _is_unwanted(self, call: PartialCall, name: str) -> bool:
        surplus = self.count > 0 and self._plan.request.body.get("parallel_tool_calls") is False
        return (surplus or not self._plan.allows(name)) and self._fire(Repair.UNWANTED_CALL, call)

    def _settle(self, call: PartialCall, cut: bool = False) -> None:
        """Mends the arguments if need be, and sends the rest of them."""
        if call.index is None or call.freeform:
            self._send(call)
            return
        meant = call.arguments.meant(cut)
        if meant is not None and call.arguments.containers:
            meant = call.arguments.with_containers(meant, self._schema(call.name))
        if meant is not None and meant != call.arguments.text and self._fire(Repair.CALL_ARGUMENTS, call):
            call.arguments.replace(meant)
        if rest := call.arguments.release():
            call.unsent.append(rest)
        self._send(call)

    def _send(self, call: PartialCall) -> None:
        if call.index is not None and (call.unsent or call.extra):
            self._emit(call, "", "", "".join(call.unsent))
            call.unsent.clear()

    def _emit(self, call: PartialCall, call_id: str, name: str, arguments: str) -> None:
        extra = call.extra or None
        call.extra = {}
        if not (self._mending or call.lifted):
            return
        last = self._last
        if not self._out or self._out[-1] is not last:
            last = None  # It has left already.
        if last and last.index == call.index and not extra and len(last.arguments) < _MERGED:
            last.arguments += arguments  # Fragments that arrived together leave together.
            return
        delta = CallDelta(self._choice, call.index, call_id, name, arguments, extra, freeform=call.freeform)
        self._out.append(delta)
        self._last = None if name else delta


def _add_to_name(call: PartialCall, piece: str) -> None:
    """A server may send the name in pieces, or all of it so far each time."""
    if call.index is not None or call.deferred or call.dropped:
        return
    call.name = piece if piece.startswith(call.name) else call.name + piece
    if len(call.name) > MAX_NAME:
        raise broken(f"a tool's name is longer than {MAX_NAME} characters")


def _folded(name: str) -> str:
    return name.lower().replace("-", "_")


def _sure_start(draft: Json, schema: Schema) -> str:
    """JSON with which the whole arguments will begin. Of the last value, only a string can be trusted to grow."""
    members = list(draft.items())
    if not members or is_envelope(members[0][0], schema):
        return "{"
    key, last = members[-1]
    if isinstance(last, str) and schema.member(key).admits(last):
        return show(with_containers(draft, schema)).removesuffix('"}')
    return show(with_containers(dict(members[:-1]), schema)).removesuffix("}")


def _new_id() -> str:
    return f"call_{secrets.token_hex(12)}"
