"""Token counts from the size of the text and of the media, for when nobody has counted."""

import math
import string
from collections.abc import Callable, Iterator
from typing import Any

from normalizers.codec import Json, show
from normalizers.events import Usage
from normalizers.request.history import reasoning_of
from normalizers.request.kinds import ChatRequest, Generation, Request

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
UNSTATED_OUTPUT = 256
_MOST_OUTPUT = 10**9
IMAGE_TOKENS = 1500
"""Most models take between a few hundred and a few thousand, whatever the file's size."""
_VIDEO_TOKENS = 10_000
_AUDIO_BYTES_PER_TOKEN = 500
"""About 30 tokens for a second of MP3."""
_DOCUMENT_BYTES_PER_TOKEN = 150
_LEAST_AUDIO_TOKENS = 100
_OUTPUT_LIMITS = ("n_predict", "max_completion_tokens", "max_tokens")
_TOKENS_PER_DIGIT = 0.75
"""Many tokenizers take each digit alone, and others up to three."""
_TOKENS_PER_MARK = 0.5
_DIGITS, _MARKS = string.digits.encode(), string.punctuation.encode()
_SLICE = 1 << 20
_ALSO_IN_PROMPT = ("response_format", "suffix", "documents", "chat_template", "chat_template_kwargs")
"""On some servers."""


def count_by_bytes(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // _BYTES_PER_TOKEN)


def count_cautiously(text: str) -> int:
    """For what a key is held to. A table of numbers has up to four times the tokens of prose of its size."""
    tokens = 0.0
    for at in range(0, len(text), _SLICE):
        piece = text[at : at + _SLICE].encode(errors="replace")
        no_digits = piece.translate(None, _DIGITS)
        words = no_digits.translate(None, _MARKS)
        tokens += (len(piece) - len(no_digits)) * _TOKENS_PER_DIGIT
        tokens += (len(no_digits) - len(words)) * _TOKENS_PER_MARK
        tokens += len(words) / _BYTES_PER_TOKEN
    return math.ceil(tokens)


def count_output(output: bytes | bytearray, chunks: int) -> int:
    """Of a stream. A chunk has at least one token, however short."""
    return max(len(output) // _BYTES_PER_TOKEN, chunks)


def audio_tokens(size: int) -> int:
    return max(size // _AUDIO_BYTES_PER_TOKEN, _LEAST_AUDIO_TOKENS)


def _part_tokens(part: Json) -> int:
    """Of a part of a message that is not text."""
    kind = str(part.get("type"))
    if "image" in kind:
        return IMAGE_TOKENS
    if "video" in kind:
        return _VIDEO_TOKENS
    source = part.get(kind)
    members = source.values() if isinstance(source, dict) else [source]
    size = sum(len(member) for member in members if isinstance(member, str)) * 3 // 4  # It is base64.
    if "audio" in kind:
        return audio_tokens(size)
    if kind == "file":
        return max(size // _DOCUMENT_BYTES_PER_TOKEN, IMAGE_TOKENS)
    return size // _BYTES_PER_TOKEN


def _media_tokens(request: ChatRequest) -> int:
    contents = (message.get("content") for message in request.messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return sum(_part_tokens(part) for part in parts if part.get("type") != "text")


def rough_usage(
    given: Usage | None, request: Request, output: bytes | bytearray, count: Callable[[str], int] = count_by_bytes
) -> Usage:
    """Fills in whatever `given` lacks."""
    prompt = given.prompt if given else 0
    if not prompt:
        prompt = sum(count(text) if isinstance(text, str) else len(text) for text in request.texts())
        if isinstance(request, ChatRequest):
            prompt += _TOKENS_PER_MESSAGE * len(request.messages) + _media_tokens(request)
    completion = given.completion if given else 0
    if not completion:
        completion = count(output.decode())
    return Usage(prompt, completion, prompt + completion, {"estimated": True})


def cautious_usage(given: Usage | None, request: Request, output: bytes | bytearray) -> Usage:
    """Like `rough_usage`, for a reservation or for a client that left. It takes in all that a model may read."""
    usage = rough_usage(given, request, output, count_cautiously)
    if given and given.prompt:
        return usage
    prompt = usage.prompt + sum(map(count_cautiously, _possible_texts(request)))
    return Usage(prompt, usage.completion, prompt + usage.completion, usage.extra)


def _possible_texts(request: Request) -> Iterator[str]:
    """What some servers put into the prompt besides its texts. Reasoning stays for the turn that is under way."""
    if not isinstance(request, Generation):
        return
    for name in _ALSO_IN_PROMPT:
        if request.body.get(name):
            yield show(request.body[name])
    if isinstance(request, ChatRequest):
        for message in reversed(request.messages):
            if message["role"] == "user":
                return
            yield reasoning_of(message)


def stated_limit(request: Request) -> int | None:
    """The output limit. Servers differ on which spelling wins, so it is the highest."""
    limits = [request.body[name] for name in _OUTPUT_LIMITS if type(request.body.get(name)) is int]
    if not limits or min(limits) <= 0:
        return None
    if isinstance(request, Generation) and not request.max_tokens:
        return None  # Only some servers read `n_predict`.
    return min(int(max(limits)), _MOST_OUTPUT)


def how_many(value: Any) -> int:
    """A field such as `n`, which in a form is text."""
    text = str(value).strip().removesuffix(".0")
    return max(int(text[:9]), 1) if text.isdecimal() else 1


def sequences(request: Request) -> int:
    """How many replies the model writes, with those that a search throws away."""
    body = request.body
    each = max(how_many(body.get(name)) for name in ("n", "best_of", "n_cmpl"))
    return each * _batch_size(body)


def _batch_size(body: Json) -> int:
    """A list of tokens is one prompt, and a list of messages is one conversation."""
    prompts, chats = body.get("prompt"), body.get("messages")
    if isinstance(prompts, list) and prompts and not isinstance(prompts[0], int):
        return len(prompts)
    if isinstance(chats, list) and chats and isinstance(chats[0], list):
        return len(chats)
    return 1


def expected_usage(request: Request) -> Usage:
    """Before the request is sent."""
    output = 0
    if isinstance(request, Generation):
        output = (stated_limit(request) or UNSTATED_OUTPUT) * sequences(request)
    return Usage(cautious_usage(None, request, b"").prompt, min(output, _MOST_OUTPUT))
