"""A forwarded route's reply. JSON gets the client's name for the model; all else passes byte for byte."""

import re
from typing import Any

from adapters.base import Adapter
from adapters.client import BackendResponse
from adapters.forwarding import usage_in
from adapters.framing import too_large
from gateway.memory import Reservation
from normalizers.codec import Spare, as_object, dumps, loads_sparing, without_odd_breaks
from normalizers.errors import broken
from normalizers.events import Usage

EVENT_STREAM = "text/event-stream"
_JSON = "application/json"
_EVENT_ENDS = {EVENT_STREAM: re.compile(rb"\n\r?\n"), "application/x-ndjson": re.compile(rb"\n")}
_DATA = re.compile(rb"^(data: ?|)(\{[^\r\n]*)", re.MULTILINE)
_UNREAD: Spare = dict.fromkeys(("data", "results", "embedding", "embeddings", "tokens"), lambda raw: raw)
"""Where the bulk of a reply stands."""


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


class ForwardedReader:
    """Reads one reply, whole or in pieces, and notes the tokens that it reports."""

    def __init__(self, model: str | None, adapter: Adapter) -> None:
        """`model` is the client's name for it. With None, the backend's stays."""
        self._model, self._adapter = model, adapter
        self._type = ""
        self._pending = bytearray()
        self.usage: Usage | None = None
        self.events = 0
        """Of a stream. Where nobody counts, each is taken for a token."""

    def comes_in_pieces(self, response: BackendResponse) -> bool:
        """Any other reply is read whole, so that one which is cut off can still be asked for again."""
        self._type = media_type(response.headers.get("Content-Type", ""))
        if self._type in _EVENT_ENDS:
            return True
        return self._type not in (_JSON, "text/html") and "Content-Length" not in response.headers

    async def whole(self, response: BackendResponse, memory: Reservation) -> bytes:
        kind, limit = media_type(response.headers.get("Content-Type", "")), self._adapter.limits.reply_bytes
        if kind == "text/html":
            raise broken("it is a web page; check the backend's `url`")
        body = await response.read_up_to(limit)
        if len(body) > limit:
            raise broken(f"it is larger than {limit} bytes (`limits.reply_bytes`)", retryable=False)
        if kind != _JSON or response.status == 204:
            return body
        return await memory.work(self._document, body)

    def feed(self, data: bytes) -> bytes:
        """What may go to the client now. Only whole events do, so that an error can follow any of them."""
        event_end = _EVENT_ENDS.get(self._type)
        if event_end is None:
            return data
        pending = self._pending
        searched = max(len(pending) - 2, 0)
        pending += data
        end = max((found.end() for found in event_end.finditer(pending, searched)), default=0)
        ready = bytes(pending[:end])
        del pending[:end]
        if len(pending) > self._adapter.limits.event_bytes:
            raise too_large(self._adapter.limits.event_bytes)
        return _DATA.sub(self._event, ready)

    def rest(self) -> bytes:
        """The last event, if it lacks its blank line."""
        rest = bytes(self._pending)
        if any(as_object(found[2]) is None for found in _DATA.finditer(rest)):
            raise broken("it is cut off or is not valid JSON")
        return _DATA.sub(self._event, rest)

    def _document(self, body: bytes) -> bytes:
        try:
            value = loads_sparing(body, _UNREAD)
        except ValueError:
            raise broken("it is cut off or is not valid JSON") from None
        answers = value if isinstance(value, list) else [value]  # Several prompts may get a list of answers.
        counts = [usage for usage in map(usage_in, answers) if usage]
        if counts:
            self.usage = Usage(sum(each.prompt for each in counts), sum(each.completion for each in counts))
        renamed = [answer for answer in answers if self._rename(answer)]
        return dumps(value) if renamed else body

    def _event(self, line: re.Match[bytes]) -> bytes:
        self.events += 1
        event = as_object(line[2])
        if event is None:
            return line[0]
        if event.get("error"):
            return self._adapter.redact(line[0])
        self.usage = usage_in(event) or self.usage
        if self._rename(event):
            return line[1] + without_odd_breaks(dumps(event))
        return line[0]

    def _rename(self, answer: Any) -> bool:
        """Says whether that changed it."""
        if not self._model or not isinstance(answer, dict) or answer.get("model") in (None, self._model):
            return False
        answer["model"] = self._model
        return True
