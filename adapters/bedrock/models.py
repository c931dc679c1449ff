"""What is known of the models behind Converse. It has one form for all, and says only in an error what one lacks.

Claude's habits are the same as on Anthropic's API, and are kept there.
"""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from adapters.anthropic import models as anthropic
from adapters.openai.models import gpt_named
from adapters.refusals import Refusal
from adapters.translation.habits import Changes, Lesson, corrected, guessed, refusals_of
from normalizers.codec import Json
from normalizers.needs import Need, Without
from normalizers.request.kinds import Request


@dataclass(frozen=True, slots=True)
class Converse:
    """One model's habits."""

    effort_field: str = ""
    """A dotted path among the model's own fields, if it takes an effort."""
    efforts: tuple[str, ...] = ("low", "medium", "high")
    thinking_switch: Json = field(default_factory=dict)
    """Own fields that must go with the effort."""
    thinks_unasked: bool = False
    """So `none` has to be sent, or the level nearest to it."""
    caches_messages: bool = False
    caches_tools: bool = False
    prefills: bool = False
    enforces_schemas: bool = True
    forces_tools: bool = True
    takes_sampling: bool = True
    takes_temperature_with_top_p: bool = True
    in_results: tuple[str, ...] = ("image", "document")
    """The media that a tool's result may hold."""
    beside_results: tuple[str, ...] = ("text", "image", "document")
    """What may stand in the same turn as a result."""


_NESTED_EFFORT = {"effort_field": "reasoning.effort", "thinks_unasked": True}
_BY_NAME: dict[str, Changes] = {
    r"anthropic\.": {"beside_results": ("text", "image")},
    r"claude-fable-5": {"enforces_schemas": False},
    r"amazon\.nova": {"caches_messages": True, "prefills": True, "enforces_schemas": False},
    r"amazon\.nova-2": {
        "effort_field": "reasoningConfig.maxReasoningEffort",
        "thinking_switch": {"reasoningConfig": {"type": "enabled"}},
    },
    r"meta\.llama": {"beside_results": ()},
    r"mistral\.pixtral": {"in_results": ("document",), "beside_results": ()},
    r"openai\.gpt-oss": {"effort_field": "reasoning_effort", "thinks_unasked": True},
    r"openai\.(?!gpt-oss)": {**_NESTED_EFFORT, "takes_sampling": False, "in_results": ()},
    r"qwen\.qwen3-32b": {"effort_field": "reasoning_config", "efforts": ("high",)},
    r"qwen\.qwen3-vl|\.kimi-k2\.5": {"in_results": ()},
    r"xai\.grok-4\.[67]": {
        **_NESTED_EFFORT,
        "efforts": ("low", "medium", "high", "xhigh"),
        "takes_sampling": False,
        "enforces_schemas": False,
    },
}
_LESSONS = (
    Lesson("converse_nested_effort", r"Unknown parameter: 'reasoning_effort'", _NESTED_EFFORT),
    Lesson("converse_no_sampling", r"support the (temperature|topP) field", {"takes_sampling": False}),
    Lesson("converse_unforced", r"support the toolConfig\.toolChoice\.any", {"forces_tools": False}),
    Lesson("converse_no_schemas", r"support the (outputConfig|strict)", {"enforces_schemas": False}),
    Lesson(
        "converse_text_results",
        r"support the (image|document) field|(image|document).{0,60}in(side)? (a |the )?tool.?result",
        {"in_results": ()},
    ),
    Lesson("converse_lone_results", r"cannot be provided in the same turn", {"beside_results": ()}),
)
REFUSALS = (
    Refusal(r"support system messages", Need.NO_SYSTEM_ROLE),
    Refusal(r"support tool use", Need.TOOLS_IN_PROMPT),
    Refusal(r"support the toolConfig\.toolChoice\.tool", Need.NO_NAMED_CHOICE),
    Refusal(r"support the stopSequences", Without("stop")),
    *refusals_of(_LESSONS),
    *anthropic.REFUSALS,
)


def maker_of(model: str) -> str:
    """`anthropic` for `us.anthropic.claude-…`. A name that does not tell, as some ARNs, stands for itself."""
    name = model.rpartition("/")[2]
    found = re.match(r"(?:(?:[a-z]{2}|apac|us-gov|global)\.)?([a-z0-9]+)\.", name)
    return found[1] if found else name


def claude_of(request: Request) -> anthropic.Claude | None:
    return anthropic.claude_of(request) if maker_of(request.model) == "anthropic" else None


def converse_of(request: Request) -> Converse:
    model = corrected(_named(request.model), _LESSONS, request.needs)
    claude = claude_of(request)
    if claude is None:
        return _behind_an_arn(model, request)
    return replace(
        model,
        caches_messages=claude.caches_on_bedrock,
        caches_tools=claude.caches_on_bedrock,
        prefills=claude.prefills,
        enforces_schemas=model.enforces_schemas and claude.enforces_schemas,
        forces_tools=model.forces_tools and claude.forces_tools,
    )


def _behind_an_arn(model: Converse, request: Request) -> Converse:
    """A name that does not tell may still be Claude's, which then refuses in its own words."""
    claude = corrected(anthropic.Claude(enforces_schemas=True), anthropic.LESSONS, request.needs)
    return replace(
        model,
        enforces_schemas=model.enforces_schemas and claude.enforces_schemas,
        forces_tools=model.forces_tools and claude.forces_tools,
        takes_sampling=model.takes_sampling and claude.takes_sampling,
        takes_temperature_with_top_p=claude.takes_temperature_with_top_p,
    )


@lru_cache(maxsize=256)
def _named(model: str) -> Converse:
    converse = guessed(Converse(), _BY_NAME, model)
    efforts = gpt_named(model.partition("openai.")[2]).efforts
    return replace(converse, efforts=efforts) if efforts else converse
