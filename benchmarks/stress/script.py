"""What a request tells the backend to do."""

import re
from enum import StrEnum, auto
from typing import Self

from msgspec import Struct
from msgspec.json import decode, encode

MARK = re.compile(rb"\((\w+#\d+)\)")
_OPENER = "script:"


class Form(StrEnum):
    TEXT = auto()
    THOUGHT = auto()
    """Text, after reasoning in tags."""
    CALL = auto()
    TEXT_CALL = auto()
    """A call that is written as markup."""

    @property
    def is_call(self) -> bool:
        return self in (Form.CALL, Form.TEXT_CALL)


class Fault(StrEnum):
    STATUS = auto()
    """A proxy's page, with status 502."""
    NOT_HTTP = auto()
    RESET = auto()
    EARLY_END = auto()
    """The body ends as HTTP says that it should, but the reply does not."""
    STALL = auto()
    GARBAGE = auto()
    """In place of one word. The rest follows as if nothing had happened."""
    ERROR = auto()
    """The same, with an error event."""


class Script(Struct, frozen=True, omit_defaults=True):
    number: int
    words: int = 8
    padding: int = 0
    """Characters added to each word."""
    form: Form = Form.TEXT
    gap: float = 0
    """Seconds before each word. With none, all go in one write."""
    held: bool = False
    """Halfway through, it waits while the backend is told to hold."""
    fault: Fault | None = None
    fault_at: int = 0
    """Words that are sent first."""
    least_bytes: int = 0
    """The backend refuses a shorter request."""

    def prompt(self) -> str:
        return _OPENER + encode(self).decode()

    @classmethod
    def of(cls, prompt: str) -> Self:
        return decode(prompt.rpartition(_OPENER)[2], type=cls)

    def mark(self, key: str) -> str:
        """The key's name is not in the prompt, so that a cache that mixes up keys is found out."""
        return f"{key}#{self.number}"

    def said(self, key: str) -> list[str]:
        mark, padding = self.mark(key), "x" * self.padding
        return [f"({mark})水{i}{padding}" + (" " if i < self.words - 1 else ".") for i in range(self.words)]
