"""JSON in and out, without loss.

msgspec does the work. What it refuses but real traffic holds (lone surrogates, `-Infinity`, a byte order mark) takes
the standard library's slower route, and comes out as it went in.
"""

import gc
import json
import math
from typing import Any

import msgspec

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_LINE_BREAKS = [(char.encode(), f"\\u{ord(char):04x}".encode()) for char in "\x85\u2028\u2029"]


class TooDeepError(ValueError):
    """The value is nested more deeply than is allowed."""


class _Unbounded(float):
    """An infinity or NaN. msgspec would write a plain one as null; it refuses a subclass."""


def _number(text: str) -> float:
    value = float(text)
    return value if math.isfinite(value) else _Unbounded(value)


def loads(data: bytes | str) -> Any:
    """Raises ValueError, and nothing else, for bad input."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(data, parse_constant=_number, parse_float=_number)
    except RecursionError:
        raise TooDeepError("the JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, UnicodeError):
        return json.dumps(value, separators=(",", ":")).encode()


def without_odd_breaks(data: bytes) -> bytes:
    """JSON allows three line breaks raw, but many readers of a stream split lines at them."""
    for raw, escaped in () if data.isascii() else _LINE_BREAKS:
        data = data.replace(raw, escaped)
    return data


def show(value: Any) -> str:
    """JSON as models write and read it: spaced, with letters unescaped."""
    try:
        return msgspec.json.format(_encode(value), indent=0).decode()
    except (TypeError, UnicodeError):
        return json.dumps(value, ensure_ascii=False)


def as_object(data: bytes | str) -> Json | None:
    """The JSON object that `data` spells, if it is one."""
    try:
        value = loads(data)
    except ValueError:
        return None
    return value if type(value) is dict else None


def loads_within(data: bytes, depth: int) -> Any:
    try:
        value, plain = _decode(data), True
    except (ValueError, RecursionError):
        value, plain = loads(data), False
    check_depth(value, depth, plain)
    return value


def check_depth(value: Any, limit: int, plain: bool = False) -> None:
    """The collector lists a level's members many times faster than a loop does. Text and `plain` numbers have none."""
    level = [value]
    for _ in range(limit):
        if not (level := gc.get_referents(*(level if plain else _containers(level)))):
            return
    if _containers(level):
        raise TooDeepError("the JSON is nested too deeply")


def _containers(values: list[Any]) -> list[Any]:
    return [value for value in values if type(value) is dict or type(value) is list]
