"""The `context` with which a client of `/api/generate` goes on with a conversation.

Ollama's holds tokens, which only it can read. weir's holds the messages, so that any backend can go on from it.
"""

import struct

from gateway.fronts.shared.field import JsonField
from normalizers.codec import Json, dumps, loads
from normalizers.errors import invalid

_MARK = b"weir"


def pack(messages: list[Json]) -> list[int]:
    data = _MARK + dumps(messages)
    data += b" " * (-len(data) % 4)
    return list(struct.unpack(f"<{len(data) // 4}i", data))


def is_foreign(context: object) -> bool:
    """Whether it holds tokens, as one does that Ollama itself gave."""
    return isinstance(context, list) and context[:1] not in ([], [int.from_bytes(_MARK, "little")])


def unpack(context: JsonField) -> list[Json]:
    if not context.value:
        return []
    try:
        data = struct.pack(f"<{len(context.value)}i", *context.value)
        messages = loads(data.removeprefix(_MARK)) if data.startswith(_MARK) else None
    except (struct.error, TypeError, ValueError):
        messages = None
    if not isinstance(messages, list):
        raise invalid("context", "`context` is not from one of this gateway's replies. Leave it out to start afresh.")
    return [{"role": each["role"].text(), "content": each["content"].text()} for each in JsonField(messages, "context")]
