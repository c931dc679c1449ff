"""Whether Claude thinks in one request, and what follows from that. It holds on Anthropic's API and on Bedrock."""

from dataclasses import dataclass

from adapters.anthropic.models import Claude
from adapters.lookup import count_at, text_at
from adapters.parameters import DROPPED, ParameterRule, an_object, each
from adapters.translation.conversation import Conversation
from adapters.translation.effort import BUDGETS, effort_of
from adapters.translation.tools import OfferedTools
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs
from normalizers.request.effort import nearest
from normalizers.request.kinds import ChatRequest

_LEAST_BUDGET = BUDGETS["minimal"]
_ROOM_TO_ANSWER = 4096


@dataclass(frozen=True, slots=True)
class Thinking:
    """The `thinking` field of a request, and the effort that goes with it."""

    setting: Json | None = None
    effort: str = ""

    @property
    def on(self) -> bool:
        return text_at(self.setting, "type") not in ("", "disabled", "between_tools")


def thinking_for(
    claude: Claude, request: ChatRequest, conversation: Conversation, offer: OfferedTools, repairs: Repairs
) -> Thinking:
    thinking = _asked_for(claude, request, repairs)
    if thinking.on and _is_barred(thinking, conversation, offer) and repairs.fire(Repair.FIELD_DROPPED):
        return Thinking(None, thinking.effort)
    return thinking


def _asked_for(claude: Claude, request: ChatRequest, repairs: Repairs) -> Thinking:
    """A client's own `thinking` counts for more than `reasoning_effort`."""
    own, effort = request.body.get("thinking"), effort_of(request)
    if own is not None:
        if effort:
            repairs.fire(Repair.FIELD_DROPPED)
        return Thinking(an_object("thinking", own))
    if not effort:
        return Thinking()
    if effort == "none" and claude.thinking == "never":
        return Thinking()
    if effort == "none" and claude.thinking_off:
        return Thinking({"type": claude.thinking_off})
    if claude.thinking == "adaptive":
        return Thinking({"type": "adaptive", "display": "summarized"}, nearest(effort, claude.efforts, repairs))
    return _with_budget(claude, effort, request.max_tokens, repairs)


def _with_budget(claude: Claude, effort: str, limit: int | None, repairs: Repairs) -> Thinking:
    budget = BUDGETS[nearest(effort, list(BUDGETS)[1:], repairs)]
    no_room = limit is not None and limit <= _LEAST_BUDGET
    if (claude.thinking == "never" or no_room) and repairs.fire(Repair.FIELD_DROPPED):
        return Thinking()
    if limit and budget >= limit and repairs.fire(Repair.VALUE_ADJUSTED):
        budget = max(limit // 2, _LEAST_BUDGET)
    return Thinking({"type": "enabled", "budget_tokens": budget})


def _is_barred(thinking: Thinking, conversation: Conversation, offer: OfferedTools) -> bool:
    prefilled = any(turn.role == "assistant" for turn in conversation.turns[-1:])
    if prefilled or offer.mode == "required":
        return True
    # A budget demands that a tool loop began with signed thinking, which another vendor's turn cannot have.
    start = conversation.loop_start
    return text_at(thinking.setting, "type") == "enabled" and start is not None and not start.seals


def output_limit(claude: Claude, request: ChatRequest, thinking: Thinking) -> int:
    """Anthropic demands one."""
    if request.max_tokens is not None:
        return request.max_tokens
    if request.body.get("max_completion_tokens") == 0:
        return 0
    budget = count_at(thinking.setting, "budget_tokens")
    return max(claude.default_limit, budget + _ROOM_TO_ANSWER)


def refused_sampling(claude: Claude, request: ChatRequest, thinking: Thinking) -> dict[str, ParameterRule]:
    """The parameters that the model would refuse in this request."""
    if thinking.on or not claude.takes_sampling:
        return each(DROPPED, "temperature top_p top_k")
    if request.body.get("temperature") is not None and not claude.takes_temperature_with_top_p:
        return {"top_p": DROPPED}
    return {}
