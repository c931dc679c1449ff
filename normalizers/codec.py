"""JSON in and out, without loss.

msgspec does the work. What it refuses but real traffic holds (lone surrogates, `-Infinity`, a byte order mark) takes
the standard library's slower route, and comes out as it went in.
"""

import gc
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

Json = dict[str, Any]
Spare = Mapping[str, "Spare | Callable[[Raw], Any]"]
"""Places in a JSON value, by their keys, each with the function that takes its text. Lists on the way need no key."""

_decode = msgspec.json.Decoder().decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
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
        return json.dumps(value, separators=(",", ":"), default=_parsed_raw).encode()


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
        return json.dumps(value, ensure_ascii=False, default=_parsed_raw)


def as_object(data: bytes | str) -> Json | None:
    """The JSON object that `data` spells, if it is one."""
    try:
        value = loads(data)
    except ValueError:
        return None
    return value if type(value) is dict else None


def loads_sparing(data: bytes, spare: Spare) -> Any:
    """Like `loads`, but what stands at the places in `spare` may stay `Raw`, which `dumps` writes as it is."""
    try:
        if data.find(b"\n", 0, -1) >= 0 or b"\r" in data:  # A line break would end an event of a stream.
            data = msgspec.json.format(data, indent=-1)
        return _sparing(Raw(data.lstrip()), spare)
    except (ValueError, IndexError, RecursionError):
        return loads(data)


def _sparing(raw: Raw, spare: Spare) -> Any:
    if is_list(raw):
        return [_sparing(item, spare) for item in _items(raw)]
    if memoryview(raw)[0] != ord("{"):
        return _decode(raw)
    members: Json = {}
    for key, member in _members(raw).items():
        rule = spare.get(key, _decode)
        members[key] = rule(member) if callable(rule) else _sparing(member, rule)
    return members


def is_list(raw: Raw) -> bool:
    return memoryview(raw)[0] == ord("[")


def raw_items(raw: Raw) -> Any:
    """A list with its items unparsed. Any other value is parsed."""
    return _items(raw) if is_list(raw) else _decode(raw)


def parsed(value: Any) -> Any:
    """For a value that may have stayed `Raw`."""
    return loads(bytes(value)) if type(value) is Raw else value


def _parsed_raw(value: Any) -> Any:
    if type(value) is not Raw:
        raise TypeError(f"{type(value).__name__} is not JSON")
    return parsed(value)


def loads_within(data: bytes, depth: int) -> tuple[Any, int]:
    """The value, and how many values it holds."""
    try:
        value, plain = _decode(data), True
    except (ValueError, RecursionError):
        value, plain = loads(data), False
    return value, check_depth(value, depth, plain)


def check_depth(value: Any, limit: int, plain: bool = False) -> int:
    """Returns how many values it has seen.

    The collector lists a level's members many times faster than a loop does. Text and `plain` numbers have none.
    """
    level, seen = [value], 0
    for _ in range(limit):
        level = gc.get_referents(*(level if plain else _containers(level)))
        if not level:
            return seen
        seen += len(level)
    if _containers(level):
        raise TooDeepError("the JSON is nested too deeply")
    return seen


def _containers(values: list[Any]) -> list[Any]:
    return [value for value in values if type(value) is dict or type(value) is list]
