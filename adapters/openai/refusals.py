"""What the errors of OpenAI's API mean, and those of other vendors that a compatible host hands on."""

from adapters.gemini.models import STALE_SIGNATURE
from adapters.openai import strict, unforced
from adapters.openai.models import LESSONS
from adapters.refusals import Refusal, Refused
from adapters.translation.batches import BATCH_TOO_LARGE
from adapters.translation.habits import refusals_of
from adapters.translation.seals import NO_SEALS
from normalizers.needs import AnyNeed, Need, Quirk, Without
from normalizers.request import effort, omissions
from normalizers.request.kinds import Request

_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty")


def refuses_tools_in_chat(request: Request) -> bool:
    """Whether Chat Completions has refused tools at this level of effort."""
    return _tools_by_responses(request) in request.needs


def _tools_by_responses(request: Request) -> Quirk:
    return Quirk("tools_by_responses", effort.level_of(request))


def _without_the_parameter(refused: Refused) -> AnyNeed | None:
    param = refused.said.param
    if param in _SAMPLING:
        return omissions.at_this_effort(param, refused.request)
    return Without(param) if param == "reasoning_effort" else None


def _without_the_level(refused: Refused) -> Quirk | None:
    """The Responses API names the parameter only beside its message."""
    return effort.refused([refused.match[1]]) if refused.said.param == "reasoning.effort" else None


def _without_the_sent_level(refused: Refused) -> Quirk | None:
    """Google's compatible API names its own level, or none."""
    level = refused.request.body.get("reasoning_effort")
    return effort.refused([level]) if level in effort.LEVELS else None


REFUSALS = (
    Refusal(
        r"Function tools with reasoning_effort are not supported", lambda refused: _tools_by_responses(refused.request)
    ),
    *refusals_of(LESSONS),
    *strict.REFUSALS,
    unforced.REFUSAL,
    Refusal(r"Unsupported value: '(\w+)' is not supported", _without_the_level),
    Refusal(r"Thinking.level.{0,20}is (not supported|unsupported)", _without_the_sent_level),
    Refusal(r"Unsupported parameter: 'reasoning\.effort'", Without("reasoning_effort")),
    Refusal(r"Unsupported (parameter|value: 'temperature')", _without_the_parameter),
    Refusal(r"Unexpected role 'system' after role", Need.SYSTEM_FIRST),
    Refusal(r"invalid_encrypted_content|Invalid `signature` in `thinking` block", NO_SEALS),
    STALE_SIGNATURE,
    BATCH_TOO_LARGE,
)
