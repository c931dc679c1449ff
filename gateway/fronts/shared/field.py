"""Reads a client's JSON. A value of the wrong type is refused under its own path, and null counts as left out."""

from collections.abc import Iterator
from typing import Any, TypeVar

from normalizers.codec import Json
from normalizers.errors import invalid, quoted
from normalizers.request.shapes import missing

_Value = TypeVar("_Value")
_KINDS = {str: "a string", bool: "true or false", int: "an integer", list: "a list", dict: "an object"}
_LONGEST_NAME = 256


class JsonField:
    """Where a method takes a default, a value without one is required."""

    __slots__ = ("path", "value")

    def __init__(self, value: Any, path: str = "") -> None:
        self.value, self.path = value, path

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, name: str) -> "JsonField":
        fields = self.value if type(self.value) is dict else self.object({})
        return JsonField(fields.get(name), f"{self.path}.{name}" if self.path else name)

    def __iter__(self) -> Iterator["JsonField"]:
        return (JsonField(item, f"{self.path}[{at}]") for at, item in enumerate(self._as(list, [])))

    def required(self) -> "JsonField":
        if self.value is None:
            raise missing(self.path)
        return self

    def object(self, default: Json | None = None) -> Json:
        return self._as(dict, default)

    def text(self, default: str | None = None) -> str:
        return self.value if type(self.value) is str else self._as(str, default)

    def flag(self, default: bool) -> bool:
        if isinstance(self.value, str) and self.value.lower() in ("true", "false"):
            return self.value.lower() == "true"
        return self._as(bool, default)

    def count(self) -> int:
        number = int(self.value) if type(self.value) is float and self.value.is_integer() else self._as(int, None)
        if number < 0:
            raise invalid(self.path, f"`{self.path}` must not be negative.")
        return number

    def name(self) -> str:
        name = self.text()
        if not 0 < len(name) <= _LONGEST_NAME:
            raise invalid(self.path, f"`{self.path}` must have 1 to {_LONGEST_NAME} characters.")
        return name

    def one_of(self, *words: str) -> str:
        if (word := self.text()) not in words:
            raise invalid(self.path, f"`{self.path}` must be one of {', '.join(words)}, not {quoted(word)}.")
        return word

    def parts(self, text_field: str, **others: str) -> list["JsonField"]:
        """A list of objects. A string stands for one object, which has it in `text_field`."""
        if isinstance(self.value, str):
            return [JsonField({**others, text_field: self.value}, self.path)]
        if self and not isinstance(self.value, list):
            raise invalid(self.path, f"`{self.path}` must be a string or a list.", "invalid_type")
        return list(self)

    def _as(self, kind: type[_Value], default: _Value | None) -> _Value:
        if type(self.value) is kind:
            return self.value
        if self.value is not None:
            raise invalid(self.path, f"`{self.path}` must be {_KINDS[kind]}.", "invalid_type")
        if default is None:
            raise missing(self.path)
        return default
