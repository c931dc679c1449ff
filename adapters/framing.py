"""Cuts a reply's bytes into frames of one JSON value each. The content type is not trusted; the first bytes decide."""

import re
from collections.abc import Callable
from io import BytesIO
from typing import Protocol

from normalizers.codec import as_object, dumps
from normalizers.errors import GatewayError, broken

DONE = b"[DONE]"
_CR, _LF = b"\r\n"
_FIELD = re.compile(rb"[\w-]*")
_VISIBLE = re.compile(rb"\S")
_PADDING = b"\xef\xbb\xbf \t\r\n"


class Reader(Protocol):
    """Cuts one kind of stream into frames."""

    def feed(self, data: bytes) -> list[bytes]: ...

    def close(self) -> list[bytes]: ...


def too_large(limit: int) -> GatewayError:
    return broken(f"an event is larger than {limit} bytes (`limits.event_bytes`)", retryable=False)


class Lines:
    """Only CR and LF end a line. Bytes are not decoded here, so a read may end inside a character."""

    __slots__ = ("_after_cr", "_limit", "_partial")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr and data.startswith(b"\n"):
            data = data[1:]
        self._after_cr = data.endswith(b"\r")
        lines = data.splitlines()
        rest = lines.pop() if lines and not data.endswith((b"\n", b"\r")) else b""
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
            self.check(len(lines[0]))
        self._partial += rest
        self.check(max([len(self._partial), *map(len, lines)]) if len(data) > self._limit else len(self._partial))
        return lines

    def close(self) -> list[bytes]:
        return self.feed(b"\n") if self._partial else []

    def check(self, size: int) -> None:
        if size > self._limit:
            raise too_large(self._limit)


def _as_error(words: bytes | bytearray) -> bytes:
    return dumps({"error": words.decode(errors="replace")})


class ServerSentEvents:
    """Reads the data of server-sent events, and makes errors of what breaks their framing."""

    __slots__ = ("_between_events", "_data", "_kind", "_limit", "_lines")

    def __init__(self, limit: int) -> None:
        self._lines, self._limit, self._between_events = Lines(limit), limit, True
        self._data: bytes | bytearray | None = None
        self._kind = b""

    def feed(self, data: bytes) -> list[bytes]:
        *events, rest = data.split(b"\n\n") if len(data) <= self._limit and _CR not in data else (data,)
        frames = []
        for event in events:
            if self._between_events and event[:7] == b"data: {" and _LF not in event:  # Nearly all are so.
                frames.append(event[6:])
            else:
                frames += self._frames(self._lines.feed(event + b"\n\n"))
                self._between_events = True
        if rest:
            frames += self._frames(self._lines.feed(rest))
            self._between_events = False
        return frames

    def close(self) -> list[bytes]:
        return self._frames([*self._lines.close(), b""])

    def _frames(self, lines: list[bytes]) -> list[bytes]:
        frames = []
        data = self._data
        for line in lines:
            if not line:
                if self._kind == b"error":
                    frames.append(_as_error(data or b"It gave no reason."))
                elif data and data[0] != 58 and self._kind != b"ping":  # 58 is a colon: a comment wrapped as data.
                    frames.append(bytes(data))
                data, self._kind = None, b""
                continue
            field, _, value = line.lstrip().partition(b":")
            if field == b"error":
                field, self._kind = b"data", field
            if field == b"event":
                self._kind = value.strip()
            elif field == b"data" and data is None:
                data = value.strip()
            elif field == b"data" and data is not None:
                data = data if isinstance(data, bytearray) else bytearray(data)
                data += b"\n" + value
                self._lines.check(len(data))
            elif line.startswith(b"{"):  # A server that fails in mid-stream may forget the framing.
                frames.append(line)
            elif not _FIELD.fullmatch(field):  # Prose, or an event that has lost its start.
                frames.append(_as_error(line))
        self._data = data
        return frames


class Document:
    """One JSON value. If it parses, it is complete."""

    __slots__ = ("_body",)

    def __init__(self) -> None:
        self._body = BytesIO()  # It hands its bytes over without a copy.

    def feed(self, data: bytes) -> list[bytes]:
        self._body.write(data)
        return []

    def close(self) -> list[bytes]:
        body, self._body = self._body.getvalue(), BytesIO()
        first_end = body.find(b"\n")
        # A stream that lacks its `data:` prefixes is a value on each line.
        if first_end > 0 and _VISIBLE.search(body, first_end) and as_object(body[:first_end]) is not None:
            return [line.removeprefix(b"data:").strip() for line in body.splitlines()]
        return [body, DONE]


class Frames:
    """One reply's frames. It chooses a reader by the first bytes, and bounds the reply's size."""

    __slots__ = ("_event_bytes", "_events", "_json_lines", "_reader", "_reply_bytes", "_size")

    def __init__(
        self,
        event_bytes: int,
        reply_bytes: int,
        json_lines: bool = False,
        events: Callable[[int], Reader] = ServerSentEvents,
    ) -> None:
        """`events` reads a reply that does not begin as JSON."""
        self._events = events
        self._event_bytes, self._reply_bytes, self._json_lines = event_bytes, reply_bytes, json_lines
        self._size = 0
        self._reader: Reader | None = None

    def feed(self, data: bytes) -> list[bytes]:
        """Empty `data` is the end of the body."""
        if not data:
            return self._reader.close() if self._reader else []
        self._size += len(data)
        if self._size > self._reply_bytes:
            raise broken(f"it is larger than {self._reply_bytes} bytes (`limits.reply_bytes`)", retryable=False)
        if self._reader is None:
            if not (data := data.lstrip(_PADDING)):
                return []
            if data.startswith((b"{", b"[")):
                self._reader = Lines(self._event_bytes) if self._json_lines else Document()
            elif data.startswith(b"<"):
                raise broken("it is a web page; check the backend's `url`")
            else:
                self._reader = self._events(self._event_bytes)
        return self._reader.feed(data)
