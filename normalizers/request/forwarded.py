"""A request for a route that weir passes on without knowing its fields."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from normalizers.codec import Json
from normalizers.request.kinds import Request

_DATA_URL = re.compile(r"data:(?:image|audio|video)/[^,]{1,100};base64,[\w+/=\r\n-]*+", re.ASCII)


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
        yield from _leaves(self.body.get("prompt"))  # Whatever it looks like.
        yield from (value for value in self._values() if not _is_media(value))
        yield ""  # The balancer wants a first text, and a request may have none.

    def media(self) -> Iterator[str]:
        """Its `data:` URLs."""
        return (str(value) for value in self._values() if _is_media(value))

    def _values(self) -> Iterator[str | list[int]]:
        return _leaves({name: value for name, value in self.body.items() if name not in ("model", "prompt")})


class NestedOptions(NamedTuple):
    """Where a route has the parameters that a chat has at its top. Presets and budgets go by a chat's names."""

    group: str
    names: Mapping[str, str]
    """A chat's name for each."""

    def lifted(self, body: Json) -> Json:
        """The body with those parameters at its top. What stood there under their names, the server would ignore."""
        options = self._options(body)
        rest = {name: value for name, value in body.items() if name not in self.names.values()}
        return rest | {name: options[own] for own, name in self.names.items() if own in options}

    def restored(self, body: Json) -> Json:
        """The reverse. The group comes last, so that it wins at a server that reads keys in any case."""
        options = {own: value for own, value in self._options(body).items() if own not in self.names}
        options |= {own: body[name] for own, name in self.names.items() if name in body}
        if not options and not self._options(body):
            return body
        rest = {name: value for name, value in body.items() if name not in (self.group, *self.names.values())}
        return rest | {self.group: options}

    def _options(self, body: Json) -> Json:
        options = body.get(self.group)
        return options if isinstance(options, dict) else {}


def _is_media(value: str | list[int]) -> bool:
    return isinstance(value, str) and _DATA_URL.fullmatch(value) is not None


def _leaves(value: Any) -> Iterator[str | list[int]]:
    """Strings, and lists of tokens."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for member in value.values():
            yield from _leaves(member)
    elif isinstance(value, list) and value and all(type(item) is int for item in value):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
