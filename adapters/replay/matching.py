"""When two requests are the same, how near they are, and where they differ. No file holds any of this."""

import hashlib
import json
import re
from array import array
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from adapters.lookup import dig
from normalizers.codec import Json, as_object, show
from normalizers.request.history import calls_of
from normalizers.request.kinds import SEALS, ChatRequest, Request, tool_name

_BESIDE_THE_POINT = frozenset(
    {"model", "stream", "stream_options", "encoding_format", "user", "metadata", "store", "service_tier"}
    | {"safety_identifier", "prompt_cache_key", "prompt_cache_retention"}
)
_PICTURE_TYPE = re.compile(r"^data:image/\w+;")
_ABSENT = object()
_MOST_WORDS = 48
_SHOWN = 60


def essence(request: Request) -> Json:
    """All that decides the reply, in one spelling. The model is compared apart, since it goes by two names."""
    body = _to_the_point(request.body)
    if body.get("temperature") == 0:
        body.pop("best_of", None)  # It is recorded before this repair, and looked up after it.
    if isinstance(request, ChatRequest):
        ids: dict[str, str] = {}
        body["messages"] = [_message(message, ids) for message in request.messages]
    if isinstance(form := dig(body, "response_format", "json_schema"), dict):
        # llama-stack's recordings of Ollama have neither these nor a picture's type.
        body["response_format"] = {name: value for name, value in form.items() if name not in ("name", "strict")}
    return {name: _uniform(value) for name, value in body.items()} | {"operation": request.operation}


def relayed_essence(route: str, original: Json) -> Json:
    """The chat that describes a relayed request leaves out all that only its vendor understands."""
    return {name: _uniform(value) for name, value in _to_the_point(original).items()} | {"route": route}


def _to_the_point(body: Json) -> Json:
    return {name: value for name, value in body.items() if value is not None and name not in _BESIDE_THE_POINT}


def _message(message: Json, ids: dict[str, str]) -> Json:
    """Ids are made up anew in each run, so a call is known by its place in the conversation."""
    plain = {name: value for name, value in message.items() if value and name != SEALS}
    if calls := calls_of(message):
        plain["tool_calls"] = list(map(_call, calls))
        ids.clear()
        ids.update((call["id"], f"call {place}") for place, call in enumerate(calls))
    if isinstance(answered := plain.get("tool_call_id"), str):
        plain["tool_call_id"] = ids.get(answered, "no call")
    return plain


def _call(call: Json) -> Json:
    arguments = dig(call, "function", "arguments") or dig(call, "custom", "input")
    parsed = as_object(arguments) if isinstance(arguments, str) else None
    return {"name": tool_name(call), "arguments": arguments if parsed is None else parsed}


def _uniform(value: Any, room: int = 300) -> Any:
    if isinstance(value, str):
        return _PICTURE_TYPE.sub("data:image;", value) if value.startswith("data:") else value
    if isinstance(value, dict):
        return {name: _uniform(item, room - 1) for name, item in value.items()} if room else {}
    if isinstance(value, list):
        return [_uniform(item, room - 1) for item in value] if room else []
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _spelled(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def fingerprint(body: Json) -> bytes:
    return hashlib.sha256(_spelled(body).encode()).digest()[:16]


class RequestDigest:
    """Enough of a request to rank many without their files."""

    __slots__ = ("_parts", "_words")

    def __init__(self, body: Json) -> None:
        messages = body["messages"] if body["operation"] == "chat" else []
        parts = [*enumerate(messages), *((name, value) for name, value in body.items() if name != "messages")]
        prompt = body.get("prompt") or body.get("input")
        last = show(messages[-1].get("content") if messages else prompt)
        self._parts = array("q", {hash(_spelled(part)) for part in parts})
        self._words = array("q", set(map(hash, re.findall(r"\w+", last[-1000:])[-_MOST_WORDS:])))

    def likeness(self, other: "RequestDigest") -> float:
        return _overlap(self._parts, other._parts) + _overlap(self._words, other._words)


def _overlap(first: "array[int]", second: "array[int]") -> float:
    shared = len(set(first).intersection(second))
    return shared / (len(first) + len(second) - shared or 1)


def differences(asked: Any, recorded: Any, place: str = "") -> Iterator[str]:
    if isinstance(asked, dict) and isinstance(recorded, dict):
        for name in asked | recorded:
            inner = f"{place}.{name[:_SHOWN]}".removeprefix(".")
            yield from differences(asked.get(name, _ABSENT), recorded.get(name, _ABSENT), inner)
    elif isinstance(asked, list) and isinstance(recorded, list):
        for at, pair in enumerate(zip_longest(asked, recorded, fillvalue=_ABSENT)):
            yield from differences(*pair, f"{place}[{at}]")
    elif asked != recorded or isinstance(asked, bool) != isinstance(recorded, bool):
        start = max(_same_start(asked, recorded) - _SHOWN // 2, 0)
        yield f"`{place}` is {_brief(asked, start)} here and {_brief(recorded, start)} there"


def _same_start(first: Any, second: Any) -> int:
    if not (isinstance(first, str) and isinstance(second, str)):
        return 0
    return next(at for at, (one, other) in enumerate(zip_longest(first, second)) if one != other)


def _brief(value: Any, start: int) -> str:
    if value is _ABSENT:
        return "missing"
    text = value if isinstance(value, str) else show(value)
    part = text[start : start + _SHOWN]
    if start:
        part = f"...{part}"
    if len(text) > start + _SHOWN:
        part += "..."
    return show(part) if isinstance(value, str) else part
