"""What is known of OpenAI's models, on its own API, on Azure and on Bedrock."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from adapters.translation.habits import Changes, Lesson, guessed

_ALWAYS_THINKS = ("low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True, slots=True)
class Gpt:
    """One model's habits. The defaults leave a request as it is."""

    takes_chats: bool = True
    """Without this, it answers only on the Responses API."""
    tools_in_chats: Literal["always", "without_reasoning", "never"] = "always"
    """When Chat Completions takes its function tools."""
    reasons_unasked: bool = True
    efforts: tuple[str, ...] = ()
    """The levels that it takes, if they are known. Of two that are as near to a level, the earlier stands in."""
    reads_media_in_results: bool = True
    """On Chat Completions."""


_BY_NAME: dict[str, Changes] = {
    r"^(o\d|gpt-[4-9])": {"reads_media_in_results": False},
    r"^o\d": {"efforts": ("low", "medium", "high")},
    r"^gpt-5(-mini|-nano)?(-\d{4}|$)": {"efforts": ("minimal", "low", "medium", "high")},
    r"^gpt-5\.[1-5](?!\d)": {"efforts": ("low", "medium", "high", "xhigh", "none")},
    r"^gpt-5\.4(?!\d)": {"tools_in_chats": "without_reasoning", "reasons_unasked": False},
    r"^gpt-(5\.6|6(\.\d)?-)": {"efforts": (*_ALWAYS_THINKS, "none")},
    r"^gpt-(5\.[6-9]|[6-9])": {"tools_in_chats": "without_reasoning"},
    r"^gpt-6(\.\d)?-astra|^gpt-6\.[1-9]-sol": {"efforts": _ALWAYS_THINKS},
    r"^gpt-5\.[1-3]-chat": {"efforts": ("medium",)},
    r"^gpt-5-pro": {"efforts": ("high",)},
    r"^gpt-5\.[2-5]-pro": {"efforts": ("medium", "high", "xhigh")},
    r"^(o\d|gpt-[5-9][\d.]*)(-mini)?-(pro|codex|cyber|deep-research)(-|$)": {"takes_chats": False},
    r"^computer-use|^gpt-(.*-)?(daybreak|rosalind|law|healthcare)(-|$)": {"takes_chats": False},
}
LESSONS = (
    Lesson(
        "only_responses",
        r"only supported in /?v1/responses|unsupported_api_for_model|not supported in the v1/chat/completions endpoint"
        r"|chatCompletion operation does not work with the specified model|The requested operation is unsupported",
        {"takes_chats": False},
    ),
    Lesson("media_from_user", r"only allowed for messages with role 'user'", {"reads_media_in_results": False}),
)


@lru_cache(maxsize=256)
def gpt_named(model: str) -> Gpt:
    return guessed(Gpt(), _BY_NAME, model)
