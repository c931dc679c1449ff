"""Google reports a failure in mid-stream as indented JSON, over many lines and with no `data:` before them."""

from adapters.framing import ServerSentEvents


class GoogleEvents(ServerSentEvents):
    """Server-sent events, with such a failure joined into one frame."""

    __slots__ = ("_bare",)

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self._bare = bytearray()

    def _frames(self, lines: list[bytes]) -> list[bytes]:
        joined = []
        for line in lines:
            if not self._bare and line != b"{":
                joined.append(line)
                continue
            self._bare += line
            self._lines.check(len(self._bare))
            if line == b"}":
                joined.append(bytes(self._bare))
                self._bare.clear()
        return super()._frames(joined)
