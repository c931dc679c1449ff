"""Typed access to a JSON object. A null field counts as missing, and a wrong one is a 400 that names it."""

import json
from typing import Any, TypeVar

from aiohttp import web

from local_engine.errors import RequestError, brief

T = TypeVar("T")

KINDS: dict[type, str] = {bool: "true or false", str: "a string", list: "a list", dict: "an object"}


class Fields:
    """One object of a request's body, and the path to it."""

    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, dict):
            raise RequestError(f"{path or 'The request body'} must be a JSON object.", path or None)
        self.raw: dict[str, Any] = value
        self._prefix = f"{path}." if path else ""

    def __contains__(self, name: str) -> bool:
        return self.raw.get(name) is not None

    def wrong(self, name: str, expected: str) -> RequestError:
        return RequestError(f"{self._prefix}{name} must be {expected}.", self._prefix + name)

    def get(self, name: str, default: T) -> T:
        """A field of the same type as `default`."""
        value = self.raw[name] if name in self else default
        if not isinstance(value, type(default)):
            raise self.wrong(name, KINDS[type(default)])
        return value

    def child(self, name: str) -> "Fields":
        return Fields(self.raw[name] if name in self else {}, self._prefix + name)

    def children(self, name: str) -> list["Fields"]:
        items = self.get(name, list[object]())
        return [Fields(item, f"{self._prefix}{name}[{index}]") for index, item in enumerate(items)]

    def number(self, name: str, default: float, low: float, high: float) -> float:
        value = self.raw[name] if name in self else default
        if type(value) not in (int, float) or not low <= value <= high:
            raise self.wrong(name, f"a number from {low:g} to {high:g}")
        return float(value)

    def integer(self, name: str, default: int, low: int, high: int | None = None) -> int:
        value = self.raw[name] if name in self else default
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int or value < low or (high is not None and value > high):
            upper = "up" if high is None else f"to {high}"
            raise self.wrong(name, f"a whole number from {low} {upper}")
        return value


async def read_body(http: web.Request) -> Fields:
    try:
        return Fields(json.loads(await http.read()))
    except (ValueError, RecursionError) as error:
        raise RequestError(f"The request body is not valid JSON: {brief(error)}.") from error
