"""`reasoning_effort`, for models that take a budget of tokens."""

from normalizers.errors import invalid
from normalizers.request.kinds import ChatRequest

BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}


def effort_of(request: ChatRequest) -> str:
    effort: str = request.body.get("reasoning_effort") or ""
    if effort and effort not in BUDGETS:
        raise invalid("reasoning_effort", f"`reasoning_effort` must be one of {', '.join(BUDGETS)}.")
    return effort
