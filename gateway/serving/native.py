"""A request that came in an API other than chat: what it lost in translation, and how to send it untranslated."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from adapters.base import Adapter
from adapters.translation.effort import BUDGETS
from gateway.backends.deployment import Deployment
from gateway.backends.routing import Route
from normalizers.codec import Json
from normalizers.errors import GatewayError
from normalizers.needs import Need, Needs, Without
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import without_hint
from normalizers.request.kinds import ChatRequest, RelayedRequest
from normalizers.request.presets import Presets

_ABOUT_EFFORT = re.compile(r"reasoning|thinking|think value", re.IGNORECASE)
_ABOUT_LIMIT = re.compile(r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens", re.IGNORECASE)
_LIMIT_TOO_HIGH = re.compile(r"too large|less than|at most|exceeds|range|<=|\d > \d", re.IGNORECASE)
_LIMIT_OF_ANY_MODEL = 1024
_IN_BOTH = {name: name for name in ("temperature", "top_p", "service_tier")}
_LIMITS = ("max_tokens", "max_completion_tokens")
_PARAMETERS = {
    "messages": _IN_BOTH | dict.fromkeys(_LIMITS, "max_tokens") | {"top_k": "top_k", "stop": "stop_sequences"},
    "responses": _IN_BOTH
    | dict.fromkeys(_LIMITS, "max_output_tokens")
    | {name: name for name in ("parallel_tool_calls", "user", "safety_identifier", "prompt_cache_key")}
    | {"reasoning_effort": "reasoning.effort"},
}
"""Where each API has a chat's parameters."""


@dataclass(slots=True)
class TranslationLosses:
    """What a request loses if it is said as a chat."""

    repairs: dict[Repair, None] = field(default_factory=dict)
    builtin: GatewayError | None = None
    """The refusal of the first built-in tool, for when those may not be dropped."""
    refusal: GatewayError | None = None
    unknown: list[str] = field(default_factory=list)
    """Fields that the API does not have. A self-hosted server gets them, since they may be its own extensions."""

    def report(self, repairs: Repairs) -> None:
        if self.refusal:
            raise self.refusal
        if self.builtin and not repairs.fire(Repair.BUILTIN_TOOL):
            raise self.builtin
        for repair in self.repairs:
            repairs.fire(repair)


@dataclass(slots=True)
class NativeRequest:
    """A Responses or Messages body as it came. `api` names which, and is part of the cache's keys."""

    api: str
    route: str
    """Below the API's base."""
    for_vendor: Callable[[str, Repairs], Json]
    """The body, for the backend of that name."""
    losses: TranslationLosses
    headers: Mapping[str, str] = field(default_factory=dict)
    may_relay: bool = False
    """Some target speaks its API. `admit` sets it."""

    def admit(self, route: Route, repairs: Repairs) -> None:
        """If every target needs a translation, what it loses is certain, and is reported or refused at once."""
        self.may_relay = self._is_spoken_on(route)
        if not self.may_relay:
            self.losses.report(repairs)

    @property
    def opens_with_usage(self) -> bool:
        """Whether a stream's first event tells the prompt's size."""
        return self.api == "messages"

    def is_spoken_by(self, deployment: Deployment) -> bool:
        return deployment.adapter.speaks(self.api)

    def _is_spoken_on(self, route: Route) -> bool:
        if any(map(self.is_spoken_by, route.deployments)):
            return True
        return route.on_overflow is not None and self._is_spoken_on(route.on_overflow)

    def relayed(
        self, request: ChatRequest, deployment: Deployment, repairs: Repairs, presets: Presets | None = None
    ) -> RelayedRequest:
        body = self.for_vendor(deployment.backend.name, repairs) | {"model": deployment.model}
        if presets:
            body = presets.translated(_PARAMETERS[self.api]).apply(body)
        if isinstance(body.get("stream"), str):
            body["stream"] = request.stream
        chat = request.body | {"model": deployment.model}
        return RelayedRequest(chat, route=self.route, original=body, headers=self.headers)

    def translated(self, request: ChatRequest, adapter: Adapter, needs: Needs, repairs: Repairs) -> ChatRequest:
        """Agents ask every model to think and to cache, so neither wish may make a request fail."""
        self.losses.report(repairs)
        if self.losses.unknown and not adapter.self_hosted:
            repairs.fire(Repair.FIELD_DROPPED)
            request = request.changed(*self.losses.unknown)
        if _without_effort(request) in needs and repairs.fire(Repair.FIELD_DROPPED):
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

    def reconsider(self, error: GatewayError, sent: ChatRequest) -> None:
        """Agents do not know the model, so they also ask for longer replies than it can write."""
        if error.cure or not error.clients_fault or error.code == "context_length_exceeded":
            return
        words, generous = f"{error.param} {error.message}", (sent.max_tokens or 0) > _LIMIT_OF_ANY_MODEL
        if generous and _ABOUT_LIMIT.search(words) and _LIMIT_TOO_HIGH.search(words):
            error.cure = Need.NO_OUTPUT_LIMIT
        elif sent.body.get("reasoning_effort") in BUDGETS and _ABOUT_EFFORT.search(words):
            error.cure = _without_effort(sent)


def _without_effort(request: ChatRequest) -> Without:
    """It names no field of a chat, so what is learned of one level leaves chats and other levels alone."""
    return Without(f"effort {request.body.get('reasoning_effort')}")
