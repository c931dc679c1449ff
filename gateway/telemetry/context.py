"""A request's place in a trace. Where weir exports no spans, it passes the client's place on as it came."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from normalizers.request.kinds import Request

if TYPE_CHECKING:
    from gateway.record import Record, Try

_PARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,200})?")
_STATE = re.compile(r"[\t -~]{1,1024}")


class Trace:
    def __init__(self, trace_id: str | None, headers: dict[str, str]) -> None:
        self.id, self._headers = trace_id, headers

    def describe(self, request: Request) -> None:
        pass

    def headers(self, attempt: "Try") -> dict[str, str]:
        """For the backend."""
        return self._headers

    def end(self, record: "Record") -> None:
        pass


UNTRACED = Trace(None, {})


def passed_on(headers: Mapping[str, str]) -> Trace:
    if not (given := headers.get("traceparent")) or not (parent := _PARENT.fullmatch(given)):
        return UNTRACED
    state = headers.get("tracestate", "")
    return Trace(parent[1], {"traceparent": given} | ({"tracestate": state} if _STATE.fullmatch(state) else {}))
