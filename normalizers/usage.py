"""Token counts from the size of the text and of the media, for when nobody has counted."""

from collections.abc import Callable
from typing import Any

from normalizers.codec import Json
from normalizers.events import Usage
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


def count_by_bytes(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // _BYTES_PER_TOKEN)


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
    completion = (given and given.completion) or count(output.decode())
    return Usage(prompt, completion, prompt + completion, {"estimated": True})


def stated_limit(request: Request) -> int | None:
    """The output limit. Servers differ on which spelling wins, so it is the highest."""
    limits = [request.body[name] for name in _OUTPUT_LIMITS if type(request.body.get(name)) is int]
    if not limits or min(limits) <= 0 or (isinstance(request, Generation) and not request.max_tokens):
        return None
    return min(int(max(limits)), _MOST_OUTPUT)


def how_many(value: Any) -> int:
    """A field such as `n`, which in a form is text."""
    text = str(value).strip().removesuffix(".0")
    return max(int(text[:9]), 1) if text.isdecimal() else 1


def sequences(request: Request) -> int:
    """How many replies the model writes, with those that a search throws away."""
    body = request.body
    each = max(how_many(body.get(name)) for name in ("n", "best_of", "n_cmpl"))
    prompts = body.get("prompt")
    is_batch = isinstance(prompts, list) and bool(prompts) and not isinstance(prompts[0], int)
    return each * len(body["prompt"]) if is_batch else each


def expected_usage(request: Request) -> Usage:
    """Before the request is sent."""
    output = 0
    if isinstance(request, Generation):
        output = (stated_limit(request) or UNSTATED_OUTPUT) * sequences(request)
    return Usage(rough_usage(None, request, b"").prompt, min(output, _MOST_OUTPUT))
