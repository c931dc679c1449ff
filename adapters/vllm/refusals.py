"""What vLLM's errors mean, in the words of its versions from 0.8 on."""

import re

from adapters.failures import BackendError
from adapters.refusals import Refusal, Refused, without_constraints, without_keywords
from normalizers.needs import AnyNeed, Need
from normalizers.request import limits
from normalizers.request.kinds import ChatRequest, Generation, Request

_BUSY = re.compile(r"engine is currently busy|token backlog limit")
_WINDOW = re.compile(r"(?:context length is (?:only )?|max_model_len=(?:max_total_tokens=)?)(\d+)")
_PROMPT = re.compile(r"(at least )?(\d+) (?:in the messages|in the prompt|input tokens)")
_LIMIT_ALONE = re.compile(r"cannot be greater than max_model_len|input characters and requested")
_BEYOND_XGRAMMAR = (
    "uniqueItems",
    "contains",
    "minContains",
    "maxContains",
    "multipleOf",
    "propertyNames",
    "patternProperties",
)


def _without_unimplemented(refused: Refused) -> AnyNeed | None:
    return without_keywords(re.findall(r"\w+", refused.match[1]), refused.request)


REFUSALS = (
    Refusal(r"Invalid value for `function`: `None` in `tool_choice`", Need.NO_NAMED_CHOICE),  # `allowed_tools`.
    Refusal(r"Unimplemented keys: \[(.*?)\]", _without_unimplemented),
    Refusal(r"not supported by xgrammar", lambda refused: without_keywords(_BEYOND_XGRAMMAR, refused.request)),
    Refusal(r"not supported by xgrammar|Grammar error|Failed to transform json schema", without_constraints),
)


def is_busy(said: BackendError) -> bool:
    return bool(_BUSY.search(said.message))


def leaves_no_room(said: BackendError, request: Request) -> bool:
    """vLLM lowers the limit to what is left of the window, and then refuses its own 0."""
    asked = (request.body.get("max_tokens"), request.body.get("max_completion_tokens"))
    return "max_tokens must be at least 1, got 0" in said.message and 0 not in asked


def smaller_output(said: BackendError, request: Request) -> AnyNeed | None:
    """The cure of an overflow, if it is the output limit that overflows."""
    window, prompt = _WINDOW.search(said.message), _PROMPT.search(said.message)
    room = int(window[1]) - int(prompt[2]) if window and prompt else 0
    if not isinstance(request, Generation) or not (room > 0 or _LIMIT_ALONE.search(said.message)):
        return None
    if isinstance(request, ChatRequest):
        return Need.NO_OUTPUT_LIMIT
    # A completion with no limit ends after 16 tokens.
    if not window:
        return None
    size, asked = int(window[1]), request.max_tokens
    if prompt and not prompt[1] and room > 0:
        return limits.output_of_at_most(room)
    if asked is None or asked > size:
        return limits.output_of_at_most(size)
    # It does not say how long the prompt is.
    return limits.output_of_at_most(asked // 2) if asked > 1 else None
