"""What each generation of Claude takes, on Anthropic's API and on Bedrock. Only its name tells."""

import re
from dataclasses import dataclass
from typing import Self

from adapters.lookup import count_at, text_at
from adapters.parameters import DROPPED, ParameterRule, an_object, each
from adapters.translation.conversation import Conversation
from adapters.translation.effort import BUDGETS, effort_of, nearest
from adapters.translation.tools import OfferedTools
from normalizers.codec import Json
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest

_NAME = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?!\d)(?:[-.](\d)(?!\d))?")
_LEAST_BUDGET = BUDGETS["minimal"]


@dataclass(frozen=True, slots=True)
class Thinking:
    setting: Json | None = None
    effort: str = ""

    @property
    def on(self) -> bool:
        return text_at(self.setting, "type") not in ("", "disabled")


@dataclass(frozen=True, slots=True)
class Claude:
    version: float
    default_limit: int
    always_thinks: bool = False

    @classmethod
    def named(cls, model: str) -> Self:
        """Another maker's model behind this protocol is taken to have the habits of Claude 4."""
        special = bool(re.search("claude-(fable|mythos)", model))
        if not (found := _NAME.search(model)):
            return cls(5, 32000, True) if special else cls(4, 8192)
        version = float(f"{found[1]}.{found[2] or 0}")
        return cls(version, 4096 if version < 3.5 else 8192 if version < 3.7 else 32000, special or version >= 5.5)

    @property
    def prefills(self) -> bool:
        return self.version < 4.6

    @property
    def enforces_schemas(self) -> bool:
        return self.version >= 4.5

    @property
    def caches_on_bedrock(self) -> bool:
        return self.version >= 3.7

    def limit(self, request: ChatRequest, thinking: Thinking) -> int:
        return request.max_tokens or max(self.default_limit, count_at(thinking.setting, "budget_tokens") + 4096)

    def thinking(self, request: ChatRequest, talk: Conversation, offer: OfferedTools, repairs: Repairs) -> Thinking:
        """A client's own `thinking` counts for more than `reasoning_effort`."""
        own, effort = request.body.get("thinking"), effort_of(request)
        if own is not None:
            thinking = Thinking(an_object("thinking", own))
            if effort:
                repairs.fire(Repair.FIELD_DROPPED)
        else:
            thinking = self._for_effort(effort, request.max_tokens, repairs) if effort else Thinking()
        if not thinking.on:
            return thinking
        # A budget demands that a tool loop began with signed thinking, which another vendor's turn cannot have.
        start = talk.loop_start
        unsigned = start is not None and not start.seals and text_at(thinking.setting, "type") == "enabled"
        prefilled = any(turn.role == "assistant" for turn in talk.turns[-1:])
        barred = unsigned or prefilled or offer.mode == "required"
        return Thinking(None, thinking.effort) if barred and repairs.fire(Repair.FIELD_DROPPED) else thinking

    def _for_effort(self, effort: str, limit: int | None, repairs: Repairs) -> Thinking:
        if effort == "none" and not self.always_thinks:
            return Thinking({"type": "disabled"} if self.version >= 3.7 else None)
        if self.version >= 4.6:
            levels = ("low", "medium", "high", "max", *(["xhigh"] if self.version >= 4.7 else []))
            return Thinking({"type": "adaptive", "display": "summarized"}, nearest(effort, levels, repairs))
        budget = BUDGETS[effort]
        if (self.version < 3.7 or (limit and limit <= _LEAST_BUDGET)) and repairs.fire(Repair.FIELD_DROPPED):
            return Thinking()
        if limit and budget >= limit and repairs.fire(Repair.VALUE_ADJUSTED):
            budget = max(limit // 2, _LEAST_BUDGET)
        return Thinking({"type": "enabled", "budget_tokens": budget})

    def sampling(self, request: ChatRequest, thinking: Thinking) -> dict[str, ParameterRule]:
        """The parameters that it would refuse in this request."""
        if self.version >= 4.7 or thinking.on:
            return each(DROPPED, "temperature top_p top_k")
        return {"top_p": DROPPED} if self.version >= 4.1 and request.body.get("temperature") is not None else {}
