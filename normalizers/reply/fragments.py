"""Which call a fragment belongs to.

Neither index nor id can be trusted alone: servers give all calls one index or one id, and each fragment a new one.
They only pick a candidate. The name and the state of the arguments say whether the fragment continues it.
"""

from dataclasses import dataclass, field

from normalizers.codec import Json
from normalizers.dialects.grammar import Tools
from normalizers.events import CallDelta
from normalizers.reply.arguments import Arguments


@dataclass(slots=True, eq=False)
class PartialCall:
    """A call, as far as it has arrived."""

    given_index: int | None
    id: str = ""
    name: str = ""
    freeform: bool = False
    arguments: Arguments = field(default_factory=Arguments)
    extra: Json = field(default_factory=dict)
    named_again: bool = False
    """Its name came again after its arguments: an echo, or the start of another call, if more arguments follow."""

    lifted: bool = False
    """It was found in the text."""
    index: int | None = None
    """Its place for the client, once it is announced."""
    unsent: list[str] = field(default_factory=list)
    deferred: bool = False
    """It may be the server's copy of a call that was found in the text."""
    dropped: bool = False


class Fragments:
    """Sorts one choice's fragments into calls."""

    __slots__ = ("_by_id", "_by_index", "_current", "_tools")

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._current: PartialCall | None = None
        self._by_index: dict[int, PartialCall] = {}
        self._by_id: dict[str, PartialCall] = {}

    def place(self, delta: CallDelta) -> tuple[PartialCall, bool]:
        """The fragment's call, and whether it is a new one."""
        at_index = self._current if delta.index is None else self._by_index.get(delta.index)
        only_arguments = not (delta.name or delta.id or delta.whole)
        if only_arguments and at_index and at_index is self._current and not at_index.named_again:
            return at_index, False

        call = self._candidate(delta, at_index)
        earlier_name = ""
        if call and call.named_again and not delta.name and _opens(delta):
            earlier_name = call.name
        if call and not self._starts_another(call, delta, delta.name or earlier_name, in_place=call is at_index):
            call.named_again = bool(delta.name) and call.arguments.closed
            self._remember(call, delta)
            return call, False
        call = PartialCall(delta.index, name=earlier_name, freeform=delta.freeform)
        self._remember(call, delta)
        return call, True

    def _remember(self, call: PartialCall, delta: CallDelta) -> None:
        self._current = call
        if delta.index is not None:
            self._by_index[delta.index] = call
        if delta.id and not call.id:
            call.id = delta.id
            self._by_id[delta.id] = call

    def _candidate(self, delta: CallDelta, at_index: PartialCall | None) -> PartialCall | None:
        """The call that the fragment may continue."""
        if delta.whole:
            return None
        if at_index and at_index.id == delta.id:
            return at_index
        return self._by_id.get(delta.id) or at_index or self._counted(delta)

    def _counted(self, delta: CallDelta) -> PartialCall | None:
        """The open call, for a server whose index counts fragments."""
        call = self._current
        if delta.name or delta.id or not call or not call.name or call.arguments.closed:
            return None
        return None if call.arguments.length and _opens(delta) else call

    def _starts_another(self, call: PartialCall, delta: CallDelta, name: str, in_place: bool) -> bool:
        """`in_place` says that the fragment has the call's own index."""
        arguments = call.arguments
        other_id = bool(delta.id and call.id and delta.id != call.id)
        fresh = _opens(delta) or not delta.arguments
        if not call.name:
            return False
        if not name:  # Its name may come late.
            return other_id and fresh and arguments.closed and arguments.sent > 0 and not delta.extra
        if name != call.name:
            return other_id or not in_place or self._is_other_name(call, name)
        if other_id and arguments.length:
            return fresh or arguments.closed
        if other_id:
            return not (delta.arguments and self._needs_some(name))
        if not arguments.closed:
            return not in_place and fresh and arguments.length > 0
        if not _opens(delta):
            return not in_place
        if arguments.repeated_by(delta.arguments):
            return False
        return not (in_place and arguments.parsed() == {})  # That was a placeholder.

    def _is_other_name(self, call: PartialCall, name: str) -> bool:
        """If not, it is a piece of the call's own."""
        if call.arguments.closed:
            return True
        if self._tools and name not in self._tools:
            return False
        return call.name in self._tools or call.arguments.length > 0

    def _needs_some(self, name: str) -> bool:
        """Whether a call without arguments cannot be all that the model meant."""
        return bool(self._tools.get(name, {}).get("required"))


def _opens(delta: CallDelta) -> bool:
    return delta.arguments.lstrip().startswith("{")
