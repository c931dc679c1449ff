"""The shape of nearly every chunk of a stream: one choice, with one more piece of text, reasoning or arguments.

A chunk of this shape is parsed straight into these structs, at a third of the usual cost. Any other field, and any
value where only null is listed, fails the parse. Then the chunk is read in full, so the result is always the same.
"""

from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

_UNREAD = Raw()
_Count = Annotated[int, Meta(ge=0, le=1 << 31)]


class _Plain(Struct, forbid_unknown_fields=True, gc=False):
    """It takes no field but those that are listed."""


class Function(_Plain):
    """More of a call's arguments."""

    arguments: str
    name: None = None


class Call(_Plain):
    """It goes on with a call that has begun."""

    index: int
    function: Function
    id: None = None
    type: Literal["function"] | None = None


class Delta(_Plain):
    """What a chunk adds to a chat's message."""

    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: tuple[Call] | None = None
    role: None = None
    refusal: None = None


class Choice(_Plain):
    """It has a `delta` in a chat, and a `text` in a completion."""

    index: int = 0
    delta: Delta | None = None
    text: str | None = None
    finish_reason: None = None
    stop_reason: None = None
    matched_stop: None = None
    logprobs: None = None
    token_ids: None = None
    prompt_token_ids: None = None


class Counts(_Plain):
    """The tokens so far, which some servers tell in every chunk."""

    prompt_tokens: _Count
    completion_tokens: _Count
    total_tokens: int


class Chunk(_Plain):
    """One event of the stream."""

    choices: tuple[Choice]
    object: Literal["chat.completion.chunk", "text_completion"] | None = None
    usage: Counts | None = None
    system_fingerprint: str | None = None
    service_tier: str | None = None
    id: Raw = _UNREAD
    created: Raw = _UNREAD
    model: Raw = _UNREAD
    obfuscation: Raw = _UNREAD


class _TextDelta(_Plain):
    """Text, and nothing else."""

    content: str


class _TextChoice(_Plain):
    """The first choice of a chat, going on."""

    delta: _TextDelta
    index: Literal[0] = 0
    finish_reason: None = None
    logprobs: None = None
    token_ids: None = None


class _OneChoice(_Plain, array_like=True):
    """A list of one, whose item has a name."""

    only: _TextChoice


class _TextChunk(_Plain):
    """The plainest chunk of all."""

    choices: _OneChoice
    object: Literal["chat.completion.chunk"] | None = None
    id: Raw = _UNREAD
    created: Raw = _UNREAD
    model: Raw = _UNREAD


_parse_text = msgspec.json.Decoder(_TextChunk).decode
_text_of = attrgetter("choices.only.delta.content")
parse = msgspec.json.Decoder(Chunk).decode
NOT_PLAIN = (msgspec.DecodeError, UnicodeError, RecursionError)
"""What `parse` raises."""


def leading_texts(frames: list[bytes]) -> list[str]:
    """The texts of a chat's frames, up to the first that holds anything else. No Python runs for a frame."""
    texts: list[str] = []
    with suppress(*NOT_PLAIN):
        texts.extend(map(_text_of, map(_parse_text, frames)))
    return texts
