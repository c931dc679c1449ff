"""Token counts from the size of the text, for when nobody has counted."""

from collections.abc import Callable

from normalizers.events import Usage
from normalizers.request.kinds import ChatRequest, Generation, Request

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_UNSTATED_OUTPUT = 256
_MOST_OUTPUT = 10**9


def count_by_bytes(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


def rough_usage(
    given: Usage | None, request: Request, output: bytes | bytearray, count: Callable[[str], int] = count_by_bytes
) -> Usage:
    """Fills in whatever `given` lacks."""
    prompt = given.prompt if given else 0
    if not prompt:
        prompt = sum(count(text) if isinstance(text, str) else len(text) for text in request.texts())
        if isinstance(request, ChatRequest):
            prompt += _TOKENS_PER_MESSAGE * len(request.messages)
    completion = (given and given.completion) or count(output.decode())
    return Usage(prompt, completion, prompt + completion, {"estimated": True})


def expected_usage(request: Request) -> Usage:
    """Before the request is sent."""
    output = 0
    if isinstance(request, Generation):
        output = (request.max_tokens or _UNSTATED_OUTPUT) * request.choices
    return Usage(rough_usage(None, request, b"").prompt, min(output, _MOST_OUTPUT))
