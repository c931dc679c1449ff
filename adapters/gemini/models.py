"""What is known of Google's models."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from adapters.refusals import Refusal, Refused
from adapters.translation.effort import effort_of
from adapters.translation.habits import Changes, Lesson, corrected, guessed, refusals_of
from adapters.translation.seals import NO_SEALS
from normalizers.needs import Quirk, values_of
from normalizers.repairs import Repairs
from normalizers.request.effort import nearest
from normalizers.request.kinds import ChatRequest, Request

_REFUSED_LEVEL = "refused_thinking_level"
_USUAL_LEVELS = ("low", "medium", "high")


@dataclass(frozen=True, slots=True)
class Gemini:
    """One model's habits. The defaults suit an alias such as `gemini-flash-latest`, which may be any recent model."""

    thinking: Literal["never", "budget", "level"] = "budget"
    levels: tuple[str, ...] = _USUAL_LEVELS
    """Of two that are as near to an effort, the earlier stands in."""
    stops_thinking: bool = True
    """It takes a budget of 0."""
    demands_signatures: bool = True
    takes_json_with_tools: bool = True
    takes_strict_tools: bool = True
    takes_penalties: bool = False
    """Without this, the mere presence of a penalty is an error."""


_BY_NAME: dict[str, Changes] = {
    r"gemini-[12](?!\d)": {"demands_signatures": False, "takes_json_with_tools": False, "takes_strict_tools": False},
    r"gemini-(1(?!\d)|2(?!\d|\.[5-9]))": {"thinking": "never", "takes_penalties": True},
    r"gemini-([3-9]|\d\d)(?!\d)": {"thinking": "level"},
    r"-pro": {"stops_thinking": False},
    r"gemini-3(\.[0-6])?-flash": {"levels": (*_USUAL_LEVELS, "minimal")},
    r"gemini-3(\.0)?-pro": {"levels": ("high", "low")},
    r"gemini-3\.1-flash(-lite)?-image|gemma-4": {"thinking": "level", "levels": ("minimal", "high")},
    r"gemini-nano-banana-(2\.1|3)": {"thinking": "level", "levels": ("minimal", "medium", "high")},
}
_LESSONS = (
    Lesson(
        "gemini_always_thinks",
        r"only works in thinking mode|does not support setting thinking_budget to 0|Thinking can't be disabled"
        r"|thinking budget \(?0\)? is invalid",
        {"stops_thinking": False},
    ),
    Lesson("gemini_signatures", r"missing a thought_signature", {"demands_signatures": True}),
    Lesson(
        "gemini_json_by_tool",
        r"Function calling with a response mime type.{0,40}is unsupported",
        {"takes_json_with_tools": False},
    ),
    Lesson("gemini_no_penalties", r"Penalty is not enabled", {"takes_penalties": False}),
    Lesson("gemini_never_thinks", r"Thinking is not (enabled|supported)", {"thinking": "never"}),
)
STALE_SIGNATURE = Refusal(r"Corrupted thought signature|Thought signature is not valid", NO_SEALS)


def gemini_of(request: Request) -> Gemini:
    gemini = corrected(_named(request.model), _LESSONS, request.needs)
    refused = values_of(_REFUSED_LEVEL, request.needs)
    if not refused:
        return gemini
    levels = tuple(level for level in gemini.levels if level not in refused)
    return replace(gemini, levels=levels) if levels else replace(gemini, thinking="budget")


@lru_cache(maxsize=256)
def _named(model: str) -> Gemini:
    return guessed(Gemini(), _BY_NAME, model)


def _without_the_level(refused: Refused) -> Quirk | None:
    """The error does not always name the level, so it is worked out again."""
    request = refused.request
    gemini = gemini_of(request)
    if not isinstance(request, ChatRequest) or gemini.thinking != "level" or not effort_of(request):
        return None
    return Quirk(_REFUSED_LEVEL, nearest(effort_of(request), gemini.levels, Repairs({})))


REFUSALS = (
    STALE_SIGNATURE,
    Refusal(r"Thinking.level.{0,20}is (not supported|unsupported)", _without_the_level),
    *refusals_of(_LESSONS),
)
