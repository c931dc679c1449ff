"""One call's arguments.

They flow to the client while they look like one growing JSON object. From the first sign of anything else the rest is
held, and `settle` decides. What was sent is never taken back, and nothing is ever completed.
"""

import re
from itertools import pairwise

from normalizers.codec import Json, as_object, loads
from normalizers.repairs import Repair, Repairs
from normalizers.reply.quoting import JsonValue

_MAYBE_EMPTY = re.compile(r"\s*(\{\s*\}?\s*)?")
_TOKENS = re.compile(r"\s*+(?:<[^<>]{1,64}>\s*+)++")


class Arguments:
    __slots__ = ("_flowing", "_held", "_sent", "_sent_length", "_value", "closed")

    def __init__(self) -> None:
        self.closed = False
        """The object's last bracket has arrived."""
        self._value = JsonValue()
        self._sent: list[str] = []
        self._sent_length = 0
        self._held: list[str] = []
        self._flowing = True

    @property
    def text(self) -> str:
        return "".join(self._sent + self._held)

    @property
    def begun(self) -> bool:
        return bool(self._sent or self._held)

    @property
    def sent(self) -> bool:
        return bool(self._sent)

    def hold(self) -> None:
        self._flowing = False

    def feed(self, fragment: str) -> str:
        """Returns what can be sent now."""
        if self._flowing and not self._sent:
            # `{}` may be a placeholder, with the real object behind it.
            fragment = "".join(self._held) + fragment
            self._held.clear()
            if len(fragment) < 64 and _MAYBE_EMPTY.fullmatch(fragment):
                self._held += [fragment] if fragment else []
                self.closed = "}" in fragment
                return ""
            self._flowing = fragment.lstrip().startswith("{") and not re.match(r"\s*\{\s*\}", fragment)
        elif self._flowing and len(fragment) >= self._sent_length and fragment.startswith("".join(self._sent)):
            self._flowing = False  # Perhaps the server sends all that it has, each time.
        end = self._value.feed(fragment)
        self.closed = self.closed or end is not None
        now = fragment[:end] if self._flowing else ""
        if now:
            self._sent.append(now)
            self._sent_length += len(now)
        if rest := fragment[len(now) :]:
            self._held.append(rest)
        self._flowing = self._flowing and end is None
        return now

    def replace(self, text: str) -> None:
        assert not self._sent
        self._held = [text]

    def resolve(self, may_be_empty: bool) -> str | None:
        """The JSON object that the fragments were meant to spell, if they prove one."""
        text, sent, held = self.text, "".join(self._sent), "".join(self._held)
        if as_object(text) is not None:
            return text
        if text.strip() in ("", "null", '""'):
            return "{}" if may_be_empty else None
        candidates = [self._held[-1]] if self._held and self._grew() else []
        if (first := as_object(sent)) is not None and (first == as_object(held) or _TOKENS.fullmatch(held)):
            candidates.append(sent)
        if not sent:
            candidates += [_unwrapped(text), *_halves(text)]
        return next((c for c in candidates if c.startswith(sent) and as_object(c) is not None), None)

    def _grew(self) -> bool:
        """Whether each held fragment repeats all before it."""
        steps = ["".join(self._sent), *self._held]
        return all(later.startswith(earlier) for earlier, later in pairwise(steps))

    def parsed(self) -> Json | None:
        return as_object(self.resolve(may_be_empty=True) or "")

    def settle(self, may_be_empty: bool, repairs: Repairs) -> str:
        """Returns the rest to send."""
        meant, text = self.resolve(may_be_empty), self.text
        if meant is not None and meant != text and repairs.fire(Repair.CALL_ARGUMENTS):
            text = meant
        rest = text[self._sent_length :]
        self._sent, self._sent_length, self._held, self._flowing = [text] if text else [], len(text), [], False
        return rest


def _unwrapped(text: str) -> str:
    try:
        value = loads(text)
    except ValueError:
        return ""
    return value if isinstance(value, str) else ""


def _halves(text: str) -> list[str]:
    """What one object and something after it may stand for."""
    end = JsonValue().feed(text) or 0
    first, rest = text[:end], text[end:]
    if as_object(first) == {} and as_object(rest) is not None:
        return [rest]
    return [first] if as_object(first) == as_object(rest) or _TOKENS.fullmatch(rest) else []
