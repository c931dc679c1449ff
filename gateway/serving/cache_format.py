"""The cache's keys and values. They are a stored format, which every later release must read."""

import hashlib

from msgspec.structs import asdict

from gateway.backends.routing import Route
from gateway.serving.context import RequestContext
from normalizers.codec import dumps, loads
from normalizers.events import CallDelta, Event, Extra, Finish, Logprobs, Reasoning, Refusal, Seal, Start, Text, Usage
from normalizers.request.kinds import ChatRequest, CompletionRequest, EmbeddingRequest, Request

_DELIVERY = ("stream", "stream_options")
# These names stay, whatever the classes come to be called.
_EVENTS: dict[str, type[Event]] = {
    "Start": Start,
    "Text": Text,
    "Reasoning": Reasoning,
    "Refusal": Refusal,
    "CallDelta": CallDelta,
    "Logprobs": Logprobs,
    "Extra": Extra,
    "Seal": Seal,
    "Finish": Finish,
    "Usage": Usage,
}
_EVENT_NAMES = {kind: name for name, kind in _EVENTS.items()}
_REQUEST_NAMES: dict[type[Request], str] = {
    ChatRequest: "ChatRequest",
    CompletionRequest: "CompletionRequest",
    EmbeddingRequest: "EmbeddingRequest",
}


def cache_key(context: RequestContext, route: Route, request: Request, suffix: str = "") -> str | None:
    """None if nothing is to be cached. Only the top level is sorted: below it, the order can change the prompt."""
    if not (route.settings.cache_ttl and context.may_cache):
        return None
    fields = sorted((name, value) for name, value in request.body.items() if name not in _DELIVERY)
    targets = [(each.backend.name, each.model, each.target.profile) for each in route.deployments]
    parts = [context.caller.name, _REQUEST_NAMES[type(request)], targets, sorted(route.modes.items()), fields]
    variants = [(context.headers_for(each), vars(each.target.presets)) for each in route.deployments]
    if any(headers or any(presets.values()) for headers, presets in variants):
        parts.append(variants)
    return hashlib.sha256(dumps(parts)).hexdigest() + suffix


def pack_events(events: list[Event]) -> bytes:
    return dumps([(_EVENT_NAMES[type(event)], asdict(event)) for event in events])


def unpack_events(data: bytes) -> list[Event]:
    return [_EVENTS[name](**fields) for name, fields in loads(data)]
