"""What each key, user and model has used. Clients choose users' names, so only so many are counted apart."""

from dataclasses import dataclass

from gateway.history.summaries import RequestSummary

Who = tuple[str, str | None, str]
"""A key's name, a user and a model. Each is empty if the request had none. A user of None stands for all others."""
MOST_APART = 200


@dataclass(slots=True)
class Used:
    """The sums of some requests."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

    def add(self, other: "Used") -> None:
        self.requests += other.requests
        self.prompt_tokens += other.prompt_tokens
        self.completion_tokens += other.completion_tokens
        self.cost += other.cost


class UsageStep:
    """The usage in one step of time."""

    def __init__(self) -> None:
        self.used: dict[Who, Used] = {}

    def count(self, request: RequestSummary) -> None:
        used = self._of((request.key or "", request.user or "", request.counted_as))
        used.requests += 1
        used.prompt_tokens += request.prompt_tokens or 0
        used.completion_tokens += request.completion_tokens or 0
        used.cost += request.cost or 0

    def add(self, other: "UsageStep") -> None:
        for who, used in other.used.items():
            self._of(who).add(used)

    def _of(self, who: Who) -> Used:
        if used := self.used.get(who):
            return used
        key, user, model = who
        if user and len(self.used) >= MOST_APART:
            who = (key, None, model)
        return self.used.setdefault(who, Used())
