"""Enforces the client's stop strings on one choice's content."""

from normalizers.repairs import Repair, Repairs


def _overlap(text: str, stop: str) -> int:
    """The length of the longest end of `text` that is a proper start of `stop`."""
    at = text.find(stop[0], max(len(text) - len(stop) + 1, 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) - at if at >= 0 else 0


class Stops:
    """Finds the first stop string in a growing text, and holds back what may become one."""

    __slots__ = ("_held", "_include", "_repairs", "_stops", "matched", "unsaid")

    def __init__(self, stops: list[str], include: bool, repairs: Repairs) -> None:
        self.matched: str | None = None
        self.unsaid = 0
        """Characters that came after the match."""
        self._stops = stops
        self._include = include
        self._repairs = repairs
        self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + text
        matches, keep = [], len(text)
        for stop in self._stops:
            if stop[0] in text:
                at = text.find(stop)
                if at >= 0:
                    matches.append((at + len(stop), at, stop))
                keep = min(keep, len(text) - _overlap(text, stop))
        if matches and self._repairs.fire(Repair.STOP_STRING):
            end, start, self.matched = min(matches)  # Generation would have stopped at the one that ends first.
            self._held = ""
            self.unsaid = len(text) - end
            return text[: end if self._include else start]
        self._held = text[keep:]
        return text[:keep]

    def release(self) -> str:
        text = self._held
        self._held = ""
        return text

    def drop_leaked_prefix(self) -> None:
        """For a reply that the server may have ended on a stop string, after streaming all but its last token."""
        if self._include:
            return
        for stop in self._stops:
            tail = stop[: _overlap(self._held, stop)]
            visible = len("".join(tail.split()))
            if len(tail) * 2 > len(stop) and visible >= 4 and self._repairs.fire(Repair.STOP_PREFIX):
                self._held = self._held.removesuffix(tail)
                self.matched = stop
                return
