"""A recording, field by field. `docs/reference/recording.md` describes it.

Every later release must open what this one writes. A field with a default may be added; none may change its meaning.
"""

from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from normalizers.codec import Json, dumps
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Request

VERSION = 1
MASK = "[secret]"
"""Stands where a secret stood, with as many asterisks after it as keep the length."""
KINDS: dict[str, type[Request]] = {kind.operation: kind for kind in (ChatRequest, CompletionRequest, EmbeddingRequest)}

_DEEPEST_INDENT = 7


class Chunk(Struct, omit_defaults=True, gc=False):
    """One read."""

    ms: float = 0
    text: str = ""
    base64: bytes = b""

    @classmethod
    def of(cls, seconds: float, data: bytes) -> Self:
        ms = round(seconds * 1000, 1)
        try:
            return cls(ms, data.decode())
        except UnicodeDecodeError:
            return cls(ms, base64=data)

    @property
    def data(self) -> bytes:
        return self.base64 or self.text.encode(errors="surrogatepass")


class Exchange(Struct, kw_only=True):
    """One HTTP request to a backend, and its answer."""

    path: str = ""
    sent: Json = {}
    inputs: Annotated[int, Meta(ge=1)] | None = None
    """How many of an embedding request's inputs it carried."""
    status: int | None = None
    headers: dict[str, str] = {}
    chunks: list[Chunk] = []
    end: Literal["complete", "interrupted", "too_large"]


class Failure(Struct, kw_only=True):
    """How an attempt failed, as weir put it."""

    status: Annotated[int, Meta(ge=400, le=599)]
    code: str | None = None
    message: str
    retryable: bool = False


class Attempt(Struct, kw_only=True):
    """One try at one backend, with what weir knew of it then."""

    backend: str = ""
    type: str
    model: str
    issuer: str | None = None
    stream: bool = False
    relayed: str | None = None
    """The vendor's route, if the client's request went there untranslated."""
    profile: str | None = None
    profile_changes: Json = {}
    needs: list[str] = []
    opened: str | None = None
    repairs: list[str] = []
    outcome: Literal["succeeded", "failed", "abandoned"]
    error: Failure | None = None
    exchanges: Annotated[list[Exchange], Meta(min_length=1)]

    @property
    def api(self) -> str:
        """The one that was relayed."""
        return (self.relayed or "").partition("/")[0]

    @property
    def only_counts(self) -> bool:
        return (self.relayed or "").endswith("/count_tokens")


class Recording(Struct, kw_only=True):
    """One client's request, and every attempt to answer it."""

    weir_recording: int
    time: str = ""
    request_id: str = ""
    operation: str
    request: Json
    attempts: Annotated[list[Attempt], Meta(min_length=1)]

    @property
    def asked(self) -> Request:
        return KINDS[self.operation](self.request)

    def written(self) -> bytes:
        return _laid_out(self, 0) + b"\n"


def _laid_out(value: Any, depth: int) -> bytes:
    """JSON with a line for each chunk and each message, so that it reads well and changes by whole lines."""
    if isinstance(value, Chunk):
        return msgspec.json.encode(value)
    if isinstance(value, Struct):
        value = _given(value)
    if not isinstance(value, dict | list):
        return dumps(value)
    members = value.values() if isinstance(value, dict) else value
    if depth >= _DEEPEST_INDENT or not any(isinstance(member, dict | list | Struct) for member in members):
        return dumps(value)
    indent, lines = b"\n" + b"  " * depth, [_laid_out(member, depth + 1) for member in members]
    if isinstance(value, dict):
        lines = [b"%b: %b" % (dumps(name), line) for name, line in zip(value, lines, strict=True)]
    opener, closer = (b"{", b"}") if isinstance(value, dict) else (b"[", b"]")
    return opener + b",".join(indent + b"  " + line for line in lines) + indent + closer


def _given(struct: Struct) -> Json:
    fields = msgspec.structs.asdict(struct)
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
