"""What is known of Claude's models, on Anthropic's API and on Bedrock."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from adapters.refusals import Refusal
from adapters.translation.habits import Changes, Lesson, corrected, guessed, refusals_of
from adapters.translation.seals import NO_SEALS
from normalizers.request import effort
from normalizers.request.kinds import Request

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?!\d)(?:[-.](\d)(?!\d))?")


@dataclass(frozen=True, slots=True)
class Claude:
    """One model's habits. The defaults are those of Claude 3."""

    default_limit: int = 4096
    thinking: Literal["never", "enabled", "adaptive"] = "never"
    """The type of thinking that it takes. `enabled` has a budget."""
    thinking_off: Literal["", "disabled", "between_tools"] = "disabled"
    """The type that keeps it from thinking, if any does."""
    efforts: tuple[str, ...] = ("low", "medium", "high", "max")
    prefills: bool = True
    enforces_schemas: bool = False
    forces_tools: bool = True
    takes_sampling: bool = True
    takes_temperature_with_top_p: bool = True
    caches_on_bedrock: bool = False


_SINCE: dict[float, Changes] = {
    3.5: {"default_limit": 8192},
    3.7: {"default_limit": 32000, "thinking": "enabled", "caches_on_bedrock": True},
    4.1: {"takes_temperature_with_top_p": False},
    4.5: {"enforces_schemas": True},
    4.6: {"thinking": "adaptive", "prefills": False},
    4.7: {"efforts": ("low", "medium", "high", "max", "xhigh"), "takes_sampling": False},
    5.5: {"thinking_off": "", "forces_tools": False},
}
_BY_NAME: dict[str, Changes] = {
    r"claude-(fable|mythos)": {"thinking_off": ""},
    r"claude-(fable|mythos)-5[-.][1-9](?!\d)": {"forces_tools": False},
    r"claude-haiku-5[-.]5": {"thinking_off": "disabled", "forces_tools": True},
    r"claude-sonnet-5[-.]5": {"thinking_off": "between_tools"},
}
LESSONS = (
    Lesson("claude_unforced", r"tool_choice.{0,60}not supported", {"forces_tools": False}),
    Lesson("claude_adaptive", r"thinking\.type\.enabled.{0,10}not supported", {"thinking": "adaptive"}),
    Lesson("claude_budget", r"adaptive thinking is not supported", {"thinking": "enabled"}),
    Lesson("claude_between_tools", r"disabled.{0,300}between_tools", {"thinking_off": "between_tools"}),
    Lesson("claude_always_thinks", r"thinking\.type\.(disabled|between_tools).{0,10}not supp", {"thinking_off": ""}),
    Lesson("claude_no_sampling", r"(temperature|top_p|top_k).{0,10}is deprecated", {"takes_sampling": False}),
    Lesson("claude_one_sampler", r"top_p.{0,10}cannot both be specified", {"takes_temperature_with_top_p": False}),
    Lesson("claude_no_prefill", r"does not support assistant message prefill", {"prefills": False}),
    Lesson(
        "claude_no_schemas",
        r"does not support (output format|strict tools)|(output_config\.format|\.strict): Extra inputs",
        {"enforces_schemas": False},
    ),
)
REFUSALS = (
    Refusal(r"Invalid `(signature|data)` in `(redacted_)?thinking` block", NO_SEALS),
    Refusal(r"does not support effort level '(\w+)'", lambda refused: effort.refused([refused.match[1]])),
    *refusals_of(LESSONS),
)


def claude_of(request: Request) -> Claude:
    return corrected(_named(request.model), LESSONS, request.needs)


@lru_cache(maxsize=256)
def _named(model: str) -> Claude:
    if found := _VERSION.search(model):
        claude = _of_version(float(f"{found[1]}.{found[2] or 0}"))
    elif re.search("claude-(fable|mythos)", model):
        claude = _of_version(5)
    else:  # Most likely another maker's model behind this protocol.
        claude = replace(_of_version(4), default_limit=8192)
    return guessed(claude, _BY_NAME, model)


def _of_version(version: float) -> Claude:
    claude = Claude()
    for since, changes in _SINCE.items():
        if version >= since:
            claude = replace(claude, **changes)
    return claude
