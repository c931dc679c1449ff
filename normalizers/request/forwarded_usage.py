"""What a forwarded request costs in tokens, by estimate."""

from normalizers.events import Usage
from normalizers.request.forwarded import ForwardedRequest
from normalizers.usage import (
    IMAGE_TOKENS,
    UNSTATED_OUTPUT,
    audio_tokens,
    cautious_usage,
    how_many,
    sequences,
    stated_limit,
)


def forwarded_usage(request: ForwardedRequest, generates: bool) -> Usage:
    """Before the request is sent. Few servers count tokens on these routes, so it is often what is paid, too."""
    body, prompt = request.body, cautious_usage(None, request, b"").prompt
    prompt += sum(map(_inlined_tokens, request.media()))
    if request.operation == "images":
        prompt += IMAGE_TOKENS * len(request.uploads)
        return Usage(prompt, IMAGE_TOKENS * how_many(body.get("n")))
    prompt += sum(map(audio_tokens, request.uploads))
    if generates:
        return Usage(prompt, (stated_limit(request) or UNSTATED_OUTPUT) * sequences(request))
    spoken = body.get("input") if request.operation == "audio" else None
    return Usage(prompt, len(spoken) if isinstance(spoken, str) else 0)  # Speech is about a token for a character.


def _inlined_tokens(url: str) -> int:
    return IMAGE_TOKENS if url.startswith("data:image") else audio_tokens(len(url) * 3 // 4)
