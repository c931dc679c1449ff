"""A request that came in an API other than chat: what it lost in translation, and how to send it untranslated."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from adapters.base import Adapter
from gateway.backends.deployment import Deployment
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.needs import Needs, Without
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import without_hint
from normalizers.request.kinds import ChatRequest, RelayedRequest

_NO_EFFORT = Without("implied effort")
"""Not the chat's own field, so that what is learned here leaves chats alone."""
_ABOUT_EFFORT = re.compile(r"reasoning[_ .]effort|support thinking|think value", re.IGNORECASE)


@dataclass(slots=True)
class Losses:
    repairs: dict[Repair, None] = field(default_factory=dict)
    builtin: GatewayError | None = None
    """The refusal of the first built-in tool, for when those may not be dropped."""
    refusal: GatewayError | None = None

    def report(self, repairs: Repairs) -> None:
        if self.refusal:
            raise self.refusal
        if self.builtin and not repairs.fire(Repair.BUILTIN_TOOL):
            raise self.builtin
        for repair in self.repairs:
            repairs.fire(repair)


@dataclass(slots=True)
class Origin:
    api: str
    route: str
    """Below the API's base."""
    for_vendor: Callable[[str, Repairs], Json]
    """The body, for the backend of that name."""
    losses: Losses
    headers: Mapping[str, str] = field(default_factory=dict)

    def is_spoken_by(self, deployment: Deployment) -> bool:
        return deployment.adapter.speaks == self.api

    def relayed(self, request: ChatRequest, deployment: Deployment, repairs: Repairs) -> RelayedRequest:
        body = self.for_vendor(deployment.backend.name, repairs) | {"model": deployment.model}
        body |= {"stream": request.stream} if isinstance(body.get("stream"), str) else {}
        chat = request.body | {"model": deployment.model}
        return RelayedRequest(chat, route=self.route, original=body, headers=self.headers)

    def translated(self, request: ChatRequest, adapter: Adapter, needs: Needs, repairs: Repairs) -> ChatRequest:
        """Agents ask every model to think and to cache, so neither wish may make a request fail."""
        self.losses.report(repairs)
        if _NO_EFFORT in needs and "reasoning_effort" in request.body and repairs.fire(Repair.FIELD_DROPPED):
            request = request.changed("reasoning_effort")
        hinted = any("cache_control" in holder for holder in (request.body, *request.messages, *request.tools))
        if hinted and not adapter.reads_cache_hints and repairs.fire(Repair.FIELD_DROPPED):
            plain = {
                name: list(map(without_hint, request.body[name]))
                for name in ("messages", "tools")
                if name in request.body
            }
            request = request.changed("cache_control", **plain)
        return request

    def reconsider(self, error: GatewayError, sent: Json) -> None:
        blamed = error.clients_fault and _ABOUT_EFFORT.search(f"{error.param} {error.message}")
        if blamed and "reasoning_effort" in sent and not error.cure:
            error.cure = _NO_EFFORT
