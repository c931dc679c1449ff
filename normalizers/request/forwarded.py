"""A request for a route that weir passes on without knowing its fields."""

from collections.abc import Callable, Iterator
from typing import Any

from normalizers.codec import Json
from normalizers.request.kinds import Request


class ForwardedRequest(Request, frozen=True, kw_only=True):
    """One request for rerank, audio, a tokenizer or the like. `body` is its JSON, or the text fields of its form."""

    operation: str  # type: ignore[misc] # Here it depends on the route.
    method: str
    path: str
    """The route, as a server would have it at its root."""
    query: str = ""
    content_type: str = "application/json"
    uploads: tuple[int, ...] = ()
    """The size of each file in its form."""
    write: Callable[[Json], bytes]
    """Makes the bytes to send from `body`, which by then names the backend's model."""

    def texts(self) -> Iterator[str | list[int]]:
        for name, value in self.body.items():
            if name != "model":
                yield from _texts_in(value)
        yield ""  # The balancer wants a first text, and a request may have none.


def _texts_in(value: Any) -> Iterator[str | list[int]]:
    """Strings and lists of tokens, but no inlined media."""
    if isinstance(value, str):
        if not value.startswith("data:"):
            yield value
    elif isinstance(value, dict):
        for member in value.values():
            yield from _texts_in(member)
    elif isinstance(value, list) and value and all(type(item) is int for item in value):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
