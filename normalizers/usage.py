"""Token counts from the size of the text, for when nobody has counted."""

from collections.abc import Callable

from normalizers.events import Usage
from normalizers.request.kinds import ChatRequest, Request

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4


def count_by_bytes(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


def rough_usage(
    given: Usage | None, request: Request, output: bytes | bytearray, count: Callable[[str], int] = count_by_bytes
) -> Usage:
    """Fills in whatever `given` lacks."""
    prompt = given.prompt if given else 0
    if not prompt:
        prompt = sum(count(text) if isinstance(text, str) else len(text) for text in request.texts())
        prompt += _TOKENS_PER_MESSAGE * len(request.messages) if isinstance(request, ChatRequest) else 0
    completion = (given and given.completion) or count(output.decode())
    return Usage(prompt, completion, prompt + completion, {"estimated": True})
