"""The old config, read in a way that remembers which of its entries were carried over."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gateway.config.values import FOREIGN_VARIABLE, Location, Unquoted, as_json


@dataclass
class Tally:
    """What has become of the entries of one file."""

    variables: dict[str, str] = field(default_factory=dict)
    """Those that the file itself sets."""
    taken: set[Location] = field(default_factory=set)
    remarks: dict[Location, str] = field(default_factory=dict)
    """Why an entry was left behind, where there is more to say than that weir has no such thing."""


@dataclass(frozen=True)
class Entry:
    """One value and its place. One that is missing is false, and so is all within it."""

    value: Any
    location: Location
    tally: Tally

    def __bool__(self) -> bool:
        return self.value not in (None, "", [], {})

    def __getitem__(self, key: str) -> "Entry":
        member = self.value.get(key) if isinstance(self.value, dict) else None
        return Entry(member, (*self.location, key), self.tally)

    def __iter__(self) -> Iterator["Entry"]:
        items = self.value if isinstance(self.value, list) else []
        return (Entry(item, (*self.location, at), self.tally) for at, item in enumerate(items))

    def members(self) -> dict[str, "Entry"]:
        return {key: self[key] for key in self.value} if isinstance(self.value, dict) else {}

    def take(self) -> Any:
        """The value as weir's config would have it."""
        self.tally.taken.add(self.location)
        return self._rewritten(as_json(self.value))

    def text(self) -> str:
        """The same, for a name or a key, which may look like a number."""
        if not isinstance(self.value, str):
            return ""
        self.tally.taken.add(self.location)
        return str(self._rewritten(str(self.value)))

    def resolved(self) -> str | None:
        """Text that is needed now. None if it is a variable that is not set."""
        text = str(self.value).strip() if isinstance(self.value, str) else ""
        if not text.startswith(FOREIGN_VARIABLE):
            return text
        name = text.removeprefix(FOREIGN_VARIABLE)
        return self.tally.variables.get(name) or os.environ.get(name)

    def number(self) -> Any:
        """A number or a variable. Anything else is left behind, and gives None."""
        value = as_json(Unquoted(self.value.strip())) if isinstance(self.value, str) else None
        if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
            self.take()
            return value
        if isinstance(value, str) and value.startswith(FOREIGN_VARIABLE):
            return self.take()
        if self:
            self.leave("it is not a number")
        return None

    def flag(self) -> bool:
        self.take()
        return str(self.value).lower() in ("true", "yes", "on", "1")

    def leave(self, why: str) -> None:
        if self:
            self.tally.remarks[self.location] = why

    def left_behind(self) -> Iterator[tuple[Location, str]]:
        """The outermost entries that were not carried over, though the file's sections go entry by entry."""
        if self.location in self.tally.remarks:
            yield self.location, self.tally.remarks[self.location]
        elif self and self.location not in self.tally.taken:
            inner = [*self.members().values(), *self]
            if inner and (len(self.location) < 2 or self._is_touched()):
                for entry in inner:
                    yield from entry.left_behind()
            else:
                yield self.location, "weir has no such setting"

    def _is_touched(self) -> bool:
        if self.location in self.tally.taken or self.location in self.tally.remarks:
            return True
        return any(entry._is_touched() for entry in (*self.members().values(), *self))

    def _rewritten(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._rewritten(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self._rewritten, value))
        if not isinstance(value, str):
            return value
        if not value.startswith(FOREIGN_VARIABLE):
            return literal(value)
        name = value.removeprefix(FOREIGN_VARIABLE).strip()
        if name not in self.tally.variables:
            return f"${{{name}}}"
        self.tally.taken.add(("environment_variables", name))
        return literal(self.tally.variables[name])


def literal(text: str) -> str:
    """Text that weir's config will not read as a variable."""
    return text.replace("${", "$${")
