"""A multipart form, cut at its boundaries and put together again, so that its files stay as they came."""

from collections import defaultdict
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from typing import NamedTuple

from normalizers.codec import Json, show
from normalizers.errors import GatewayError, invalid

_MOST_PARTS = 1000
_LONGEST_HEAD = 1 << 14
_LONGEST_TEXT = 1 << 20
"""A longer field is passed on unread, as a file is."""


class _Part(NamedTuple):
    """One field or file, from the end of a boundary to the start of the next."""

    name: str
    text: str | None
    """None for a file."""
    data: memoryview


def _malformed(problem: str) -> GatewayError:
    return invalid(None, f"The request's form is not valid: {problem}.", "invalid_body")


class Form:
    """A request's form. `fields` has the last value of each text field."""

    def __init__(self, content_type: str, data: bytes) -> None:
        header = Message()
        header["Content-Type"] = content_type
        boundary = header.get_boundary() if content_type.isascii() else None
        if not boundary:
            raise _malformed("its `Content-Type` names no boundary")
        self._boundary = b"\r\n--" + boundary.encode(errors="replace")
        self._parts = list(self._split(data))
        self.fields: Json = {part.name: part.text for part in self._parts if part.text is not None}
        self.uploads = tuple(len(part.data) for part in self._parts if part.text is None)

    def all_values(self) -> dict[str, list[str]]:
        """Of the text fields. `name[]` and `name[0]` count as `name`, as they do at many servers."""
        values = defaultdict(list)
        for part in self._parts:
            if part.text is not None:
                values[part.name.partition("[")[0]].append(part.text)
        return values

    def write(self, fields: Json) -> bytes:
        """The form with these text fields. Parts whose value is unchanged are copied as they are."""
        changed = {name: value for name, value in fields.items() if self.fields.get(name) != value}
        removed = self.fields.keys() - fields.keys()
        if "model" in fields:  # A form may name several, and the server must see none but the one that was checked.
            changed["model"] = fields["model"]
        parts: list[bytes | memoryview] = [_field(name, value) for name, value in changed.items()]
        parts += [part.data for part in self._parts if part.name not in changed and part.name not in removed]
        first = self._boundary.lstrip()
        return b"".join((first, *(piece for part in parts for piece in (part, self._boundary)), b"--\r\n"))

    def _split(self, data: bytes) -> Iterator[_Part]:
        first = self._boundary.lstrip()
        start = data.find(first)
        if start < 0:
            raise _malformed("the boundary that its `Content-Type` names is not in it")
        start += len(first)
        for _ in range(_MOST_PARTS + 1):
            if data.startswith(b"--", start):
                return
            end = data.find(self._boundary, start)
            if end < 0:
                raise _malformed("it ends before its last boundary")
            yield _part(data, start, end)
            start = end + len(self._boundary)
        raise _malformed(f"it has more than {_MOST_PARTS} parts")


def _part(data: bytes, start: int, end: int) -> _Part:
    head_end = data.find(b"\r\n\r\n", start, min(end + 2, start + _LONGEST_HEAD))
    if head_end < 0:
        raise _malformed("a part's headers do not end")
    head = BytesHeaderParser().parsebytes(data[start:head_end].lstrip())
    name = head.get_param("name", header="Content-Disposition")
    if not isinstance(name, str):
        raise _malformed("a part has no name")
    text = None
    if head.get_param("filename", header="Content-Disposition") is None and end - head_end <= _LONGEST_TEXT:
        text = data[head_end + 4 : end].decode(errors="replace")
    return _Part(name, text, memoryview(data)[start:end])


def _field(name: str, value: object) -> bytes:
    text = value if isinstance(value, str) else show(value)
    if name == "model" and not text.isprintable():  # Under a wildcard the client chose it, and it could hold a part.
        raise invalid("model", "`model` is not a model's name.")
    return f'\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}'.encode(errors="replace")
