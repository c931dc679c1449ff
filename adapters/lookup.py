"""Looks things up in JSON that may have any shape."""

from typing import Any

from normalizers.codec import show


def dig(value: Any, *path: str | int) -> Any:
    """What stands at `path`, or None."""
    for step in path:
        if isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def as_text(value: Any) -> str:
    """A text as it is, nothing for null, and any other value as JSON."""
    if type(value) is str:
        return value
    return "" if value is None else show(value)


def string(value: Any) -> str:
    """For a value whose loss would change the reply. Raises TypeError unless it is a string or null."""
    if value is None or type(value) is str:
        return value or ""
    raise TypeError


def list_at(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def count_at(value: Any, *path: str | int) -> int:
    found = dig(value, *path)
    return int(found) if type(found) in (int, float) and 0 < found < 1e15 else 0
