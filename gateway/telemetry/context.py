"""A request's place in a trace. Where weir exports no spans, it passes the client's place on as it came."""

import re
from collections.abc import Mapping

from gateway.record import UNTRACED, Trace

_PARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,200})?")
_STATE = re.compile(r"[\t -~]{1,1024}")


def passed_on(headers: Mapping[str, str]) -> Trace:
    if not (given := headers.get("traceparent")) or not (parent := _PARENT.fullmatch(given)):
        return UNTRACED
    state = headers.get("tracestate", "")
    return Trace(parent[1], {"traceparent": given} | ({"tracestate": state} if _STATE.fullmatch(state) else {}))
