"""`reasoning_effort`, for models that take a budget of tokens or fewer levels than OpenAI's."""

from collections.abc import Sequence

from normalizers.errors import invalid
from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest

BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}
_LEVELS = list(BUDGETS)


def effort_of(request: ChatRequest) -> str:
    effort: str = request.body.get("reasoning_effort") or ""
    if effort and effort not in BUDGETS:
        raise invalid("reasoning_effort", f"`reasoning_effort` must be one of {', '.join(BUDGETS)}.")
    return effort


def nearest(effort: str, levels: Sequence[str], repairs: Repairs) -> str:
    """Of two that are as near, the earlier."""
    if effort in levels or not repairs.fire(Repair.VALUE_ADJUSTED):
        return effort
    return min(levels, key=lambda level: abs(_LEVELS.index(level) - _LEVELS.index(effort)))
